#include "ops/slicing/gpu/kernels.h"

#include "gpu/kernels/teams-inl.h"

namespace gradine::gpu {
namespace {

/// One of `RowQuads`. One past the last has a `size` of 0.
struct RowQuad {
  GRADINE_DEVICE RowQuad(const RowQuads& quads, Index number) : inner(quads.inner) {
    Index outer = number;
    const Index column = quads.row_quads.peel(outer) * kQuad;
    target = outer * inner + column;
    row = quads.rows.peel(outer);
    first_source = outer * quads.source_rows * inner + column;
    size = number < quads.count ? quad_size(column, inner) : 0;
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
  for (const slicing::Stretch& stretch : stretches) {
    const Index i = thread.global() - stretch.first;
    if (i >= 0 && i < stretch.count) {
      sources[thread.global()] = stretch.first_source + i * stretch.step;
    }
  }
}

GRADINE_DEVICE void PickRows::operator()(const Thread& thread) const {
  const RowQuad quad(quads, thread.global());
  if (quad.size == 0) return;
  const Index source = quad.source(indices[quad.row]);
  const auto move = [&]<class Bits>(Bits) {
    store_packed(static_cast<Bits*>(picked) + quad.target, quad.size, 1,
                 load_packed(static_cast<const Bits*>(x) + source, quad.size, 1));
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
GRADINE_DEVICE void SumPicks<T>::operator()(const Thread& thread, Shared& room) const {
  const Member member(thread, teams);
  const RowQuad quad(quads, member.team());
  const Index end = quad.size > 0 ? starts[quad.row + 1] : 0;
  Quad<double> totals{};
  for (Index i = starts[quad.row] + member.rank(); i < end; i += member.team_size()) {
    const Quad<T> values = load_quad(picked, quad.source(picks[i].row), quad.size);
    for (int c = 0; c < kQuad; ++c) totals[c] += values[c];
  }
  const Quad<T> joined =
      quad_of([&](int c) { return static_cast<T>(member.reduce(totals[c], room)); });
  if (member.rank() == 0) store_quad(sums, quad.target, quad.size, joined);
}

KernelTable slicing_kernels() {
  return kernels<CheckIndices, ListSources, PickRows, KeyPicks, FindPicks>() +
         real_kernels<SumPicks>();
}

}  // namespace gradine::gpu
