// The loop bodies of exact integer reductions and of running sums. An item is a chunk of a line.
#pragma once

#include "ops/common/chunks.h"
#include "ops/common/wrapping.h"
#include "runtime/reduction_kind.h"

namespace gradine::reduce {

/// For GPUs. The CPU's reduction engine takes integers itself.
struct FoldIntegers {
  constexpr void operator()(Index item) const {
    const Chunk chunk = chunks.at(item);
    if (dtype == DType::i64) {
      results[item] = folded(chunk, static_cast<const std::int64_t*>(x));
    } else if (dtype == DType::i32) {
      results[item] = folded(chunk, static_cast<const std::int32_t*>(x));
    } else if (dtype == DType::u8) {
      results[item] = folded(chunk, static_cast<const std::uint8_t*>(x));
    } else {
      results[item] = folded<bool>(chunk, static_cast<const std::uint8_t*>(x));
    }
  }

  /// Each element counts as it does once it is converted to `Value`.
  template <class Value = Index, class Stored>
  constexpr Index folded(const Chunk& chunk, const Stored* elements) const {
    Index result = static_cast<Value>(elements[chunk.offset]);
    for (Index i = 1; i < chunk.size; ++i) {
      const Index value = static_cast<Value>(elements[chunk.at(i)]);
      if (fold == Reduction::sum) {
        result = wrapping::add(result, value);
      } else {
        result = fold == Reduction::max ? std::max(result, value) : std::min(result, value);
      }
    }
    return result;
  }

  Chunks chunks;
  Reduction fold;
  const void* x;
  /// An integer type, or boolean.
  DType dtype;
  Index* results;
};

/// Sums along a chunk. Each of the last three pointers may be null.
template <class T>
struct Scan {
  using Sum = wrapping::Accumulator<T>;

  constexpr void operator()(Index item) const {
    const Chunk chunk = chunks.at(item, reverse);
    Sum sum = starts != nullptr ? starts[item] : 0;
    for (Index i = 0; i < chunk.size; ++i) {
      const Sum next = wrapping::add(sum, Sum{x[chunk.at(i)]});
      if (y != nullptr) y[chunk.at(i)] = static_cast<T>(exclusive ? sum : next);
      sum = next;
    }
    if (totals != nullptr) totals[item] = sum;
  }

  Chunks chunks;
  bool exclusive;
  bool reverse;
  const T* x;
  /// The sum of the chunks before each.
  const Sum* starts;
  T* y;
  Sum* totals;
};

}  // namespace gradine::reduce
