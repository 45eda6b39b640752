#include <limits>

#include "ops/families.h"
#include "ops/sorting/plans.h"
#include "ops/sorting/reference.h"
#include "runtime/call.h"

namespace gradine {
namespace {

/// The last output, whose values are below `extent`.
void deduce_indices(Inference& call, const Shape& shape, Index extent) {
  const Spec& x = call.inputs[0];
  const std::size_t last = call.outputs.size() - 1;
  call.deduce(last, shape, DType::i64, x.rank() == shape.size() ? x.layout().dense() : Layout());
  const bool fits_i32 = extent - 1 <= std::numeric_limits<std::int32_t>::max();
  const DType given = call.outputs[last].dtype();
  require(given == DType::i64 || (given == DType::i32 && fits_i32), "indices is {}, expected {}",
          given, fits_i32 ? "i32 or i64" : "i64");
}

void infer_argmax(Inference& call) {
  const auto& [given, keep_dims] = call.options<ArgmaxOptions>();
  const Spec& x = call.inputs[0];
  const int reduced = given ? resolve_axis(*given, x.rank()) : 0;
  const Index extent = given ? x.shape()[reduced] : x.count();
  require(extent > 0, "x has shape {}, expected an element{}", x.shape(),
          given ? text(" along axis {}", reduced) : "");
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const bool stays = given && axis != reduced;
    if (stays || keep_dims) shape.push_back(stays ? x.shape()[axis] : 1);
  }
  deduce_indices(call, shape, extent);
}

Shape ranked_shape(const Inference& call, const Shape& x) {
  const TopkOptions options = sorting::as_topk(call, x);
  require(options.k >= 0 && options.k <= x[options.axis],
          "k is {}, expected 0 to {}, the extent of axis {} of {}", options.k, x[options.axis],
          options.axis, x);
  Shape shape = x;
  shape[options.axis] = options.k;
  return shape;
}

void infer_ranking(Inference& call) {
  const Spec& x = call.inputs[0];
  const Shape shape = ranked_shape(call, x.shape());
  if (call.outputs.size() > 1) call.deduce_moved(0, shape, x);
  deduce_indices(call, shape, x.shape()[sorting::as_topk(call, x.shape()).axis]);
}

void infer_unsort(Inference& call) {
  const Spec& dvalues = call.inputs[0];
  const Shape x = call.op->outputs[0].needs_shape ? call.given_shape(0) : dvalues.shape();
  call.deduce_like(0, x, dvalues);
  for (const std::size_t i : {0, 1}) call.expect_shape(i, ranked_shape(call, x));
}

}  // namespace

std::vector<Operator> sorting_operators() {
  const Port x{.name = "x", .holds = Port::Holds::anything};
  const Port values{.name = "values", .holds = Port::Holds::anything};
  const Port indices{.name = "indices", .holds = Port::Holds::integers};
  const std::vector<Option> argmax_options{positional({"axis", &ArgmaxOptions::axis}),
                                           {"keep_dims", &ArgmaxOptions::keep_dims}};
  const std::vector<Option> sort_options{positional({"axis", &SortOptions::axis}),
                                         {"descending", &SortOptions::descending}};
  const std::vector<Option> topk_options{required(positional({"k", &TopkOptions::k})),
                                         positional({"axis", &TopkOptions::axis}),
                                         {"largest", &TopkOptions::largest}};
  const Implementation radix{"radix", sorting::ranked_by(sorting::add_cpu_ranking)};
  const std::vector<std::string> extremes{"x=2x19x3x5:nhwc axis=1",
                                          "x=3x70:i32 axis=-1 keep_dims=true x~integers:9",
                                          "x=9x11:@1,9 x~integers:9"};
  return {
      {.name = "argmax",
       .doc = {"The index of the first greatest element along `axis`, or of the first NaN.\n\n"
               "With no axis, it is a position in row-major order."},
       .inputs = {x},
       .outputs = {indices},
       .options = argmax_options,
       .infer = infer_argmax,
       .implementations = {{"chunks", sorting::plan_argmax}},
       .reference = reference::argmax,
       .examples = extremes},
      {.name = "argmin",
       .doc = {"The index of the first least element along `axis`, or of the first NaN.\n\n"
               "With no axis, it is a position in row-major order."},
       .inputs = {x},
       .outputs = {indices},
       .options = argmax_options,
       .infer = infer_argmax,
       .implementations = {{"chunks", sorting::plan_argmin}},
       .reference = reference::argmin,
       .examples = extremes},
      {.name = "sort",
       .doc = {"A stable sort along `axis`, and where each value came from. NaN is the greatest."},
       .results = "Sorted",
       .inputs = {x},
       .outputs = {values, indices},
       .options = sort_options,
       .infer = infer_ranking,
       .implementations = {radix},
       .reference = reference::rank,
       .gradient = {{"sort_backward", {"dvalues", "indices"}, {"dx"}}},
       .examples = {"x=2x5x3x2:nhwc axis=1", "x=2x70:i64 descending=true x~integers:9"}},
      {.name = "sort_backward",
       .backward_of = "sort",
       .doc = {"The gradient of `sort`."},
       .inputs = {{"dvalues"}, indices},
       .outputs = {{"dx"}},
       .options = sort_options,
       .infer = infer_unsort,
       .decomposition = sorting::plan_unsort,
       .reference = reference::unsort,
       .make_valid = reference::draw_ranks,
       .examples = {"dvalues=3x9 indices=3x9:i64"}},
      {.name = "argsort",
       .doc = {"The indices that sort `x` stably along `axis`. NaN is the greatest."},
       .inputs = {x},
       .outputs = {indices},
       .options = sort_options,
       .infer = infer_ranking,
       .implementations = {radix},
       .reference = reference::rank,
       .examples = {"x=70x2 axis=0 indices=i32 descending=true"}},
      {.name = "topk",
       .doc = {"The `k` largest along `axis` in order, or the smallest, and their indices.\n\n"
               "Ties go to the lower index, and NaN is the greatest."},
       .results = "Sorted",
       .inputs = {x},
       .outputs = {values, indices},
       .options = topk_options,
       .infer = infer_ranking,
       .implementations = {radix},
       .reference = reference::rank,
       .gradient = {{"topk_backward", {"dvalues", "indices"}, {"dx"}}},
       .examples = {"x=2x50 k=3", "x=7x3:i32 k=4 axis=0 largest=false x~integers:2"}},
      {.name = "topk_backward",
       .backward_of = "topk",
       .doc = {"The gradient of `topk`. `dx` needs a shape."},
       .inputs = {{"dvalues"}, indices},
       .outputs = {shaped_port("dx")},
       .options = topk_options,
       .infer = infer_unsort,
       .decomposition = sorting::plan_unsort,
       .reference = reference::unsort,
       .make_valid = reference::draw_ranks,
       .examples = {"dvalues=3x4 indices=3x4:i32 dx=3x9 k=4"}},
  };
}

Tensor ops::argmax(const Tensor& x, const Output& indices, const ArgmaxOptions& options,
                   const Context& context) {
  return call(families::sorting, "argmax", {x}, {indices}, options, context)[0];
}

Tensor ops::argmin(const Tensor& x, const Output& indices, const ArgmaxOptions& options,
                   const Context& context) {
  return call(families::sorting, "argmin", {x}, {indices}, options, context)[0];
}

ops::Sorted ops::sort(const Tensor& x, const Output& values, const Output& indices,
                      const SortOptions& options, const Context& context) {
  const std::vector<Tensor> results =
      call(families::sorting, "sort", {x}, {values, indices}, options, context);
  return {results[0], results[1]};
}

Tensor ops::sort_backward(const Tensor& dvalues, const Tensor& indices, const Output& dx,
                          const SortOptions& options, const Context& context) {
  return call(families::sorting, "sort_backward", {dvalues, indices}, {dx}, options, context)[0];
}

Tensor ops::argsort(const Tensor& x, const Output& indices, const SortOptions& options,
                    const Context& context) {
  return call(families::sorting, "argsort", {x}, {indices}, options, context)[0];
}

ops::Sorted ops::topk(const Tensor& x, const Output& values, const Output& indices,
                      const TopkOptions& options, const Context& context) {
  const std::vector<Tensor> results =
      call(families::sorting, "topk", {x}, {values, indices}, options, context);
  return {results[0], results[1]};
}

Tensor ops::topk_backward(const Tensor& dvalues, const Tensor& indices, const Output& dx,
                          const TopkOptions& options, const Context& context) {
  return call(families::sorting, "topk_backward", {dvalues, indices}, {dx}, options, context)[0];
}

}  // namespace gradine
