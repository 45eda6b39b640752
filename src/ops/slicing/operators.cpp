#include "core/geometry.h"
#include "ops/common/promotion.h"
#include "ops/families.h"
#include "ops/slicing/cuts.h"
#include "ops/slicing/plans.h"
#include "ops/slicing/reference.h"
#include "runtime/call.h"

namespace gradine {

template <>
inline constexpr std::array kNames<PadMode>{"constant", "reflect", "replicate"};

namespace {

/// Checks an operator's options against the shape of `x`, and gives the shape of `y`.
using ShapeRule = Shape (*)(const Inference& call, const Shape& x);

Shape sliced_shape(const Inference& call, const Shape& x) {
  return slicing::cut_of(x, call.options<SliceOptions>()).shape;
}

Shape enlarged_shape(const Inference& call, const Shape& x) {
  name_of(call.options<PadOptions>().mode);
  return slicing::Margins(x, call.options<PadOptions>()).padded;
}

Shape gathered_shape(const Inference& call, const Shape& x) {
  const int axis = resolve_axis(call.options<GatherOptions>().axis, x.size());
  const Spec& indices = call.inputs[1];
  require(x[axis] > 0 || indices.count() == 0, "indices has shape {}, but axis {} of {} is empty",
          indices.shape(), axis, x);
  return joined(joined(part_of(x, 0, axis), indices.shape()), part_of(x, axis + 1));
}

template <ShapeRule kShape>
void infer_forward(Inference& call) {
  call.deduce_moved(0, kShape(call, call.inputs[0].shape()), call.inputs[0]);
}

template <ShapeRule kShape>
void infer_backward(Inference& call) {
  call.deduce_like(0, call.given_shape(0), call.inputs[0]);
  call.expect_shape(0, kShape(call, call.given_shape(0)));
}

/// The extent of `part` on the axis of a concat. Its other extents must be those of `other`.
Index checked_extent(const Spec& part, std::string_view name, const Shape& other, int axis) {
  Shape expected = other;
  if (part.rank() == other.size()) expected[axis] = part.shape()[axis];
  require(part.shape() == expected, "{} has shape {}, expected {} on every axis but {}", name,
          part.shape(), other, axis);
  return expected[axis];
}

DType common_type(DType a, DType b) {
  require(is_floating(a) == is_floating(b),
          "the inputs are {} and {}, expected all floating or all integer", a, b);
  return promoted(a, b);
}

void infer_concat(Inference& call) {
  const Spec& first = call.inputs[0];
  const int axis = resolve_axis(call.options<ConcatOptions>().axis, first.rank());
  Shape shape = first.shape();
  DType dtype = first.dtype();
  for (std::size_t i = 1; i < call.inputs.size(); ++i) {
    const Index extent = checked_extent(call.inputs[i], text("x[{}]", i), first.shape(), axis);
    shape[axis] = checked_add(shape[axis], extent);
    dtype = common_type(dtype, call.inputs[i].dtype());
  }
  call.deduce(0, shape, dtype, first.layout().dense());
}

void infer_concat_backward(Inference& call) {
  const Spec& dy = call.inputs[0];
  const int axis = resolve_axis(call.options<ConcatOptions>().axis, dy.rank());
  call.deduce_like(0, call.given_shape(0), dy);
  Index end = checked_extent(call.outputs[0], "dx", dy.shape(), axis);
  for (const Spec& x : std::span(call.inputs).subspan(1)) {
    if (x) end = checked_add(end, checked_extent(x, "earlier", dy.shape(), axis));
  }
  require(end <= dy.shape()[axis], "dx ends at {} on axis {}, but dy has shape {}", end, axis,
          dy.shape());
}

/// A split's options, with the sizes of its outputs if they have no others.
SplitOptions with_sizes(SplitOptions options, const Shape& x, const std::vector<Output>& ys) {
  if (!options.sizes.empty() || options.parts != 0) return options;
  for (const Output& y : ys) {
    require(y.shape && y.shape->size() == x.size(),
            "split: with neither sizes nor parts, each output needs a shape of {} axes", x.size());
    options.sizes.push_back((*y.shape)[resolve_axis(options.axis, x.size())]);
  }
  return options;
}

/// Makes a part's tensor, and finds now what its plan would find only after other parts had run.
Tensor checked_part(const Output& y, const Plan& plan, const Tensor& x,
                    const std::vector<Tensor>& earlier, const Context& context) {
  require(y.tensor || !y.accumulate, "split: accumulate needs a tensor to add to");
  if (!y.tensor) return Tensor::empty(plan.outputs()[0], context);
  const auto overlaps = [&](const Tensor& other) { return overlap(y.tensor, other); };
  require(y.tensor.writable(), "split: ys[{}] wraps const memory", earlier.size());
  require(!overlaps(x) && std::ranges::none_of(earlier, overlaps),
          "split: ys[{}] overlaps x or another output", earlier.size());
  return y.tensor;
}

}  // namespace

std::vector<Operator> slicing_operators() {
  const Port x{.name = "x", .holds = Port::Holds::anything};
  const Port y{.name = "y", .holds = Port::Holds::anything};
  const Port indices{.name = "indices", .holds = Port::Holds::integers};
  const std::vector<Option> slice_options{{"axes", &SliceOptions::axes},
                                          {"begin", &SliceOptions::begin},
                                          {"end", &SliceOptions::end},
                                          {"step", &SliceOptions::step}};
  const std::vector<Option> pad_options{{"axes", &PadOptions::axes},
                                        {"before", &PadOptions::before},
                                        {"after", &PadOptions::after},
                                        {"mode", &PadOptions::mode},
                                        {"value", &PadOptions::value}};
  return {
      {.name = "slice",
       .doc = {"Copies `x[begin:end:step]` on each of `axes`, by default the first ones.",
               "`x[begin:end:step]` on each of `axes`, by default the first ones."},
       .inputs = {x},
       .outputs = {y},
       .options = slice_options,
       .infer = infer_forward<sliced_shape>,
       .implementations = {{"tiles", slicing::plan_slice}},
       .reference = reference::slice,
       .gradient = {{"slice_backward", {"dy"}, {"dx"}}},
       .traits = {.selects = slicing::sliced_input, .reads_strided = true},
       .examples = {"x=2x19x3x5:nChw8c axes=1 begin=3 end=-2", "x=7x9 begin=1,-2 step=2,-3"}},
      {.name = "slice_backward",
       .backward_of = "slice",
       .doc = {"The gradient of `slice`. `dx` needs a shape."},
       .inputs = {{"dy"}},
       .outputs = {shaped_port("dx")},
       .options = slice_options,
       .infer = infer_backward<sliced_shape>,
       .implementations = {{"tiles", slicing::plan_slice_backward}},
       .reference = reference::slice_backward,
       .examples = {"dy=2x5x3x3 dx=2x11x3x3:nChw4c axes=1 begin=1 step=2", "dy=3x9 dx+=7x9 end=3"}},
      {.name = "concat",
       .doc = {"Joins arrays along `axis`, in a type that holds them all."},
       .inputs = {x},
       .outputs = {y},
       .options = {positional({"axis", &ConcatOptions::axis})},
       .infer = infer_concat,
       .implementations = {{"tiles", slicing::plan_concat}},
       .reference = reference::concat,
       .variadic = true,
       .traits = {.reads_strided = true},
       .examples = {"x=2x5x3x3:nChw4c x=2x9x3x3:nhwc x=2x1x3x3 axis=1", "x=2x9 x=0x9 x=3x9"}},
      {.name = "concat_backward",
       .backward_of = "concat",
       .doc = {"The gradient of the input that came after `earlier`. `split` gives all at once."},
       .inputs = {{"dy"}, optional_port("earlier")},
       .outputs = {shaped_port("dx")},
       .options = {positional({"axis", &ConcatOptions::axis})},
       .infer = infer_concat_backward,
       .implementations = {{"tiles", slicing::plan_concat_backward}},
       .reference = reference::concat_backward,
       .variadic = true,
       .examples = {"dy=2x15x3:nCw4c earlier=2x5x3 earlier=2x1x3 dx=2x7x3 axis=1"}},
      {.name = "pad",
       .doc = {"Adds elements on both sides of `axes`, by default the last ones. A negative count "
               "removes."},
       .inputs = {x},
       .outputs = {y},
       .options = pad_options,
       .infer = infer_forward<enlarged_shape>,
       .implementations = {{"tiles", slicing::plan_pad}},
       .reference = reference::pad,
       .gradient = {{"pad_backward", {"dy"}, {"dx"}}},
       .examples = {"x=2x5x4x6:nhwc before=1,2 after=0,-1 value=1.5",
                    "x=2x5x4x6 before=3,1 after=2 mode=reflect",
                    "x=2x5x4:nCw4c axes=1 before=2 after=7 mode=replicate"}},
      {.name = "pad_backward",
       .backward_of = "pad",
       .doc = {"The gradient of `pad`. `dx` needs a shape."},
       .inputs = {{"dy"}},
       .outputs = {shaped_port("dx")},
       .options = pad_options,
       .infer = infer_backward<enlarged_shape>,
       .implementations = {{"tiles", slicing::planned_with(slicing::plan_pad_backward,
                                                           slicing::kCpuRowSteps)}},
       .reference = reference::pad_backward,
       .examples = {"dy=5x7 dx=4x6 before=1,2 after=0,-1",
                    "dy=2x5x9x9 dx=2x5x4x6:nhwc before=3,1 after=2 mode=reflect"}},
      {.name = "gather",
       .doc = {"As NumPy's `take`: the axes of `indices` take the place of `axis`."},
       .inputs = {x, indices},
       .outputs = {y},
       .options = {positional({"axis", &GatherOptions::axis})},
       .infer = infer_forward<gathered_shape>,
       .implementations = {{"rows",
                            slicing::planned_with(slicing::plan_gather, slicing::kCpuRowSteps)}},
       .reference = reference::gather,
       .gradient = {{"gather_backward", {"dy", "indices"}, {"dx"}}},
       .make_valid = [](const Arrays& a,
                        Random& random) { reference::draw_indices(a, a.inputs[0].shape, random); },
       .examples = {"x=5x19 indices=3x4:i64", "x=2x7x3x3:nhwc indices=9:i32 axis=1"}},
      {.name = "gather_backward",
       .backward_of = "gather",
       .doc = {"The gradient of `gather`. `dx` needs a shape."},
       .inputs = {{"dy"}, indices},
       .outputs = {shaped_port("dx")},
       .options = {positional({"axis", &GatherOptions::axis})},
       .infer = infer_backward<gathered_shape>,
       .implementations = {{"rows", slicing::planned_with(slicing::plan_gather_backward,
                                                          slicing::kCpuRowSteps)}},
       .reference = reference::gather_backward,
       .make_valid = [](const Arrays& a,
                        Random& random) { reference::draw_indices(a, a.outputs[0].shape, random); },
       .examples = {"dy=3x4x19 indices=3x4:i64 dx=5x19", "dy=6x9 indices=9:i32 dx=6x4 axis=-1"}},
  };
}

Tensor ops::slice(const Tensor& x, const Output& y, const SliceOptions& options,
                  const Context& context) {
  return call(families::slicing, "slice", {x}, {y}, options, context)[0];
}

Tensor ops::slice_backward(const Tensor& dy, const Output& dx, const SliceOptions& options,
                           const Context& context) {
  return call(families::slicing, "slice_backward", {dy}, {dx}, options, context)[0];
}

Tensor ops::concat(const std::vector<Tensor>& xs, const Output& y, const ConcatOptions& options,
                   const Context& context) {
  return call(families::slicing, "concat", xs, {y}, options, context)[0];
}

Tensor ops::concat_backward(const Tensor& dy, const std::vector<Tensor>& earlier, const Output& dx,
                            const ConcatOptions& options, const Context& context) {
  std::vector<Tensor> inputs = earlier;
  inputs.insert(inputs.begin(), dy);
  return call(families::slicing, "concat_backward", inputs, {dx}, options, context)[0];
}

std::vector<Tensor> ops::split(const Tensor& x, const std::vector<Output>& ys,
                               const SplitOptions& options, const Context& context) {
  require(static_cast<bool>(x), "split: x is missing");
  const auto slices = slicing::slices_of(x.shape(), with_sizes(options, x.shape(), ys));
  require(ys.empty() || ys.size() == slices.size(), "split: got {} outputs, expected {}", ys.size(),
          slices.size());
  std::vector<Plan> plans;
  std::vector<Tensor> parts;
  for (const SliceOptions& part : slices) {
    const Output y = ys.empty() ? Output() : ys[parts.size()];
    plans.emplace_back(Problem{"slice", {x.spec()}, {y}, part}, context);
    parts.push_back(checked_part(y, plans.back(), x, parts, context));
  }
  for (std::size_t i = 0; i < parts.size(); ++i) plans[i].run({&x, 1}, {&parts[i], 1});
  return parts;
}

Tensor ops::pad(const Tensor& x, const Output& y, const PadOptions& options,
                const Context& context) {
  return call(families::slicing, "pad", {x}, {y}, options, context)[0];
}

Tensor ops::pad_backward(const Tensor& dy, const Output& dx, const PadOptions& options,
                         const Context& context) {
  return call(families::slicing, "pad_backward", {dy}, {dx}, options, context)[0];
}

Tensor ops::gather(const Tensor& x, const Tensor& indices, const Output& y,
                   const GatherOptions& options, const Context& context) {
  return call(families::slicing, "gather", {x, indices}, {y}, options, context)[0];
}

Tensor ops::gather_backward(const Tensor& dy, const Tensor& indices, const Output& dx,
                            const GatherOptions& options, const Context& context) {
  return call(families::slicing, "gather_backward", {dy, indices}, {dx}, options, context)[0];
}

}  // namespace gradine
