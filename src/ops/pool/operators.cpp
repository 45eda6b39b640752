#include <limits>

#include "ops/families.h"
#include "ops/pool/cpu/plan.h"
#include "ops/pool/pooling.h"
#include "ops/pool/reference.h"
#include "runtime/call.h"

namespace gradine {

template <>
inline constexpr std::array kNames<Ties>{"first", "all"};

namespace {

using pool::Axis;
using pool::Pooling;

Pooling checked_pooling(const Inference& call, std::string_view name, const Shape& x) {
  require(x.size() >= 3 && x.size() <= 2 + kSpatialAxes, "{} has shape {}, expected 3 to 5 axes",
          name, x);
  require(std::ranges::min(x) >= 0, "{} has shape {}, expected no negative extent", name, x);
  return {call, x};
}

Pooling checked_max_pooling(const Inference& call, std::string_view name, const Shape& x) {
  name_of(call.options<MaxPoolOptions>().ties);
  const Pooling pooling = checked_pooling(call, name, x);
  require(pooling.product(&Axis::out) == 0 ||
              std::ranges::none_of(pooling.axes, &Axis::has_empty_window),
          "a window holds only padding, expected an element of {}, {}, in each", name, x);
  return pooling;
}

void infer_max(Inference& call) {
  const Spec& x = call.inputs[0];
  const Pooling pooling = checked_max_pooling(call, "x", x.shape());
  call.deduce_like(0, pooling.y_shape, x);

  const Index last = pooling.product(&Axis::in) - 1;
  const DType fitting = last <= std::numeric_limits<std::int32_t>::max() ? DType::i32 : DType::i64;
  call.deduce(1, pooling.y_shape, fitting, x.layout().dense());
  const DType given = call.outputs[1].dtype();
  require(!call.outputs[1] || given == fitting || given == DType::i64,
          "positions is {}, expected {}", given, fitting == DType::i32 ? "i32 or i64" : "i64");
}

void infer_max_backward(Inference& call) {
  const Spec& x = call.inputs[0];
  const Shape y = checked_max_pooling(call, "x", x.shape()).y_shape;
  call.expect_shape(1, y);
  call.expect_shape(2, y);
  call.deduce_like(0, x.shape(), x);
}

void infer_max_backward_saved(Inference& call) {
  const Shape y = checked_max_pooling(call, "dx", call.given_shape(0)).y_shape;
  require(call.options<MaxPoolOptions>().ties == Ties::first,
          "ties is all, but positions hold only the first: use max_pool_backward");
  call.expect_shape(0, y);
  call.expect_shape(1, y);
  call.deduce_like(0, call.given_shape(0), call.inputs[1]);
}

void infer_average(Inference& call) {
  const Spec& x = call.inputs[0];
  call.deduce_like(0, checked_pooling(call, "x", x.shape()).y_shape, x);
}

void infer_average_backward(Inference& call) {
  call.expect_shape(0, checked_pooling(call, "dx", call.given_shape(0)).y_shape);
  call.deduce_like(0, call.given_shape(0), call.inputs[0]);
}

template <class Options>
std::vector<Option> window_options_and(const Option& one, const Option& other) {
  return {positional({"kernel", &Options::kernel}),
          positional({"stride", &Options::stride}),
          positional({"padding", &Options::padding}),
          {"round_up", &Options::round_up},
          {"output_size", &Options::output_size},
          one,
          other};
}

}  // namespace

std::vector<Operator> pool_operators() {
  const auto max_options = window_options_and<MaxPoolOptions>(
      {"dilation", &MaxPoolOptions::dilation}, {"ties", &MaxPoolOptions::ties});
  const auto average_options = window_options_and<AvgPoolOptions>(
      {"count_padding", &AvgPoolOptions::count_padding}, {"divisor", &AvgPoolOptions::divisor});
  return {
      {.name = "max_pool",
       .doc =
           {"The maximum of each window, and if asked its position in the flattened plane. NaN "
            "wins.\n\n"
            "The stride is the kernel unless it is given. `round_up` keeps a last, partial window. "
            "`output_size`, in place of a kernel, pools adaptively.",
            "The maximum of each window. The gradient goes to the first of tied elements, or to "
            "all.\n\n"
            "The stride is the kernel unless it is given. `round_up` keeps a last, partial window. "
            "`output_size`, in place of a kernel, pools adaptively: 1 is global pooling."},
       .results = "Maxima",
       .inputs = {{"x"}},
       .outputs = {{"y"}, {.name = "positions", .holds = Port::Holds::integers, .optional = true}},
       .options = max_options,
       .infer = infer_max,
       .implementations = {{"gather", pool::plan_max}},
       .reference = reference::max_pool,
       .examples = {"x=2x59x7x6:nhwc positions=auto kernel=3 stride=2 padding=1",
                    "x=2x3x11 kernel=3 stride=2 dilation=2 round_up=true ties=all",
                    "x=1x16x3x5x4:nCdhw8c positions=i64 output_size=2,3,5"}},
      {.name = "max_pool_backward",
       .backward_of = "max_pool",
       .doc = {"The gradient of `max_pool`. It goes to the first of tied elements, or in full to "
               "all.\n\n"
               "`y` is the forward result, which saves a pass where all ties count."},
       .inputs = {{"x"}, {.name = "y", .optional = true}, {"dy"}},
       .outputs = {{"dx"}},
       .options = max_options,
       .infer = infer_max_backward,
       .implementations = {{"gather", pool::plan_max_backward}},
       .reference = reference::max_pool_backward,
       .make_valid = reference::make_maxima_valid,
       .examples = {"x=2x5x7x7:nChw4c dy=2x5x3x3 kernel=3 stride=2 x~integers",
                    "x=1x59x6:nwc y=1x59x6 dy=1x59x6 kernel=2 stride=1 padding=same ties=all "
                    "x~integers"}},
      {.name = "max_pool_backward_saved",
       .backward_of = "max_pool",
       .doc = {"The same from the saved positions, which is fastest. `dx` needs a shape."},
       .inputs = {{.name = "positions", .holds = Port::Holds::integers}, {"dy"}},
       .outputs = {shaped_port("dx")},
       .options = max_options,
       .infer = infer_max_backward_saved,
       .implementations = {{"gather", pool::plan_max_backward_saved}},
       .reference = reference::max_pool_backward_saved,
       .make_valid = reference::make_positions_valid,
       .examples = {"positions=2x59x4x3:nhwc:i32 dy=2x59x4x3:nhwc dx=2x59x7x6:nhwc kernel=3 "
                    "stride=2 padding=1",
                    "positions=2x3x4:i64 dy=2x3x4 dx=2x3x9 kernel=3 stride=2"}},
      {.name = "avg_pool",
       .doc = {"The mean of each window. The windows are those of `max_pool`.\n\n"
               "A sum is divided by `divisor`, or else by the size of its window, with or without "
               "the padding."},
       .inputs = {{"x"}},
       .outputs = {{"y"}},
       .options = average_options,
       .infer = infer_average,
       .implementations = {{"gather", pool::plan_average}},
       .reference = reference::avg_pool,
       .gradient = {{"avg_pool_backward", {"dy"}, {"dx"}}},
       .examples = {"x=2x59x6x6:nhwc kernel=2", "x=2x9x7x7 output_size=1",
                    "x=2x32x5x5 kernel=3 stride=1",
                    "x=2x3x6x7 kernel=3 stride=2 padding=1 round_up=true count_padding=false",
                    "x=1x16x3x5x4:nCdhw8c output_size=2,3,5", "x=1x2x9 kernel=4 divisor=3"}},
      {.name = "avg_pool_backward",
       .backward_of = "avg_pool",
       .doc = {"The gradient of `avg_pool`. `dx` needs a shape."},
       .inputs = {{"dy"}},
       .outputs = {shaped_port("dx")},
       .options = average_options,
       .infer = infer_average_backward,
       .implementations = {{"gather", pool::plan_average_backward}},
       .reference = reference::avg_pool_backward,
       .examples = {"dy=2x59x3x3:nhwc dx=2x59x7x7:nhwc kernel=3 stride=2",
                    "dy=2x5x3 dx=2x5x7 output_size=3", "dy=2x9x1x1 dx=2x9x7x7 output_size=1"}},
  };
}

Maxima<Tensor> ops::max_pool(const Tensor& x, const Output& y, const Output& positions,
                             const MaxPoolOptions& options, const Context& context) {
  const std::vector<Tensor> results =
      call(families::pool, "max_pool", {x}, {y, positions}, options, context);
  return {results[0], results[1]};
}

Tensor ops::max_pool_backward(const Tensor& x, const Tensor& y, const Tensor& dy, const Output& dx,
                              const MaxPoolOptions& options, const Context& context) {
  return call(families::pool, "max_pool_backward", {x, y, dy}, {dx}, options, context)[0];
}

Tensor ops::max_pool_backward(const Tensor& x, const Tensor& dy, const Output& dx,
                              const MaxPoolOptions& options, const Context& context) {
  return max_pool_backward(x, Tensor(), dy, dx, options, context);
}

Tensor ops::max_pool_backward_saved(const Tensor& positions, const Tensor& dy, const Output& dx,
                                    const MaxPoolOptions& options, const Context& context) {
  return call(families::pool, "max_pool_backward_saved", {positions, dy}, {dx}, options,
              context)[0];
}

Tensor ops::avg_pool(const Tensor& x, const Output& y, const AvgPoolOptions& options,
                     const Context& context) {
  return call(families::pool, "avg_pool", {x}, {y}, options, context)[0];
}

Tensor ops::avg_pool_backward(const Tensor& dy, const Output& dx, const AvgPoolOptions& options,
                              const Context& context) {
  return call(families::pool, "avg_pool_backward", {dy}, {dx}, options, context)[0];
}

}  // namespace gradine
