#include "ops/slicing/reference.h"

#include "core/element.h"
#include "core/random.h"
#include "ops/slicing/cuts.h"

namespace gradine::reference {
namespace {

/// The index in the input that an output copies, if it copies any.
using Source = std::function<std::optional<Dims>(const Dims& output)>;

void pick(const Arrays& arrays, const Source& source, double otherwise = 0) {
  for_each_index(arrays.outputs[0].shape, [&](const Dims& output) {
    const std::optional<Dims> input = source(output);
    arrays.outputs[0].at(output) = input ? arrays.inputs[0].at(*input) : otherwise;
  });
}

void pick_backward(const Arrays& arrays, const Source& source) {
  for_each_index(arrays.inputs[0].shape, [&](const Dims& output) {
    if (const auto input = source(output))
      arrays.outputs[0].at(*input) += arrays.inputs[0].at(output);
  });
}

Source sliced(const Arrays& arrays, const Shape& x) {
  return [cut = slicing::cut_of(x, arrays.options<SliceOptions>())](Dims index) {
    for (int axis = 0; axis < index.size(); ++axis) {
      index[axis] = cut.first[axis] + index[axis] * cut.step[axis];
    }
    return index;
  };
}

Source padded(const Arrays& arrays, const Shape& x) {
  const auto& options = arrays.options<PadOptions>();
  const Dims before = slicing::Margins(x, options).before;
  return [=](Dims index) -> std::optional<Dims> {
    for (int axis = 0; axis < index.size(); ++axis) {
      const Index i = index[axis] -= before[axis];
      if (i >= 0 && i < x[axis]) continue;
      if (options.mode == PadMode::constant) return {};
      const Index edge = i < 0 ? 0 : x[axis] - 1;
      index[axis] = options.mode == PadMode::reflect ? 2 * edge - i : edge;
    }
    return index;
  };
}

Source gathered(const Arrays& arrays, const Shape& x) {
  const int axis = resolve_axis(arrays.options<GatherOptions>().axis, x.size());
  const Array indices = arrays.inputs[1];
  for (Index i = 0; i < indices.count(); ++i) {
    slicing::checked_index(from_double<Index>(indices[i]), x[axis], i, indices.shape);
  }
  return [=](const Dims& output) {
    const int end = axis + indices.shape.size();
    const auto index = static_cast<Index>(indices.at(part_of(output, axis, end)));
    return joined(joined(part_of(output, 0, axis), {(index + x[axis]) % x[axis]}),
                  part_of(output, end));
  };
}

int concat_axis(const Arrays& arrays) {
  return resolve_axis(arrays.options<ConcatOptions>().axis, arrays.inputs[0].shape.size());
}

}  // namespace

void slice(const Arrays& arrays) { pick(arrays, sliced(arrays, arrays.inputs[0].shape)); }

void slice_backward(const Arrays& arrays) {
  pick_backward(arrays, sliced(arrays, arrays.outputs[0].shape));
}

void concat(const Arrays& arrays) {
  const int axis = concat_axis(arrays);
  for_each_index(arrays.outputs[0].shape, [&](const Dims& output) {
    Dims input = output;
    auto x = arrays.inputs.begin();
    for (; input[axis] >= x->shape[axis]; ++x) input[axis] -= x->shape[axis];
    arrays.outputs[0].at(output) = x->at(input);
  });
}

void concat_backward(const Arrays& arrays) {
  const int axis = concat_axis(arrays);
  pick(arrays, [&](Dims index) {
    for (const Array& x : std::span(arrays.inputs).subspan(1)) index[axis] += x ? x.shape[axis] : 0;
    return index;
  });
}

void pad(const Arrays& arrays) {
  pick(arrays, padded(arrays, arrays.inputs[0].shape), arrays.options<PadOptions>().value);
}

void pad_backward(const Arrays& arrays) {
  pick_backward(arrays, padded(arrays, arrays.outputs[0].shape));
}

void gather(const Arrays& arrays) { pick(arrays, gathered(arrays, arrays.inputs[0].shape)); }

void gather_backward(const Arrays& arrays) {
  pick_backward(arrays, gathered(arrays, arrays.outputs[0].shape));
}

void draw_indices(const Arrays& arrays, const Shape& x, Random& random) {
  const Index extent = x[resolve_axis(arrays.options<GatherOptions>().axis, x.size())];
  for (double& index : arrays.inputs[1].values) {
    index = static_cast<double>(random.below(2 * extent) - extent);
  }
}

}  // namespace gradine::reference
