#include <limits>

#include "ops/common/window.h"
#include "ops/families.h"
#include "ops/resize/cpu/plan.h"
#include "ops/resize/reference.h"
#include "ops/resize/ruler.h"
#include "runtime/call.h"
#include "runtime/limits.h"

namespace gradine {

template <>
inline constexpr std::array kNames<Interpolation>{"nearest", "nearest_exact", "linear", "cubic"};

template <>
inline constexpr OptionSchema::Type kOptionType<Scales> = OptionSchema::Type::scales;

template <>
inline constexpr OptionSchema::Type kOptionType<std::optional<bool>> = OptionSchema::Type::boolean;

/// "2,1.5"
template <>
struct Spelling<Scales> {
  static std::string print(const Scales& scale) { return join(scale.factors, ","); }
  static Scales parse(std::string_view word) {
    Scales scale;
    for (const std::string_view part : split(word, ',')) scale.factors.push_back(parse_real(part));
    return scale;
  }
};

namespace {

Shape scaled(const Shape& spatial, const ResizeOptions& options) {
  const Index given = std::ssize(options.scale.factors);
  require(given == 1 || given == spatial.size(),
          "scale has {} values, expected one, or one for each of {} spatial axes", given,
          spatial.size());
  Shape result;
  for (const Index extent : spatial) {
    const double scale = scale_of(options, result.size());
    const double product = static_cast<double>(extent) * scale;
    require(scale > 0 && product <= std::numeric_limits<std::int32_t>::max(),
            "scale is {}, expected a positive factor that keeps the extent {} below 2^31", scale,
            extent);
    result.push_back(static_cast<Index>(product));
  }
  return result;
}

void check_filter(const ResizeOptions& options) {
  const std::string_view mode = name_of(options.mode);
  const bool is_cubic = options.mode == Interpolation::cubic;
  for (const auto& [option, is_set] : {std::pair("align_corners", options.align_corners),
                                       std::pair("antialias", options.antialias)}) {
    require(!is_set || is_cubic || options.mode == Interpolation::linear,
            "{} is set and mode is {}, expected linear or cubic", option, mode);
  }
  const double a = options.cubic_coefficient.value_or(0);
  require(a >= -3 && a <= 0, "cubic_coefficient is {}, expected -3 to 0", a);
}

/// Checks the options. `given` supplies the shape of `y` where they do not.
Shape resized_shape(const Inference& call, std::string_view name, const Shape& x,
                    const std::function<Shape()>& given) {
  const auto& options = call.options<ResizeOptions>();
  require(x.size() >= 3 && x.size() <= 2 + kSpatialAxes && std::ranges::min(part_of(x, 2)) > 0,
          "{} has shape {}, expected 1 to 3 spatial axes, none of them empty", name, x);
  require(options.size.empty() || options.scale.factors.empty(),
          "both size and scale are given, expected one");
  check_filter(options);

  const Shape planes = part_of(x, 0, 2);
  if (!options.scale.factors.empty()) return joined(planes, scaled(part_of(x, 2), options));
  if (!options.size.empty()) return joined(planes, per_axis("size", options.size, x.size() - 2, 0));
  const Shape y = given();
  require(y.size() == x.size(), "{} has shape {}, which cannot be resized to {}", name, x, y);
  return joined(planes, part_of(y, 2));
}

void require_short_sides(const Inference& call) {
  for (const Spec& spec : {call.inputs[0], call.outputs[0]}) {
    require_sides(part_of(spec.shape(), 2), kLongestResizedSide);
  }
}

void infer_resize(Inference& call) {
  const Spec& x = call.inputs[0];
  call.deduce_like(0, resized_shape(call, "x", x.shape(), [&] { return call.given_shape(0); }), x);
  require_short_sides(call);
}

void infer_resize_backward(Inference& call) {
  const Spec& dy = call.inputs[0];
  call.expect_shape(0, resized_shape(call, "dx", call.given_shape(0), [&] { return dy.shape(); }));
  call.deduce_like(0, call.given_shape(0), dy);
  require_short_sides(call);
}

}  // namespace

std::vector<Operator> resize_operators() {
  const std::vector<Option> options{{"size", &ResizeOptions::size},
                                    {"scale", &ResizeOptions::scale},
                                    {"mode", &ResizeOptions::mode},
                                    {"align_corners", &ResizeOptions::align_corners},
                                    {"antialias", &ResizeOptions::antialias},
                                    {"cubic_coefficient", &ResizeOptions::cubic_coefficient},
                                    {"exclude_outside", &ResizeOptions::exclude_outside}};
  return {
      {.name = "resize",
       .doc = {"Resamples to `size`, or by `scale`, or else to the shape of `y`.",
               "Resamples the spatial axes of `x`, [N, C, spatial...], to `size` or by `scale`."},
       .inputs = {{"x"}},
       .outputs = {{"y"}},
       .options = options,
       .infer = infer_resize,
       .implementations = {{"gather", plan_resize}},
       .reference = reference::resize,
       .gradient = {{"resize_backward", {"dy"}, {"dx"}}},
       .examples = {"x=2x59x3x4:nhwc scale=2", "x=2x3x7 size=5 mode=nearest_exact",
                    "x=1x9x4x5 scale=1.7,0.6 mode=linear",
                    "x=1x16x2x3x4:nCdhw8c size=3,5,2 mode=linear align_corners=true",
                    "x=1x3x9x4 size=4,7 mode=cubic antialias=true"}},
      {.name = "resize_backward",
       .backward_of = "resize",
       .doc = {"The gradient of `resize`. `dx` needs a shape."},
       .inputs = {{"dy"}},
       .outputs = {shaped_port("dx")},
       .options = options,
       .infer = infer_resize_backward,
       .implementations = {{"gather", plan_resize_backward}},
       .reference = reference::resize_backward,
       .examples = {"dy=2x59x6x8:nhwc dx=2x59x3x4:nhwc scale=2",
                    "dy=1x3x9x2 dx=1x3x4x7 mode=linear", "dy=1x9x3x5 dx=1x9x4x3 mode=cubic"}},
  };
}

Tensor ops::resize(const Tensor& x, const Output& y, const ResizeOptions& options,
                   const Context& context) {
  return call(families::resize, "resize", {x}, {y}, options, context)[0];
}

Tensor ops::resize_backward(const Tensor& dy, const Output& dx, const ResizeOptions& options,
                            const Context& context) {
  return call(families::resize, "resize_backward", {dy}, {dx}, options, context)[0];
}

}  // namespace gradine
