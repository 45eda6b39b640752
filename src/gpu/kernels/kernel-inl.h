// What the bodies of GPU kernels share. Only .cu files include this.
#pragma once

#include <cmath>
#include <cstring>
#include <limits>

#include "backends/kernel_table.h"
#include "gpu/kernels/kernel.h"
#include "gpu/kernels/sum.h"
// Each back end has its own, and puts its folder on the include path.
#include "thread.h"

namespace gradine::gpu {

template <class T>
inline constexpr T kInfinity = std::numeric_limits<T>::infinity();

/// thread.h has the overloads for `F16` and `Bf16`.
template <class T>
GRADINE_DEVICE T widen(T value) {
  return value;
}

template <class Stored, class T>
GRADINE_DEVICE Stored narrow(T value) {
  if constexpr (std::is_same_v<Stored, F16>) {
    return to_f16(value);
  } else if constexpr (std::is_same_v<Stored, Bf16>) {
    return to_bf16(value);
  } else {
    return value;
  }
}

/// Calls `visit(pointer)` with the elements in their own type. Loads within one call are all in
/// flight together.
template <class T, class Visit>
GRADINE_DEVICE auto with_elements(const Reals<T>& reals, const Visit& visit) {
  if constexpr (std::is_same_v<T, float>) {
    if (reals.dtype == DType::f16) return visit(static_cast<F16*>(reals.data));
    if (reals.dtype == DType::bf16) return visit(static_cast<Bf16*>(reals.data));
  }
  return visit(static_cast<T*>(reals.data));
}

/// Calls `visit(reals)` such that the compiler knows their type. A loop within then has no branch
/// on it.
template <class T, class Visit>
GRADINE_DEVICE void with_known_type(const Reals<T>& reals, const Visit& visit) {
  with_elements(reals, [&]<class Stored>(Stored* data) {
    constexpr DType kType = std::is_same_v<Stored, F16>     ? DType::f16
                            : std::is_same_v<Stored, Bf16>  ? DType::bf16
                            : std::is_same_v<Stored, float> ? DType::f32
                                                            : DType::f64;
    visit(Reals<T>{data, kType});
  });
}

template <class T>
GRADINE_DEVICE T load(const Reals<T>& from, Index at) {
  return with_elements(from, [&](const auto* data) -> T { return widen(data[at]); });
}

template <class T>
GRADINE_DEVICE void store(const Reals<T>& to, Index at, std::type_identity_t<T> value) {
  with_elements(to, [&]<class Stored>(Stored* data) { data[at] = narrow<Stored>(value); });
}

/// A float4 that moves in one instruction, or in two for f64.
template <class Stored>
struct alignas(sizeof(Stored) < 4 ? kFloat4Size * sizeof(Stored) : 16) Packed {
  Float4<Stored> values;

  GRADINE_DEVICE static bool fits(const Stored* data, int count, Index stride) {
    return count == kFloat4Size && stride == 1 &&
           reinterpret_cast<std::uintptr_t>(data) % alignof(Packed) == 0;
  }

  /// Stores integer words, since the compiler may split the store of a struct into scalar stores.
  GRADINE_DEVICE void store_whole(Stored* data) const {
    using Word = std::conditional_t<alignof(Packed) == 8, std::uint64_t, Bits128>;
    if constexpr (sizeof(Packed) < sizeof(Word)) {
      *reinterpret_cast<Packed*>(data) = *this;
    } else {
      std::array<Word, sizeof(Packed) / sizeof(Word)> words;
      memcpy(&words, &values, sizeof(words));
      for (std::size_t i = 0; i < words.size(); ++i) reinterpret_cast<Word*>(data)[i] = words[i];
    }
  }
};

/// The float4 of `element(i)`.
template <class Element>
GRADINE_DEVICE auto float4_of(const Element& element) {
  return Float4<decltype(element(0))>{element(0), element(1), element(2), element(3)};
}

/// `count` elements at any alignment, and then zeros.
template <class Stored>
GRADINE_DEVICE Packed<Stored> load_singly(const Stored* data, int count, Index stride) {
  return {float4_of([&](int i) { return i < count ? data[i * stride] : Stored{}; })};
}

/// The same, in one instruction where that is possible.
template <class Stored>
GRADINE_DEVICE Packed<Stored> load_packed(const Stored* data, int count, Index stride) {
  if (!Packed<Stored>::fits(data, count, stride)) return load_singly(data, count, stride);
  return *reinterpret_cast<const Packed<Stored>*>(data);
}

template <class Stored>
GRADINE_DEVICE void store_packed(Stored* data, int count, Index stride,
                                 const Packed<Stored>& packed) {
  if (Packed<Stored>::fits(data, count, stride)) return packed.store_whole(data);
  for (int i = 0; i < kFloat4Size; ++i) {
    if (i < count) data[i * stride] = packed.values[i];
  }
}

/// `count` elements from each of several places, and then zeros.
template <std::size_t N, class T>
GRADINE_DEVICE std::array<Float4<T>, N> load_float4s(const Reals<T>& from,
                                                     const std::array<Index, N>& at, int count,
                                                     Index stride = 1) {
  return with_elements(from, [&]<class Stored>(const Stored* data) {
    std::array<Packed<Stored>, N> packed;
    Index any_bits = 0;
    for (const Index offset : at) any_bits |= offset;
    if (Packed<Stored>::fits(data + at[0], count, stride) &&
        (N == 1 || (any_bits & (kFloat4Size - 1)) == 0)) {
      for (std::size_t n = 0; n < N; ++n)
        packed[n] = *reinterpret_cast<const Packed<Stored>*>(data + at[n]);
    } else {
      for (std::size_t n = 0; n < N; ++n) packed[n] = load_singly(data + at[n], count, stride);
    }
    std::array<Float4<T>, N> float4s;
    for (std::size_t n = 0; n < N; ++n) {
      for (int i = 0; i < kFloat4Size; ++i) float4s[n][i] = widen(packed[n].values[i]);
    }
    return float4s;
  });
}

template <class T>
GRADINE_DEVICE Float4<T> load_float4(const Reals<T>& from, Index at, int count, Index stride = 1) {
  return load_float4s<1>(from, {at}, count, stride)[0];
}

template <class T>
GRADINE_DEVICE void store_float4(const Reals<T>& to, Index at, int count, const Float4<T>& vector,
                                 Index stride = 1) {
  with_elements(to, [&]<class Stored>(Stored* data) {
    store_packed(data + at, count, stride,
                 {float4_of([&](int i) { return narrow<Stored>(vector[i]); })});
  });
}

template <class T>
GRADINE_DEVICE Float4<T> values_of(const Float4<Sum<T>>& sums) {
  return {sums[0].value(), sums[1].value(), sums[2].value(), sums[3].value()};
}

struct Plus {
  template <class T>
  constexpr T operator()(T a, T b) const {
    return a + b;
  }
};

/// NaN wins.
struct Greatest {
  template <class T>
  constexpr T operator()(T a, T b) const {
    return b > a || b != b ? b : a;  // NOLINT(misc-redundant-expression)
  }
};

/// A butterfly reduction over each `width` neighbouring lanes, a power of two. The whole warp must
/// call it. Every lane gets its group's result, if `join` is commutative.
template <class T, class Join = Plus>
GRADINE_DEVICE T warp_reduce(const Thread& thread, T value, Join join = {}, int width = kLanes) {
  for (int gap = width / 2; gap > 0; gap /= 2) {
    value = join(value, thread.shuffle(value, thread.lane() ^ gap));
  }
  return value;
}

/// The same for the whole block. `scratch` is shared memory, and is free again on return.
template <class T, class Join = Plus>
GRADINE_DEVICE T block_reduce(const Thread& thread, T value, std::array<T, kWarps>& scratch,
                              Join join = {}) {
  value = warp_reduce(thread, value, join);
  if (thread.lane() == 0) scratch[thread.warp()] = value;
  thread.barrier();
  value = scratch[0];
  for (int warp = 1; warp < kWarps; ++warp) value = join(value, scratch[warp]);
  thread.barrier();
  return value;
}

/// Calls `visit(lane)` for each lane whose `condition` holds, in order. The whole warp must call
/// it, and takes part in each visit.
template <class Visit>
GRADINE_DEVICE void for_lanes_where(const Thread& thread, bool condition, const Visit& visit) {
  for (std::uint32_t lanes = thread.ballot(condition); lanes != 0; lanes &= lanes - 1) {
    visit(lowest_bit(lanes));
  }
}

/// How many of the `lanes`, a bit for each, come before this thread's.
GRADINE_DEVICE inline int lanes_before(const Thread& thread, std::uint32_t lanes) {
  return count_bits(lanes & ((1U << thread.lane()) - 1));
}

/// Binary search: the first index from `begin` to `end` for which `holds`, which must then hold for
/// all later ones.
template <class Holds>
GRADINE_DEVICE Index first_where(Index begin, Index end, const Holds& holds) {
  while (begin < end) {
    const Index middle = (begin + end) / 2;
    if (holds(middle)) {
      end = middle;
    } else {
      begin = middle + 1;
    }
  }
  return begin;
}

/// Has the host throw the fault, unless another is waiting. The kernel must still stay in bounds.
template <class... Values>
GRADINE_DEVICE void report(const Thread& thread, const Fault& fault, Values... values) {
  FaultRecord& record = *fault.record;
  const std::int32_t taken = *static_cast<volatile std::int32_t*>(&record.taken);
  if (!thread.atomic_replace(&record.claimed, taken, FaultRecord::next(taken))) return;
  record.pattern = fault.pattern;
  record.values = {static_cast<double>(values)...};
  thread.publish(&record.written, FaultRecord::next(taken));
}

}  // namespace gradine::gpu
