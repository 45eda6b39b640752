#include "ops/conv/cpu/algorithm.h"

#include <numeric>

#include "core/geometry.h"
#include "ops/conv/cpu/box.h"

namespace gradine {
namespace {

/// The inputs `phase, phase + stride...` of one axis all meet the same taps, so their gradient is
/// a correlation of dy at stride 1 with those taps, the last first.
struct Phase {
  Phase(const WindowAxis& axis, Index phase)
      : tap_step(axis.stride / std::gcd(axis.stride, axis.dilation)) {
    const auto distance = [&](Index tap) { return phase + axis.pad_begin - tap * axis.dilation; };
    last_tap = axis.kernel - 1;
    while (last_tap >= 0 && distance(last_tap) % axis.stride != 0) --last_tap;
    window = {.in = axis.out,
              .out = ceil_div(axis.in - phase, axis.stride),
              .kernel = floor_div(last_tap, tap_step) + 1,
              .dilation = tap_step * axis.dilation / axis.stride,
              .pad_begin = -distance(last_tap) / axis.stride};
  }

  Index tap_step;
  /// -1 if no tap meets these inputs.
  Index last_tap;
  WindowAxis window;
};

Correlation phase_of(const Correlation& whole, const Dims& phases) {
  Correlation part = whole;
  part.flipped = true;
  Shape w_shape = whole.w.shape();
  Shape y_shape = whole.y.shape();
  Dims w_strides = whole.w.strides();
  Dims y_strides = whole.y.strides();
  Index w_offset = 0;
  Index y_offset = 0;
  for (int i = 0; i < kSpatialAxes; ++i) {
    const Phase phase(whole.window[i], phases[i]);
    part.window[i] = phase.window;
    w_offset += std::max<Index>(phase.last_tap, 0) % phase.tap_step * w_strides[3 + i];
    w_shape[3 + i] = phase.window.kernel;
    w_strides[3 + i] *= phase.window.kernel > 1 ? phase.tap_step : 0;
    y_offset += phases[i] * y_strides[2 + i];
    y_shape[2 + i] = phase.window.out;
    y_strides[2 + i] *= phase.window.out > 1 ? whole.window[i].stride : 0;
  }
  part.w = whole.w.view(w_shape, w_strides, w_offset);
  part.y = whole.y.view(y_shape, y_strides, y_offset);
  return part;
}

}  // namespace

std::vector<Correlation> phases_of(const Correlation& data_gradient) {
  Shape phases;
  for (const WindowAxis& axis : data_gradient.window) {
    phases.push_back(std::min(axis.stride, axis.in));
  }
  std::vector<Correlation> parts;
  for_each_index(phases,
                 [&](const Dims& phase) { parts.push_back(phase_of(data_gradient, phase)); });
  return parts;
}

Dims outputs_last(const Spec& w) {
  Dims order;
  for (const Index axis : memory_order(w)) {
    if (axis != 1) order.push_back(axis);
  }
  return joined(order, {1});
}

std::vector<Index> tap_offsets(const Spec& w) {
  const SpatialTile taps{{}, {1, w.shape()[3], w.shape()[4], w.shape()[5]}};
  std::vector<Index> offsets(taps.pixels());
  list_offsets(taps, {0, w.strides()[3], w.strides()[4], w.strides()[5]}, offsets.data());
  return offsets;
}

Buffer with_reversed_taps(const Buffer& w) {
  Dims strides = w.strides();
  Index last_tap = 0;
  for (int axis = 3; axis < w.rank(); ++axis) {
    last_tap += (w.shape()[axis] - 1) * strides[axis];
    strides[axis] *= -1;
  }
  return w.view(w.shape(), strides, last_tap);
}

void ConvStaging::forward(Correlate algorithm, const Buffer& x, const Buffer& w, const Buffer& bias,
                          const Buffer& y) const {
  correlate(algorithm, x, grouped(plan_.unblocked(w)), bias, y);
}

void ConvStaging::backward_data(Correlate algorithm, const Buffer& dy, const Buffer& w,
                                const Buffer& bias, const Buffer& dx) const {
  correlate(algorithm, dy, grouped(plan_.unblocked(w)).permuted({0, 2, 1, 3, 4, 5}), bias, dx);
}

void ConvStaging::backward_weights(void (*algorithm)(Planner&, const WeightGradient&),
                                   const Buffer& x, const Buffer& dy, const Buffer& dw) const {
  if (x.count() == 0 || dy.count() == 0) {
    plan_.fill(0, dw);
    return;
  }
  const Buffer result = is_blocked(dw) ? plan_.temporary(Spec(dw.shape(), sum_type())) : dw;
  algorithm(plan_, {shape_, staged(x), staged(dy), grouped(result)});
  plan_.copy(result, dw);
}

void ConvStaging::correlate(Correlate algorithm, const Buffer& x, const Buffer& grouped_w,
                            const Buffer& bias, const Buffer& y) const {
  const DType stored = takes(y) && !y.accumulates() ? y.dtype() : sum_type();
  const Buffer result = plan_.staging_buffer(y, stored, channels_last());
  algorithm(plan_, {shape_.window, staged(x), grouped_w, plan_.converted(bias, sum_type()),
                    in_three_axes(result)});
  plan_.copy(result, y);
}

/// Whether the algorithm gets `data` in its own type. A change of layout converts it for free.
bool ConvStaging::takes(const Buffer& data) const {
  return data.dtype() == dtype_ ||
         (converts_ && data == Spec(data.shape(), data.dtype(), channels_last()));
}

Buffer ConvStaging::staged(const Buffer& data) const {
  const DType dtype = takes(data) ? data.dtype() : dtype_;
  return in_three_axes(plan_.converted(data, dtype, channels_last()));
}

Buffer ConvStaging::in_three_axes(const Buffer& data) const {
  return data.view(Spec(with_three_spatial_axes(data.shape(), shape_.axes), data.dtype(),
                        Layout::channels_last(2 + kSpatialAxes)));
}

Buffer ConvStaging::grouped(const Buffer& unblocked) const {
  const int first_tap = unblocked.rank() - shape_.axes;
  Dims strides = part_of(unblocked.strides(), 0, first_tap);
  if (first_tap == 2) strides = joined({strides[0] * shape_.out_channels}, strides);
  strides = joined(strides, Dims::filled(kSpatialAxes - shape_.axes, 0));
  return unblocked.view(shape_.grouped_weights(),
                        joined(strides, part_of(unblocked.strides(), first_tap)));
}

}  // namespace gradine
