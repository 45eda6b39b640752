// Turns a function of vectors into a `ConvertingKernel`. Each operand's type is a branch at run
// time, taken once for a block of vectors, so one microkernel serves every mixture of types.
#include "cpu/engines/map_kernels-inl.h"
#include "cpu/simd/narrow-inl.h"
#include "cpu/simd/row_prefetch.h"

#if defined(GRADINE_ENGINES_CONVERTING_KERNELS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GRADINE_ENGINES_CONVERTING_KERNELS_INL_H
#undef GRADINE_ENGINES_CONVERTING_KERNELS_INL_H
#else
#define GRADINE_ENGINES_CONVERTING_KERNELS_INL_H
#endif

HWY_BEFORE_NAMESPACE();
namespace gradine::HWY_NAMESPACE {
namespace converting {

/// Two inputs of this many vectors leave half of AVX2's registers to the function.
inline constexpr int kBlockVectors = 4;
using Block = std::array<Vec<float>, kBlockVectors>;

/// Calls `body` with a pointer of the elements' own type.
template <class Body>
HWY_INLINE void with_pointer(TypedElements elements, const Body& body) {
  if (elements.dtype == DType::bf16) return body(reinterpret_cast<BFloat16*>(elements.data));
  if (elements.dtype == DType::f32) return body(reinterpret_cast<float*>(elements.data));
  body(reinterpret_cast<Half*>(elements.data));
}

/// It also prefetches, since a long function keeps the processor from running far ahead by itself.
HWY_INLINE Block load_block(TypedElements from, Index first) {
  Block block;
  with_pointer(from, [&](const auto* data) GRADINE_INLINE {
    constexpr Index kBytes = kBlockVectors * kLanes<float> * sizeof(*data);
    for (Index byte = 0; byte < kBytes; byte += kCacheLine)
      prefetch_element<std::byte>(data + first, kPrefetchBytes + byte);
    unrolled<kBlockVectors>(
        [&](int v) GRADINE_INLINE { block[v] = load_widened(data + first + v * kLanes<float>); });
  });
  return block;
}

HWY_INLINE void store_block(Block block, TypedElements to, Index first) {
  with_pointer(to, [&](auto* data) GRADINE_INLINE {
    unrolled<kBlockVectors>(
        [&](int v) GRADINE_INLINE { store_narrowed(block[v], data + first + v * kLanes<float>); });
  });
}

HWY_INLINE Vec<float> load_vector(TypedElements from, Index first, Index count) {
  auto vector = zeros<float>();
  with_pointer(
      from, [&](const auto* data) GRADINE_INLINE { vector = load_widened(data + first, count); });
  return vector;
}

template <auto kFunction, std::size_t... kInput>
HWY_INLINE void map(const ConvertingSpan& span, std::index_sequence<kInput...> /*inputs*/) {
  constexpr Index kWidth = kBlockVectors * kLanes<float>;
  const std::array inputs{span.inputs[kInput]...};
  const TypedElements output = span.output;
  const Index size = span.size;
  Index i = 0;
  for (; i + kWidth <= size; i += kWidth) {
    std::array<Block, sizeof...(kInput)> blocks{load_block(inputs[kInput], i)...};
    Block results;
    unrolled<kBlockVectors>([&](int v)
                                GRADINE_INLINE { results[v] = kFunction(blocks[kInput][v]...); });
    store_block(results, output, i);
  }
  for (; i < size; i += kLanes<float>) {
    const Index count = std::min(kLanes<float>, size - i);
    const auto result = kFunction(load_vector(inputs[kInput], i, count)...);
    with_pointer(output,
                 [&](auto* data) GRADINE_INLINE { store_narrowed(result, data + i, count); });
  }
}

template <auto kFunction>
void kernel(const ConvertingSpan& span) {
  map<kFunction>(span, std::make_index_sequence<arity_of(kFunction)>());
}

}  // namespace converting

/// The microkernel of a function of vectors of `T`. It is null where it would gain nothing.
template <class T, auto kFunction>
constexpr ConvertingKernel* converting_kernel() {
  if constexpr (std::same_as<T, float> && kConvertsInRegisters) {
    return converting::kernel<kFunction>;
  } else {
    return nullptr;
  }
}

}  // namespace gradine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
