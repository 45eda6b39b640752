#include "ops/resize/gpu/kernels.h"

#include "gpu/kernels/stencil-inl.h"

namespace gradine::gpu {
namespace {

template <class T>
GRADINE_DEVICE Reach<T> inputs_near(const Ruler& ruler, Index output) {
  const double coordinate = ruler(output);
  const auto below = static_cast<Pixel<T>>(coordinate);
  const double fraction = coordinate - static_cast<double>(below);
  return {below, fraction > 0 ? 2 : 1, {static_cast<T>(1 - fraction), static_cast<T>(fraction)}};
}

/// Those that lie less than a pixel away.
template <class T>
GRADINE_DEVICE Reach<T> outputs_near(const Ruler& ruler, Index input) {
  const auto own = static_cast<double>(input);
  const Index first = first_where(0, ruler.out, [&](Index o) { return ruler(o) > own - 1; });
  const Index end = first_where(first, ruler.out, [&](Index o) { return ruler(o) >= own + 1; });
  return {static_cast<Pixel<T>>(first), static_cast<Pixel<T>>(end - first), {}};
}

template <class T>
GRADINE_DEVICE T weight_between(const Reach<T>& output, Pixel<T> input) {
  return input == output.first ? output.factors[0] : output.factors[1];
}

}  // namespace

template <class T>
GRADINE_DEVICE void TraceRulers<T>::operator()(const Thread& thread) const {
  trace_reaches(thread, rulers, table, [](const Ruler& ruler, bool is_output, Index index) {
    return is_output ? inputs_near<T>(ruler, index) : outputs_near<T>(ruler, index);
  });
}

template <class T>
GRADINE_DEVICE void Resample<T>::operator()(const Thread& thread) const {
  const SourceBox<T> box(thread, stencil, table);
  const auto weight = [&](const BoxTap<T>& tap) {
    const auto along = [&](int axis) {
      return backward ? weight_between(box.reach_of(tap, axis), box.at(axis))
                      : weight_between(box.reach(axis), tap.at[axis]);
    };
    return linear ? along(0) * along(1) * along(2) : 1;
  };
  box.store(to, box.weighted_sums(from, weight));
}

KernelTable resize_kernels() { return real_kernels<TraceRulers, Resample>(); }

}  // namespace gradine::gpu
