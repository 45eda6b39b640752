#include "ops/pool/reference.h"

#include "core/random.h"
#include "ops/pool/pooling.h"

namespace gradine::reference {
namespace {

/// The window of one output.
struct Box {
  Index output;
  /// The first element of the input plane.
  Index plane;
  /// The inputs' positions in that plane, in row-major order.
  std::vector<Index> inputs{};
  /// The taps that meet the input or its padding.
  double padded_taps = 0;
};

/// The inputs of one axis that the taps of an output meet.
std::vector<Index> taps_of(const pool::Axis& axis, Index output) {
  std::vector<Index> taps;
  if (axis.adaptive) {
    for (Index i = output * axis.in / axis.out; i * axis.out < (output + 1) * axis.in; ++i) {
      taps.push_back(i);
    }
    return taps;
  }
  const Index first = axis.input_at(output, 0);
  const Index end = std::min({first + axis.reach(), axis.in, axis.in + axis.pad_end});
  for (Index i = std::max<Index>(first, 0); i < end; ++i) {
    if ((i - first) % axis.dilation == 0) taps.push_back(i);
  }
  return taps;
}

/// The taps up to the end of the padding, which may be far too many to list.
double padded_taps_of(const pool::Axis& axis, Index output) {
  if (axis.adaptive) return static_cast<double>(taps_of(axis, output).size());
  const Index room = axis.in + axis.pad_end - axis.input_at(output, 0);
  return static_cast<double>(std::clamp<Index>(ceil_div(room, axis.dilation), 0, axis.kernel));
}

void for_each_box(const Arrays& arrays, const Array& x,
                  const std::function<void(const Box&)>& visit) {
  const auto axes = pool::Pooling(arrays.signature, x.shape).axes;
  const Shape in{axes[0].in, axes[1].in, axes[2].in};
  const Shape out{x.shape[0] * x.shape[1], axes[0].out, axes[1].out, axes[2].out};
  Index output = 0;
  for_each_index(out, [&](const Dims& at) {
    Box box{output++, at[0] * in.product()};
    for (const Index d : taps_of(axes[0], at[1])) {
      for (const Index h : taps_of(axes[1], at[2])) {
        for (const Index w : taps_of(axes[2], at[3]))
          box.inputs.push_back((d * in[1] + h) * in[2] + w);
      }
    }
    box.padded_taps = padded_taps_of(axes[0], at[1]) * padded_taps_of(axes[1], at[2]) *
                      padded_taps_of(axes[2], at[3]);
    visit(box);
  });
}

/// The first of the greatest, or as in PyTorch, the last NaN.
Index winner(const Array& x, const Box& box) {
  Index best = box.inputs.front();
  for (const Index i : box.inputs) {
    if (x[box.plane + i] > x[box.plane + best] || std::isnan(x[box.plane + i])) best = i;
  }
  return best;
}

void write_maxima(const Arrays& arrays, const Array& y, const Array& positions) {
  const Array& x = arrays.inputs[0];
  for_each_box(arrays, x, [&](const Box& box) {
    const Index best = winner(x, box);
    if (y) y[box.output] = x[box.plane + best];
    if (positions) positions[box.output] = static_cast<double>(best);
  });
}

double divisor_of(const Arrays& arrays, const Box& box) {
  const auto& options = arrays.options<AvgPoolOptions>();
  if (options.divisor) return static_cast<double>(*options.divisor);
  return options.count_padding ? box.padded_taps : static_cast<double>(box.inputs.size());
}

}  // namespace

void max_pool(const Arrays& arrays) { write_maxima(arrays, arrays.outputs[0], arrays.outputs[1]); }

void max_pool_backward(const Arrays& arrays) {
  const Array& x = arrays.inputs[0];
  const bool all = arrays.options<MaxPoolOptions>().ties == Ties::all;
  for_each_box(arrays, x, [&](const Box& box) {
    const Index best = winner(x, box);
    for (const Index i : box.inputs) {
      const bool tied = x[box.plane + i] == x[box.plane + best] || std::isnan(x[box.plane + i]);
      if (all ? tied : i == best) arrays.outputs[0][box.plane + i] += arrays.inputs[2][box.output];
    }
  });
}

void max_pool_backward_saved(const Arrays& arrays) {
  const Array& dx = arrays.outputs[0];
  for_each_box(arrays, dx, [&](const Box& box) {
    const auto best = static_cast<Index>(arrays.inputs[0][box.output]);
    for (const Index i : box.inputs) {
      if (i == best) dx[box.plane + i] += arrays.inputs[1][box.output];
    }
  });
}

void avg_pool(const Arrays& arrays) {
  const Array& x = arrays.inputs[0];
  for_each_box(arrays, x, [&](const Box& box) {
    double sum = 0;
    for (const Index i : box.inputs) sum += x[box.plane + i];
    if (!box.inputs.empty()) arrays.outputs[0][box.output] = sum / divisor_of(arrays, box);
  });
}

void avg_pool_backward(const Arrays& arrays) {
  const Array& dx = arrays.outputs[0];
  for_each_box(arrays, dx, [&](const Box& box) {
    for (const Index i : box.inputs) {
      dx[box.plane + i] += arrays.inputs[0][box.output] / divisor_of(arrays, box);
    }
  });
}

void make_maxima_valid(const Arrays& arrays, Random&) {
  write_maxima(arrays, arrays.inputs[1], {});
}

void make_positions_valid(const Arrays& arrays, Random& random) {
  for_each_box(arrays, arrays.outputs[0], [&](const Box& box) {
    const Index position = box.inputs[random.below(std::ssize(box.inputs))];
    arrays.inputs[0][box.output] = static_cast<double>(position);
  });
}

}  // namespace gradine::reference
