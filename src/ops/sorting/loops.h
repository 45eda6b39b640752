// The loop bodies of argmax, and those with which a GPU sorts lines.
#pragma once

#include "ops/common/chunks.h"
#include "ops/sorting/keys.h"

namespace gradine::sorting {

/// Finds the first element of a chunk that has its lowest key.
struct FindLowest {
  GRADINE_HOST_DEVICE void operator()(Index item) const {
    const Chunk chunk = chunks.at(item);
    const auto candidate = [&](Index i) {
      return earlier != nullptr ? earlier[chunk.at(i)]
                                : KeyedRow{keys[chunk.at(i)], chunk.first + i};
    };
    KeyedRow lowest = candidate(0);
    for (Index i = 1; i < chunk.size; ++i) {
      const KeyedRow next = candidate(i);
      if (next.key < lowest.key) lowest = next;
    }
    if (chunks.are_whole_lines()) {
      indices[item] = lowest.row;
    } else {
      winners[item] = lowest;
    }
  }

  Chunks chunks;
  Keys keys;
  /// The winners of the pass before, which then take the place of `keys`. Null in the first.
  const KeyedRow* earlier;
  KeyedRow* winners;
  Index* indices;
};

// A GPU sorts all elements at once by key, and then their ranks by line. Tensors are dense
// [outer, extent, inner], and a line's number is its position in [outer, inner].

/// An item is an element. Its row is its position, which within a line ascends with its index.
struct ListKeys {
  GRADINE_HOST_DEVICE void operator()(Index item) const { items[item] = {keys[item], item}; }

  Keys keys;
  KeyedRow* items;
};

/// An item is a rank among the elements sorted by key. Its new key is its element's line.
struct ListLines {
  constexpr void operator()(Index item) const {
    Index position = by_key[item].row;
    const Index column = inner.peel(position);
    ranks[item] = {static_cast<std::uint64_t>(extent.quotient(position) * inner.value() + column),
                   item};
  }

  gpu::Divisor extent;
  gpu::Divisor inner;
  const KeyedRow* by_key;
  KeyedRow* ranks;
};

/// An item is an element of the result, [outer, k, inner].
struct ListIndices {
  constexpr void operator()(Index item) const {
    Index outer = item;
    const Index column = inner.peel(outer);
    const Index place = k.peel(outer);
    const Index slot = (outer * inner.value() + column) * extent.value() + place;
    Index position = inner.quotient(by_key[ranks != nullptr ? ranks[slot].row : slot].row);
    indices[item] = extent.peel(position);
  }

  gpu::Divisor extent;
  gpu::Divisor inner;
  gpu::Divisor k;
  const KeyedRow* by_key;
  /// Sorted by line. Null if there is only one.
  const KeyedRow* ranks;
  Index* indices;
};

}  // namespace gradine::sorting
