// Turns a function of vectors into a microkernel of the elementwise engine.
#include <utility>

#include "cpu/engines/map_kernels.h"
#include "cpu/simd/vector-inl.h"

#if defined(GRADINE_SIMD_MAP_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GRADINE_SIMD_MAP_INL_H
#undef GRADINE_SIMD_MAP_INL_H
#else
#define GRADINE_SIMD_MAP_INL_H
#endif

HWY_BEFORE_NAMESPACE();
namespace gradine::HWY_NAMESPACE {

template <class T, class Function, std::size_t... kInput>
HWY_INLINE void map_inputs(const MapSpan<T>& span, const Function& function,
                           std::index_sequence<kInput...> /*inputs*/) {
  const std::array inputs{span.inputs[kInput]...};
  T* const* const outputs = span.outputs;
  for_vectors<T>(span.size, [&](Index i, Index count) GRADINE_INLINE {
    const auto result = function(load(inputs[kInput] + i, count)...);
    if constexpr (std::is_same_v<decltype(result), const Vec<T>>) {
      store(result, outputs[0] + i, count);
    } else {
      unrolled<std::tuple_size_v<decltype(result)>>(
          [&](int output) GRADINE_INLINE { store(result[output], outputs[output] + i, count); });
    }
  });
}

/// `function` takes `kInputs` vectors, and returns one vector or a `std::array` of them.
template <std::size_t kInputs, class T, class Function>
HWY_INLINE void map_vectors(const MapSpan<T>& span, const Function& function) {
  map_inputs(span, function, std::make_index_sequence<kInputs>());
}

template <class Result, class... Parameters>
constexpr std::size_t arity_of(Result (* /*function*/)(Parameters...)) {
  return sizeof...(Parameters);
}

template <auto kFunction, class T, std::size_t... kConstant>
HWY_INLINE void map_with_constants(const MapSpan<T>& span,
                                   std::index_sequence<kConstant...> /*constants*/) {
  [[maybe_unused]] const std::array<Vec<T>, sizeof...(kConstant)> constants{
      splat(static_cast<T>(span.constants[kConstant]))...};
  map_vectors<arity_of(kFunction) - sizeof...(kConstant)>(span, [&](auto... inputs) GRADINE_INLINE {
    return kFunction(inputs..., constants[kConstant]...);
  });
}

/// The `MapKernel` of a function of vectors, whose last `kConstants` parameters are the constants.
template <auto kFunction, std::size_t kConstants = 0, class T>
void map_kernel(const MapSpan<T>& span) {
  map_with_constants<kFunction>(span, std::make_index_sequence<kConstants>());
}

/// The `MapKernel` of a long function of one or two vectors. Its steps wait for each other, so it
/// takes several vectors at a time, whose steps the compiler interleaves.
template <auto kFunction, class T>
void long_map_kernel(const MapSpan<T>& span) {
  constexpr int kAbreast = 3;
  constexpr Index kWidth = kAbreast * kLanes<T>;
  std::array<const T*, arity_of(kFunction)> inputs;
  std::copy_n(span.inputs, inputs.size(), inputs.begin());
  T* const output = span.outputs[0];
  const auto at = [&](Index i, Index count) GRADINE_INLINE {
    if constexpr (arity_of(kFunction) == 1) {
      return kFunction(load(inputs[0] + i, count));
    } else {
      return kFunction(load(inputs[0] + i, count), load(inputs[1] + i, count));
    }
  };
  Index i = 0;
  for (const Index last = span.size - kWidth; i <= last; i += kWidth) {
    std::array<Vec<T>, kAbreast> results;
    unrolled<kAbreast>([&](int j)
                           GRADINE_INLINE { results[j] = at(i + j * kLanes<T>, kLanes<T>); });
    unrolled<kAbreast>([&](int j)
                           GRADINE_INLINE { store(results[j], output + i + j * kLanes<T>); });
  }
  for (; i < span.size; i += kLanes<T>) {
    const Index count = std::min(kLanes<T>, span.size - i);
    store(at(i, count), output + i, count);
  }
}

}  // namespace gradine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
