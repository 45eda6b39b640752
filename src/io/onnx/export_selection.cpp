// Our operators that compare, order, pick and scatter, as ONNX nodes.
#include "io/onnx/exporter.h"

namespace gradine::io::onnx {
namespace {

/// The operands in a type that holds both, and that ONNX can order.
std::vector<std::string> comparable(const Step& s) {
  const bool is_real = is_floating(s.type(0)) || is_floating(s.type(1));
  const DType common = is_real ? s.reals : DType::i64;
  return {s.as(0, common), s.as(1, common)};
}

Exporter comparison_named(std::string_view op) {
  return [op](const Step& s) { return s.out.node(op, comparable(s)); };
}

Exporter on_all_as(std::string_view op, std::optional<DType> dtype = {}) {
  return [op, dtype](const Step& s) { return s.out.node(op, s.all_as(dtype.value_or(s.reals))); };
}

/// ONNX Runtime has no Where, TopK or ArgMax of booleans.
DType without_booleans(DType dtype) { return dtype == DType::boolean ? DType::i32 : dtype; }

std::string export_where(const Step& s) {
  const DType dtype = without_booleans(s.dtype);
  return s.cast(s.out.node("Where", {s.in[0], s.as(1, dtype), s.as(2, dtype)}), dtype, s.dtype);
}

Exporter extreme_index_named(std::string_view op) {
  return [op](const Step& s) {
    const auto& [axis, keep_dims] = s.options<ArgmaxOptions>();
    const std::string x = s.as(0, without_booleans(s.type(0)));
    if (axis) return s.out.node(op, {x}, {{"axis", *axis}, {"keepdims", Index{keep_dims}}});
    const std::string all = s.out.node("Reshape", {x, s.out.literal(Integers{-1})});
    return s.in_result_shape(s.out.node(op, {all}));
  };
}

/// Returns the values, and the indices are the step's further result.
std::string top(const Step& s, Index axis, bool largest) {
  const Index k = s.result[axis < 0 ? axis + s.result.size() : axis];
  expect<Unsupported>(!grows_with_batch(k), "it takes as many elements as the batch has");
  const DType dtype = without_booleans(s.type(0));
  const std::string values = s.out.node("TopK", {s.as(0, dtype), s.out.literal(Integers{k})},
                                        {{"axis", axis}, {"largest", Index{largest}}});
  s.further.push_back(s.out.further_output());
  return s.cast(values, dtype, s.type(0));
}

std::string export_sort(const Step& s) {
  const auto& [axis, descending] = s.options<SortOptions>();
  return top(s, axis, descending);
}

std::string export_argsort(const Step& s) {
  export_sort(s);
  return s.further[0];
}

std::string export_topk(const Step& s) {
  const auto& options = s.options<TopkOptions>();
  return top(s, options.axis, options.largest);
}

std::string export_cumsum(const Step& s) {
  const auto& [axis, exclusive, reverse] = s.options<CumsumOptions>();
  return s.out.node("CumSum",
                    {s.as(0, s.dtype), s.out.literal(known_tensor({}, DType::i64, {1.0 * axis}))},
                    {{"exclusive", Index{exclusive}}, {"reverse", Index{reverse}}});
}

Exporter gather_named(std::string_view op) {
  return [op](const Step& s) {
    return s.out.node(op, s.in, {{"axis", s.options<GatherOptions>().axis}});
  };
}

std::string export_gather_nd(const Step& s) {
  return s.out.node("GatherND", {s.in[0], s.as(1, DType::i64)},
                    {{"batch_dims", s.options<GatherNdOptions>().batch_dims}});
}

Attribute reduction_attribute(ScatterReduction reduction) {
  return {"reduction", kScatterReductions.at(static_cast<std::size_t>(reduction))};
}

std::string export_scatter_elements(const Step& s) {
  const auto& [axis, reduction] = s.options<ScatterElementsOptions>();
  return s.out.node("ScatterElements", {s.in[0], s.in[1], s.as(2, s.dtype)},
                    {{"axis", axis}, reduction_attribute(reduction)});
}

/// ONNX's has no batch axes, so each tuple starts with its position on those.
std::string export_scatter_nd(const Step& s) {
  const auto& [reduction, batch_dims] = s.options<ScatterNdOptions>();
  const Var tuples = cast(s.operand(1), DType::i64);
  const Var ones = slice(tuples, {.axes = -1, .end = 1}) * 0 + 1;
  std::vector<Var> parts(batch_dims + 1, tuples);
  for (Index axis = 0; axis < batch_dims; ++axis) {
    parts[axis] = cumsum(ones, {.axis = axis, .exclusive = true});
  }
  return s.out.node(
      "ScatterND",
      {s.in[0], s.write(batch_dims > 0 ? concat(parts, -1) : tuples), s.as(2, s.dtype)},
      {reduction_attribute(reduction)});
}

/// `any` and `all` count, which is right for no elements too.
Var count_of(const Step& s, const Var& truths) { return sum(truths, s.options<ReduceOptions>()); }

}  // namespace

Exporters selection_exporters() {
  return {
      {"all",
       [](const Step& s) { return s.write(equal(count_of(s, logical_not(s.operand(0))), 0)); }},
      {"any",
       [](const Step& s) { return s.write(greater(count_of(s, not_equal(s.operand(0), 0)), 0)); }},
      {"argmax", extreme_index_named("ArgMax")},
      {"argmin", extreme_index_named("ArgMin")},
      {"argsort", export_argsort},
      {"cumsum", export_cumsum},
      {"equal", comparison_named("Equal")},
      {"gather", gather_named("Gather")},
      {"gather_elements", gather_named("GatherElements")},
      {"gather_nd", export_gather_nd},
      {"greater", comparison_named("Greater")},
      {"greater_equal", comparison_named("GreaterOrEqual")},
      {"is_inf", on_all_as("IsInf")},
      {"is_nan", on_all_as("IsNaN")},
      {"less", comparison_named("Less")},
      {"less_equal", comparison_named("LessOrEqual")},
      {"logical_and", on_all_as("And", DType::boolean)},
      {"logical_not", on_all_as("Not", DType::boolean)},
      {"logical_or", on_all_as("Or", DType::boolean)},
      {"logical_xor", on_all_as("Xor", DType::boolean)},
      {"not_equal",
       [](const Step& s) { return s.out.node("Not", {s.out.node("Equal", comparable(s))}); }},
      {"scatter_elements", export_scatter_elements},
      {"scatter_nd", export_scatter_nd},
      {"sort", export_sort},
      {"topk", export_topk},
      {"where", export_where},
  };
}

}  // namespace gradine::io::onnx
