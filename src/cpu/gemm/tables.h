// Tables of offsets, through which the GEMM finds its operands. They count elements.
#pragma once

#include <span>
#include <vector>

#include "core/index.h"

namespace gradine {

using Offsets = std::span<const Index>;

/// `0, stride, 2 * stride...`
inline std::vector<Index> multiples(Index count, Index stride) {
  std::vector<Index> table(count);
  for (Index i = 0; i < count; ++i) table[i] = i * stride;
  return table;
}

/// Each of `outer` plus all of `inner` in turn, such as channels by taps.
inline std::vector<Index> nested(Offsets outer, Offsets inner) {
  std::vector<Index> table;
  table.reserve(outer.size() * inner.size());
  for (const Index start : outer) {
    for (const Index offset : inner) table.push_back(start + offset);
  }
  return table;
}

/// Calls `visit(first, count)` for each longest run of entries that go up by `step`.
template <class Visit>
void for_each_run(Offsets table, Index step, const Visit& visit) {
  for (Index first = 0, end = 0; first < std::ssize(table); first = end) {
    for (end = first + 1; end < std::ssize(table) && table[end] == table[end - 1] + step;) ++end;
    visit(first, end - first);
  }
}

}  // namespace gradine
