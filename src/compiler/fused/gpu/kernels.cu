#include "compiler/fused/gpu/kernels.h"

#include "gpu/kernels/map-inl.h"
#include "ops/elementwise/gpu/formulas-inl.h"
#include "ops/norm/gpu/strands-inl.h"

namespace gradine::gpu {

template <class T>
GRADINE_DEVICE Float4<T> ChainLinks<T>::operator()(const std::array<Float4<T>, 3>& inputs) const {
  Float4<T> result{};
  // Registers cannot be indexed.
  const auto operand = [&](int number) {
    Float4<T> chosen = result;
#pragma unroll
    for (int i = 0; i < 3; ++i) {
      chosen = float4_of([&](int c) {
        const T candidate = inputs[i][c];
        const T so_far = chosen[c];
        return number == i ? candidate : so_far;
      });
    }
    return chosen;
  };
#pragma unroll 1
  for (int i = 0; i < count; ++i) {
    const Stage& stage = stages[i];
    const Float4<T> a = operand(stage.operands[0]);
    if (stage.operands[1] == kNone) {
      result = formulas::applied(stage.formula, a);
    } else if (const Float4<T> b = operand(stage.operands[1]); stage.operands[2] == kNone) {
      result = formulas::applied(stage.formula, a, b);
    } else {
      const Float4<T> otherwise = operand(stage.operands[2]);
      result = float4_of([&](int c) { return a[c] != 0 ? b[c] : otherwise[c]; });
    }
  }
  return result;
}

template <class T>
GRADINE_DEVICE auto KnownNorm<T>::for_strand(const Strand& strand) const {
  const Float4<norm::Affine<T>> own = strand.by_channel([&](Index channel) {
    return norm::Affine<T>{load(mean, channel), load_or(scale, channel, 1) * load(inverse, channel),
                           load_or(bias, channel, 0)};
  });
  return [own](const Float4<T>& xs) {
    return float4_of([&](int c) { return mapped(own[c], xs[c]); });
  };
}

template <class T>
GRADINE_DEVICE void NormalizeAndActivate<T>::operator()(const Thread& thread) const {
  const Strand strand(thread, sweep);
  const auto normalized = norm.for_strand(strand);
  strand.for_each_float4(
      x, addend, [&](const StrandFloat4& place, const Float4<T>& xs, const Float4<T>& addends) {
        Float4<T> zs = normalized(xs);
        for (int c = 0; c < kFloat4Size; ++c) zs[c] = addend ? zs[c] + addends[c] : zs[c];
        if (activates) {
          zs = formulas::float4_by<formulas::kRelu>(activation.key, [&](FormulaKey key, int c) {
            return formulas::activation(key, zs[c], activation.first, activation.second);
          });
        }
        store_float4(y, place.offset, place.count, zs);
      });
}

template <class T>
GRADINE_DEVICE auto ActivationGate<T>::for_strand(const Strand& strand) const {
  return [this, normalized = norm.for_strand(strand)](const Float4<T>& xs, const Float4<T>& dys) {
    const Float4<T> zs = normalized(xs);
    return formulas::float4_by<formulas::kReluBackward>(gradient.key, [&](FormulaKey key, int c) {
      return formulas::gate(key, zs[c], dys[c], gradient.first, gradient.second);
    });
  };
}

KernelTable fused_kernels() {
  return map_kernels<ChainLinks>() + real_kernels<NormalizeAndActivate>() +
         strand_kernels<float, ActivationGate<float>>() +
         strand_kernels<double, ActivationGate<double>>();
}

}  // namespace gradine::gpu
