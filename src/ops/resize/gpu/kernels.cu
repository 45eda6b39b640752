#include "ops/resize/gpu/kernels.h"

#include "gpu/kernels/stencil-inl.h"

namespace gradine::gpu {
namespace {

template <class T>
constexpr Reach<T> as_reach(Range range) {
  return {static_cast<Pixel<T>>(range.begin), static_cast<Pixel<T>>(range.size())};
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
    const Index row = starts[&ruler - rulers.data()] + index * ruler.most_inputs();
    ruler.weigh(index, weights + row);
    Reach<T> reach = as_reach<T>(ruler.inputs(index));
    reach.weights = static_cast<Pixel<T>>(row - reach.first);
    return reach;
  });
}

template <class T>
GRADINE_DEVICE void Resample<T>::operator()(const Thread& thread) const {
  const SourceBox<T> box(thread, stencil, table);
  const auto weight = [&](const BoxTap<T>& tap) {
    const auto along = [&](int axis) {
      return weights[backward ? box.reach_of(tap, axis).weights + box.at(axis)
                              : box.reach(axis).weights + tap.at[axis]];
    };
    return weighs ? along(0) * along(1) * along(2) : 1;
  };
  box.store(to, box.weighted_sums(from, weight));
}

KernelTable resize_kernels() { return real_kernels<TraceRulers, Resample>(); }

}  // namespace gradine::gpu
