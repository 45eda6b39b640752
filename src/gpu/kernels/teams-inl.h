// A thread's place in its team. Only .cu files include this.
#pragma once

#include "gpu/kernels/kernel-inl.h"
#include "gpu/kernels/teams.h"

namespace gradine::gpu {

class Member {
 public:
  GRADINE_DEVICE Member(const Thread& thread, const Teams& teams)
      : thread_(thread), size_(teams.size()), apart_(teams.adjacent ? 1 : teams.per_block()) {
    const int own = thread.index();
    rank_ = teams.adjacent ? own & (size_ - 1) : (own << teams.member_bits) / kThreads;
    team_ = thread.block() * teams.per_block() +
            (teams.adjacent ? own >> teams.member_bits : own & (apart_ - 1));
  }

  /// The team's number in the whole grid. The last block may have teams beyond the end.
  GRADINE_DEVICE Index team() const { return team_; }
  GRADINE_DEVICE int rank() const { return rank_; }
  GRADINE_DEVICE int team_size() const { return size_; }

  /// Joins the members' values in a fixed tree, with a commutative `join`, and gives each the
  /// result. The whole block must call it.
  template <class T, class Join = Plus>
  GRADINE_DEVICE T reduce(T value, TeamScratch<T>& scratch, Join join = {}) const {
    const int span = apart_ * size_;
    for (int gap = apart_; gap < span && gap < kLanes; gap *= 2) {
      value = join(value, thread_.shuffle(value, thread_.lane() ^ gap));
    }
    if (span <= kLanes || size_ == 1) return value;

    const int own = thread_.index();
    const int step = apart_ < kLanes ? kLanes : apart_;
    const int first = (own & -span) + (own & (step - 1));
    scratch[own] = value;
    thread_.barrier();
    value = scratch[first];
    for (int gap = step; gap < span; gap += step) value = join(value, scratch[first + gap]);
    thread_.barrier();
    return value;
  }

 private:
  Thread thread_;
  int size_;
  int apart_;
  int rank_;
  Index team_;
};

/// Up to four neighbours in a line.
struct Piece {
  Index first;
  int count;
};

/// A member of the team of one of `Lines`. A line past the last has no elements.
class LineMember : public Member {
 public:
  GRADINE_DEVICE LineMember(const Thread& thread, const Lines& lines)
      : Member(thread, lines.teams), step_(lines.inner.value()), exists_(team() < lines.count) {
    Index outer = team();
    origin_ = lines.inner.peel(outer);
    origin_ += outer * lines.size * step_;
    size_ = exists_ ? lines.size : 0;
  }

  GRADINE_DEVICE bool exists() const { return exists_; }
  /// True for the one thread that stores the line's scalar results.
  GRADINE_DEVICE bool leads() const { return exists_ && rank() == 0; }
  GRADINE_DEVICE Index offset(Index element) const { return origin_ + element * step_; }

  /// Calls `visit(piece)` for this member's share of the line.
  template <class Visit>
  GRADINE_DEVICE void for_each_piece(const Visit& visit) const {
    for (Index first = Index{kFloat4Size} * rank(); first < size_;
         first += Index{kFloat4Size} * team_size()) {
      visit(Piece{first, float4_count(first, size_)});
    }
  }

  template <class T>
  GRADINE_DEVICE Float4<T> load(const Reals<T>& from, const Piece& piece) const {
    return load_float4(from, offset(piece.first), piece.count, step_);
  }

  template <class T>
  GRADINE_DEVICE void store(const Reals<T>& to, const Piece& piece, const Float4<T>& vector) const {
    store_float4(to, offset(piece.first), piece.count, vector, step_);
  }

 private:
  Index step_;
  bool exists_;
  Index origin_;
  Index size_;
};

/// The sum of `term(i)` for `i` below `count`, which is at most a float4.
template <class Term>
GRADINE_DEVICE auto float4_sum(int count, const Term& term) {
  const auto terms = float4_of([&](int i) { return i < count ? term(i) : 0; });
  return (terms[0] + terms[1]) + (terms[2] + terms[3]);
}

}  // namespace gradine::gpu
