// Our operators that compute or move single elements, as ONNX nodes.
#include <cmath>
#include <utility>

#include "io/onnx/exporter.h"

namespace gradine::io::onnx {
namespace {

/// ONNX has no arithmetic on booleans. As numbers, all but 0 are true again afterwards.
DType arithmetic_type(const Step& s) { return s.dtype == DType::boolean ? DType::i32 : s.dtype; }

/// For operators that differ in nothing but their names.
Exporter renamed(std::string_view op, const std::vector<Attribute>& attributes = {}) {
  return [op, attributes](const Step& s) {
    const DType dtype = arithmetic_type(s);
    return s.cast(s.out.node(op, s.all_as(dtype), attributes), dtype, s.dtype);
  };
}

Exporter rounding_named(std::string_view op) {
  return [op](const Step& s) { return is_floating(s.dtype) ? s.out.node(op, s.in) : s.in[0]; };
}

std::string export_trunc(const Step& s) {
  const Var& x = s.operand(0);
  return s.write(where(less(x, 0), ceil(x), floor(x)));
}

/// Before opset 28, the remainder of reals has the sign of the dividend.
std::string export_remainder(const Step& s) {
  if (!is_floating(s.dtype)) return s.out.node("Mod", s.all_as(s.dtype));
  const Var& b = s.operand(1);
  const Var rest = fmod(s.operand(0), b);
  const Var is_opposite = logical_and(rest, logical_xor(less(rest, 0), less(b, 0)));
  return s.write(where(is_opposite, rest + b, rest));
}

/// Without the remainder, the division is exact or all but.
std::string export_floor_divide(const Step& s) {
  const std::string multiple = s.write(s.operand(0) - remainder(s.operand(0), s.operand(1)));
  const std::string quotient = s.out.node("Div", {multiple, s.as(1, s.dtype)});
  return is_floating(s.dtype) ? s.out.node("Round", {quotient}) : quotient;
}

Exporter softmax_named(std::string_view op) {
  return [op](const Step& s) {
    return s.out.node(op, s.in, {{"axis", s.options<SoftmaxOptions>().axis}});
  };
}

Exporter reduction_named(std::string_view op) {
  return [op](const Step& s) {
    const auto& options = s.options<ReduceOptions>();
    const std::string axes = options.axes.empty() ? "" : s.out.literal(listed(options.axes));
    const DType dtype = arithmetic_type(s);
    return s.cast(s.out.node(op, {s.as(0, dtype), axes}, {{"keepdims", Index{options.keep_dims}}}),
                  dtype, s.dtype);
  };
}

std::string clipped(const Step& s, const ClipOptions& bounds) {
  const auto bound = [&](double value) { return std::isinf(value) ? "" : s.filled(value); };
  return s.out.node("Clip", {s.in[0], bound(bounds.min), bound(bounds.max)});
}

std::string export_gelu(const Step& s) {
  const bool is_tanh = s.options<GeluOptions>().form == GeluForm::tanh;
  return s.out.node("Gelu", s.in, {{"approximate", is_tanh ? "tanh" : "none"}});
}

std::string export_prelu(const Step& s) {
  Integers shape(std::max(s.result.size() - 1, 0), 1);
  if (!shape.empty()) shape[0] = -1;
  return s.out.node("PRelu", {s.in[0], s.out.node("Reshape", {s.in[1], s.out.literal(shape)})});
}

std::string export_reorder(const Step& s) { return s.as(0, s.dtype); }

std::string export_broadcast(const Step& s) {
  const Shape from = s.shape(0);
  Integers shape = listed(s.result);
  for (int back = 1; back <= from.size(); ++back) {
    if (from[from.size() - back] != 1) shape[shape.size() - back] = 1;
  }
  if (std::ranges::none_of(shape, grows_with_batch)) {
    return s.out.node("Expand", {s.in[0], s.out.literal(shape)});
  }
  // As for a class token. Each extent is a multiple of the batch size, plus a constant.
  Integers multiples;
  for (Index& extent : shape) {
    multiples.push_back(grows_with_batch(extent) ? std::exchange(extent, 0) / kTracedBatch : 0);
    expect<Unsupported>(!grows_with_batch(multiples.back()),
                        "it stretches an axis to a power of the batch size");
  }
  const std::string batch = s.out.node("Shape", {"input"}, {{"end", Index{1}}});
  const std::string grown = s.out.node("Mul", {batch, s.out.literal(multiples)});
  return s.out.node("Expand", {s.in[0], s.out.node("Add", {grown, s.out.literal(shape)})});
}

std::string export_permute(const Step& s) {
  Integers order = listed(s.options<PermuteOptions>().order);
  for (Index& axis : order) axis += axis < 0 ? s.result.size() : 0;
  return s.out.node("Transpose", s.in, {{"perm", order}});
}

/// Entry `i` of a list that has a value for each axis, one for all, or none.
Index entry(const Dims& list, int i, Index otherwise = 0) {
  return list.empty() ? otherwise : list[list.size() == 1 ? 0 : i];
}

std::string export_slice(const Step& s) {
  constexpr Index kFar = std::numeric_limits<Index>::max();
  const auto& [axes, begin, end, step] = s.options<SliceOptions>();
  const int count = axes.empty() ? std::max({begin.size(), end.size(), step.size()}) : axes.size();
  std::array<Integers, 4> lists;
  for (int i = 0; i < count; ++i) {
    const bool forward = entry(step, i, 1) > 0;
    lists[0].push_back(entry(begin, i, forward ? 0 : -1));
    lists[1].push_back(entry(end, i, forward ? kFar : -kFar));
    lists[2].push_back(entry(axes, i, i));
    lists[3].push_back(entry(step, i, 1));
  }
  std::vector<std::string> inputs = s.in;
  for (const Integers& list : lists) inputs.push_back(s.out.literal(list));
  return s.out.node("Slice", inputs);
}

std::string export_pad(const Step& s) {
  constexpr std::array<std::string_view, 3> kModes{"constant", "reflect", "edge"};
  const auto& [axes, before, after, mode, value] = s.options<PadOptions>();
  const int rank = s.result.size();
  const int count = axes.empty() ? std::max(before.size(), after.size()) : axes.size();
  Integers pads(Index{2} * rank);
  for (int i = 0; i < count; ++i) {
    const Index axis = (entry(axes, i, i - count) + rank) % rank;
    pads[axis] = entry(before, i);
    pads[rank + axis] = entry(after, i);
  }
  return s.out.node("Pad", {s.in[0], s.out.literal(pads), s.filled(value)},
                    {{"mode", kModes.at(static_cast<std::size_t>(mode))}});
}

}  // namespace

Exporters element_exporters() {
  return {
      {"abs", renamed("Abs")},
      {"add", renamed("Add")},
      {"broadcast", export_broadcast},
      {"ceil", rounding_named("Ceil")},
      {"clip", [](const Step& s) { return clipped(s, s.options<ClipOptions>()); }},
      {"concat",
       [](const Step& s) {
         return s.out.node("Concat", s.all_as(s.dtype),
                           {{"axis", s.options<ConcatOptions>().axis}});
       }},
      {"cos", renamed("Cos")},
      {"div", renamed("Div")},
      {"einsum",
       [](const Step& s) {
         return s.out.node("Einsum", s.in, {{"equation", s.options<EinsumOptions>().equation}});
       }},
      {"erf", renamed("Erf")},
      {"exp", renamed("Exp")},
      {"floor", rounding_named("Floor")},
      {"floor_divide", export_floor_divide},
      {"fmod", renamed("Mod", {{"fmod", Index{1}}})},
      {"gelu", export_gelu},
      {"hard_sigmoid",
       [](const Step& s) { return s.out.node("HardSigmoid", s.in, {{"alpha", 1.0 / 6}}); }},
      {"hard_swish", renamed("HardSwish")},
      {"leaky_relu",
       [](const Step& s) {
         return s.out.node("LeakyRelu", s.in, {{"alpha", s.options<LeakyReluOptions>().slope}});
       }},
      {"log", renamed("Log")},
      {"log_softmax", softmax_named("LogSoftmax")},
      {"matmul", renamed("MatMul")},
      {"max", reduction_named("ReduceMax")},
      {"maximum", renamed("Max")},
      {"mean", reduction_named("ReduceMean")},
      {"min", reduction_named("ReduceMin")},
      {"minimum", renamed("Min")},
      {"mul", renamed("Mul")},
      {"neg", renamed("Neg")},
      {"pad", export_pad},
      {"permute", export_permute},
      {"pow", renamed("Pow")},
      {"prelu", export_prelu},
      {"relu", renamed("Relu")},
      {"relu6", [](const Step& s) { return clipped(s, {0, 6}); }},
      {"remainder", export_remainder},
      {"reorder", export_reorder},
      {"detach", export_reorder},
      {"reshape", [](const Step& s) { return s.in_result_shape(s.in[0]); }},
      {"round", rounding_named("Round")},
      {"sigmoid", renamed("Sigmoid")},
      {"silu",
       [](const Step& s) { return s.out.node("Mul", {s.in[0], s.out.node("Sigmoid", s.in)}); }},
      {"sin", renamed("Sin")},
      {"slice", export_slice},
      {"softmax", softmax_named("Softmax")},
      {"sqrt", renamed("Sqrt")},
      {"sub", renamed("Sub")},
      {"sum", reduction_named("ReduceSum")},
      {"tanh", renamed("Tanh")},
      {"trunc", export_trunc},
  };
}

}  // namespace gradine::io::onnx
