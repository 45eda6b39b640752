// The tensors of a norm, as its plans see them.
#pragma once

#include "core/geometry.h"
#include "cpu/simd/storage.h"
#include "ops/norm/ports.h"
#include "runtime/planner.h"

namespace gradine::norm {

/// Scratch for `count` zeros, which stand for the bias and the mean that RMS norm lacks.
template <class T>
Buffer all_zero(Planner& plan, Index count) {
  Buffer zeros = plan.temporary(Spec({count}, dtype_of<T>()));
  plan.fill(0, zeros);
  return zeros;
}

/// An input, or where it is left out, `count` times the value that it stands for.
template <class T>
Buffer input_or(Planner& plan, std::size_t position, Index count, double value) {
  if (plan.input(position)) return plan.input(position, dtype_of<T>());
  const Buffer filled = plan.temporary(Spec({count}, dtype_of<T>()));
  plan.step([=](const Run& run) { std::fill_n(run.data<T>(filled), count, value); });
  return filled;
}

/// An output, or where it is skipped, scratch that takes its values.
template <class T>
Buffer output_or_scratch(Planner& plan, std::size_t position, Index count) {
  return plan.output(position) ? plan.output(position, dtype_of<T>())
                               : plan.temporary(Spec({count}, dtype_of<T>()));
}

inline bool channels_first(const Spec& x) {
  return !is_blocked(x) && memory_order(x) == identity_order(x.rank());
}

/// The `shared_dtype` of x and y.
inline DType forward_dtype(const Planner& plan) {
  return shared_dtype(plan.input(forward::kX), plan.output(forward::kY));
}

/// The `shared_dtype` of x, dy and dx.
inline DType backward_dtype(const Planner& plan) {
  using namespace backward;
  return shared_dtype(plan.input(kX), plan.input(kDy), plan.output(kDx));
}

/// The inputs of a backward operator. All but `dy` are also what a forward one works on.
struct Saved {
  Buffer x;
  Buffer dy;
  Buffer scale;
  Buffer mean;
  Buffer inverse_deviation;
};

/// `storage` is the type for x and dy.
template <class T>
Saved saved_inputs(Planner& plan, const Layout& layout, Index scales, bool centered = true,
                   DType storage = dtype_of<T>()) {
  using namespace backward;
  constexpr DType kType = dtype_of<T>();
  const Buffer inverse = plan.input(centered ? kInverseDeviation : rms::kInputInverse, kType);
  return {plan.input(kX, storage, layout), plan.input(kDy, storage, layout),
          input_or<T>(plan, kScale, scales, 1),
          centered ? plan.input(kMean, kType) : all_zero<T>(plan, inverse.count()), inverse};
}

/// A backward operator's `dbias`. That of RMS norm is left out.
inline Buffer bias_gradient(const Planner& plan) {
  const bool has_port = plan.signature().outputs.size() > backward::kDbias;
  return has_port ? plan.output(backward::kDbias) : Buffer();
}

inline bool wants_parameters(const Planner& plan) {
  return plan.output(backward::kDscale) || bias_gradient(plan);
}

}  // namespace gradine::norm
