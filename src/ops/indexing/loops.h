// The loop bodies of gathers and scatters. A pick is a `KeyedRow` whose key is a row of x, and
// whose row is the number of the tuple that picks it. A scatter sorts them, so that the picks of
// one row are a segment, in the order of the tuples. One thread then does all that happens to an
// element.
#pragma once

#include <gradine/ops/indexing.h>

#include <cstring>

#include "gpu/kernels/sort.h"
#include "ops/common/wrapping.h"

namespace gradine::indexing {

using gpu::KeyedRow;

/// Makes the picks. An item is a tuple.
struct Locate {
  /// `refuse(position, part)` is told of an index that is out of range, by its position in
  /// `indices` and in its tuple. If that returns, the index counts as 0.
  template <class Refuse>
  GRADINE_HOST_DEVICE void operator()(Index item, const Refuse& refuse) const {
    Index row = origins.offsets(item)[0];
    for (int part = 0; part < length; ++part) {
      const Index index = indices[item * length + part];
      if (index < -extents[part] || index >= extents[part]) {
        refuse(item * length + part, part);
      } else {
        row += (index < 0 ? index + extents[part] : index) * strides[part];
      }
    }
    picks[item] = {static_cast<std::uint64_t>(row), item};
  }

  /// From a tuple's number to the row that it would pick if it were all zeros.
  gpu::Nest<1> origins{};
  int length = 1;
  /// Of the axes that a tuple indexes. The strides are in rows.
  std::array<Index, kMaxRank> extents{};
  std::array<Index, kMaxRank> strides{};
  const Index* indices = nullptr;
  KeyedRow* picks = nullptr;
};

/// In the other loops, an item is a piece of a pick's row.
struct Pieces {
  struct Piece {
    Index pick;
    Index first;
    Index size;
  };

  constexpr Piece at(Index item) const {
    const Index first = per_row.peel(item) * length;
    return {item, first, std::min(length, width - first)};
  }

  /// Where a pick's row starts in x, and in what is picked.
  constexpr Index in_x(Index pick) const { return static_cast<Index>(picks[pick].key) * width; }
  constexpr Index in_picked(Index pick) const { return picks[pick].row * width; }

  constexpr bool ends_segment(Index pick) const {
    return pick + 1 == count || picks[pick + 1].key != picks[pick].key;
  }

  /// The end of the segment that starts at `pick`, or `pick` itself if none does.
  constexpr Index segment_end(Index pick) const {
    if (pick > 0 && !ends_segment(pick - 1)) return pick;
    while (!ends_segment(pick)) ++pick;
    return pick + 1;
  }

  const KeyedRow* picks;
  Index count;
  Index width;
  Index length;
  gpu::Divisor per_row;
};

/// Copies rows from x, or the last of each segment into x.
struct MoveRows {
  GRADINE_HOST_DEVICE void operator()(Index item) const {
    const auto [pick, first, size] = pieces.at(item);
    if (into_x && !pieces.ends_segment(pick)) return;
    const Index in_x = (pieces.in_x(pick) + first) * element_bytes;
    const Index in_picked = (pieces.in_picked(pick) + first) * element_bytes;
    const std::byte* const source = from + (into_x ? in_picked : in_x);
    std::byte* const target = to + (into_x ? in_x : in_picked);
    if (size > 1) {
      memcpy(target, source, size * element_bytes);
    } else if (element_bytes >= 4) {
      element_bytes == 4 ? move<std::uint32_t>(source, target)
                         : move<std::uint64_t>(source, target);
    } else {
      element_bytes == 1 ? move<std::uint8_t>(source, target) : move<std::uint16_t>(source, target);
    }
  }

  template <class Bits>
  GRADINE_HOST_DEVICE static void move(const std::byte* source, std::byte* target) {
    *reinterpret_cast<Bits*>(target) = *reinterpret_cast<const Bits*>(source);
  }

  Pieces pieces;
  bool into_x;
  Index element_bytes;
  const std::byte* from;
  std::byte* to;
};

template <class T>
constexpr T combined(ScatterReduction reduction, T old, T update) {
  if (reduction == ScatterReduction::add) return wrapping::add(old, update);
  if (reduction == ScatterReduction::mul) return wrapping::mul(old, update);
  const bool wins = reduction == ScatterReduction::max ? update > old : update < old;
  return wins || update != update ? update : old;  // NOLINT(misc-redundant-expression)
}

/// Reduces each segment into its row of y.
template <class T>
struct CombineRows {
  constexpr void operator()(Index item) const {
    const auto [begin, first, size] = pieces.at(item);
    const Index end = pieces.segment_end(begin);
    T* const row = y + pieces.in_x(begin);
    for (Index column = first; begin < end && column < first + size; ++column) {
      wrapping::Accumulator<T> result = row[column];
      for (Index pick = begin; pick < end; ++pick) {
        result =
            combined<decltype(result)>(reduction, result, updates[pieces.in_picked(pick) + column]);
      }
      if constexpr (std::is_integral_v<T>) result = wrapping::narrowed(result, stored);
      row[column] = static_cast<T>(result);
    }
  }

  Pieces pieces;
  ScatterReduction reduction;
  /// The type that integers wrap into.
  DType stored;
  const T* updates;
  T* y;
};

/// The gradients of a scatter. `dx` starts as dy, which is right for the rows that are not picked.
template <class T>
struct ShareGradients {
  constexpr void operator()(Index item) const {
    const auto [begin, first, size] = pieces.at(item);
    const Index end = pieces.segment_end(begin);
    for (Index column = first; begin < end && column < first + size; ++column) {
      share(begin, end, column);
    }
  }

  constexpr void share(Index begin, Index end, Index column) const {
    const Index at = pieces.in_x(begin) + column;
    const auto update_at = [&](Index pick) { return pieces.in_picked(pick) + column; };
    const T dy = dx[at];
    if (reduction == ScatterReduction::mul) {
      // Each gets the product of the factors after it and before it, which needs no division.
      double after = dy;
      for (Index pick = end - 1; pick >= begin; --pick) {
        dupdates[update_at(pick)] = static_cast<T>(after);
        after *= updates[update_at(pick)];
      }
      dx[at] = static_cast<T>(after);
      double before = x[at];
      for (Index pick = begin; pick < end; ++pick) {
        dupdates[update_at(pick)] = static_cast<T>(dupdates[update_at(pick)] * before);
        before *= updates[update_at(pick)];
      }
    } else if (reduction == ScatterReduction::max || reduction == ScatterReduction::min) {
      double best = x[at];
      for (Index pick = begin; pick < end; ++pick)
        best = combined<double>(reduction, best, updates[update_at(pick)]);
      const auto tie = [&](T value) { return value == best ? 1.0 : 0.0; };
      double ties = tie(x[at]);
      for (Index pick = begin; pick < end; ++pick) ties += tie(updates[update_at(pick)]);
      dx[at] = static_cast<T>(tie(x[at]) * dy / ties);
      for (Index pick = begin; pick < end; ++pick) {
        dupdates[update_at(pick)] = static_cast<T>(tie(updates[update_at(pick)]) * dy / ties);
      }
    } else {
      const bool adds = reduction == ScatterReduction::add;
      if (!adds) dx[at] = 0;
      for (Index pick = begin; pick < end; ++pick)
        dupdates[update_at(pick)] = adds || pick + 1 == end ? dy : 0;
    }
  }

  Pieces pieces;
  ScatterReduction reduction;
  /// Null unless the reduction's gradient depends on them.
  const T* x;
  const T* updates;
  T* dx;
  T* dupdates;
};

}  // namespace gradine::indexing
