#include "ops/resize/gpu/kernels.h"

#include "gpu/kernels/stencil-inl.h"

namespace gradine::gpu {
namespace {

template <class T>
constexpr Reach<T> as_reach(Range range) {
  return {static_cast<Pixel<T>>(range.begin), static_cast<Pixel<T>>(range.size()), 0};
}

GRADINE_DEVICE Range outputs_of(const Ruler& ruler, Index input) {
  const Index first =
      first_where(0, ruler.out, [&](Index o) { return ruler.inputs(o).end > input; });
  return {first,
          first_where(first, ruler.out, [&](Index o) { return ruler.inputs(o).begin > input; })};
}

}  // namespace

template <class T>
GRADINE_DEVICE void TraceRulers<T>::operator()(const Thread& thread) const {
  trace_reaches(thread, rulers, table, [&](const Ruler& ruler, bool is_output, Index index) {
    if (!is_output) return as_reach<T>(outputs_of(ruler, index));
    ruler.weigh(index, weights[&ruler - rulers.data()].of(index));
    return as_reach<T>(ruler.inputs(index));
  });
}

template <class T>
GRADINE_DEVICE void Resample<T>::operator()(const Thread& thread) const {
  const SourceBox<T> box(thread, stencil, table);
  const auto weight = [&](const BoxTap<T>& tap) {
    const auto along = [&](int axis) {
      return backward ? weights[axis].of(tap.at[axis])[box.at(axis) - box.reach_of(tap, axis).first]
                      : weights[axis].of(box.at(axis))[tap.at[axis] - box.reach(axis).first];
    };
    return weighs ? along(0) * along(1) * along(2) : 1;
  };
  box.store(to, box.weighted_sums(from, weight));
}

KernelTable resize_kernels() { return real_kernels<TraceRulers, Resample>(); }

}  // namespace gradine::gpu
