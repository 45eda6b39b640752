#include "ops/slicing/gpu/kernels.h"

#include "gpu/kernels/teams-inl.h"

namespace gradine::gpu {
namespace {

/// One of `RowFloat4s`. One past the last has a `size` of 0.
struct RowFloat4 {
  GRADINE_DEVICE RowFloat4(const RowFloat4s& float4s, Index number) : inner(float4s.inner) {
    Index outer = number;
    const Index column = float4s.row_float4s.peel(outer) * kFloat4Size;
    target = outer * inner + column;
    row = float4s.rows.peel(outer);
    first_source = outer * float4s.source_rows * inner + column;
    size = number < float4s.count ? float4_count(column, inner) : 0;
  }

  GRADINE_DEVICE Index source(Index source_row) const { return first_source + source_row * inner; }

  Index inner;
  Index target;
  Index row;
  Index first_source;
  int size;
};

}  // namespace

GRADINE_DEVICE void CheckIndices::operator()(const Thread& thread) const {
  const Index position = thread.global();
  if (position >= count) return;
  const Index index = indices[position];
  if (index < -extent || index >= extent) {
    bad_index(thread, position, index);
    indices[position] = 0;
  } else if (index < 0) {
    indices[position] = index + extent;
  }
}

GRADINE_DEVICE void ListSources::operator()(const Thread& thread) const {
  for (const slicing::PadSegment& stretch : stretches) {
    const Index i = thread.global() - stretch.first;
    if (i >= 0 && i < stretch.count) {
      sources[thread.global()] = stretch.first_source + i * stretch.step;
    }
  }
}

GRADINE_DEVICE void PickRows::operator()(const Thread& thread) const {
  const RowFloat4 vector(float4s, thread.global());
  if (vector.size == 0) return;
  const Index source = vector.source(indices[vector.row]);
  const auto move = [&]<class Bits>(Bits) {
    store_packed(static_cast<Bits*>(picked) + vector.target, vector.size, 1,
                 load_packed(static_cast<const Bits*>(x) + source, vector.size, 1));
  };
  switch (element_bytes) {
    case 1: return move(std::uint8_t{});
    case 2: return move(std::uint16_t{});
    case 4: return move(std::uint32_t{});
    default: return move(std::uint64_t{});
  }
}

GRADINE_DEVICE void KeyPicks::operator()(const Thread& thread) const {
  const Index pick = thread.global();
  if (pick < count) picks[pick] = {static_cast<std::uint64_t>(indices[pick]), pick};
}

GRADINE_DEVICE void FindPicks::operator()(const Thread& thread) const {
  const Index row = thread.global();
  if (row > rows) return;
  starts[row] =
      first_where(0, count, [&](Index i) { return static_cast<Index>(picks[i].key) >= row; });
}

template <class T>
GRADINE_DEVICE void SumPicks<T>::operator()(const Thread& thread, Shared& scratch) const {
  const Member member(thread, teams);
  const RowFloat4 vector(float4s, member.team());
  const Index end = vector.size > 0 ? starts[vector.row + 1] : 0;
  Float4<double> totals{};
  for (Index i = starts[vector.row] + member.rank(); i < end; i += member.team_size()) {
    const Float4<T> values = load_float4(picked, vector.source(picks[i].row), vector.size);
    for (int c = 0; c < kFloat4Size; ++c) totals[c] += values[c];
  }
  const Float4<T> joined =
      float4_of([&](int c) { return static_cast<T>(member.reduce(totals[c], scratch)); });
  if (member.rank() == 0) store_float4(sums, vector.target, vector.size, joined);
}

KernelTable slicing_kernels() {
  return kernels<CheckIndices, ListSources, PickRows, KeyPicks, FindPicks>() +
         real_kernels<SumPicks>();
}

}  // namespace gradine::gpu
