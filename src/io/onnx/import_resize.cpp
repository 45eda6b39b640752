// Resize. PyTorch's modes are our `resize`. Every other mode is built, one axis
// at a time, from gathers and their weights.
#include <cmath>

#include "io/onnx/importer.h"

namespace gradine::io::onnx {
namespace {

class Resizer {
 public:
  explicit Resizer(Node& node)
      : node_(node),
        mode_(node.text("mode", "nearest")),
        coordinates_(node.text("coordinate_transformation_mode", "half_pixel")),
        rounding_(node.text("nearest_mode", "round_prefer_floor")),
        cubic_coefficient_(node.real("cubic_coeff_a", -0.75)),
        antialias_(mode_ != "nearest" && node.integer("antialias", 0) != 0),
        skips_outside_(node.integer("exclude_outside", 0) != 0) {
    expect(mode_ == "nearest" || mode_ == "linear" || mode_ == "cubic",
           "the mode is '{}', expected nearest, linear or cubic", mode_);
  }

  /// The options with which `resize` does the same, if there are any.
  std::optional<ResizeOptions> as_options(const std::vector<ResizedAxis>& axes) const {
    const Shape shape = node_.shape(0);
    if (shape.size() < 3 || shape.size() > 5) return {};
    ResizeOptions options{.size = Dims(std::span(shape).subspan(2))};
    for (const auto& [axis, from, to, scale] : axes) {
      if (axis < 2 || to == 1 || scale != static_cast<double>(to) / from) return {};
      options.size[axis - 2] = to;
    }
    if (mode_ == "nearest" && coordinates_ == "asymmetric" && rounding_ == "floor") return options;
    if (mode_ == "nearest" || cubic_coefficient_ < -3 || cubic_coefficient_ > 0) return {};
    options.mode = mode_ == "linear" ? Interpolation::linear : Interpolation::cubic;
    if (mode_ == "cubic") options.cubic_coefficient = cubic_coefficient_;
    options.antialias = antialias_;
    if (antialias_ || mode_ == "cubic") options.exclude_outside = skips_outside_;
    options.align_corners = coordinates_ == "align_corners";
    const bool is_centred = coordinates_ == "half_pixel" || coordinates_ == "pytorch_half_pixel";
    if (is_centred || (options.align_corners && !antialias_)) return options;
    return {};
  }

  Var along(const Var& x, const ResizedAxis& axis) const {
    // Antialiasing widens the filter as much as the axis shrinks.
    const double width = antialias_ ? std::max(1 / axis.scale, 1.0) : 1;
    const double reach = std::ceil(width * (mode_ == "linear" ? 1 : 2));
    expect<Unsupported>(2 * reach <= kMaxEdges, "its filter has {} taps, and the limit is {}",
                        2 * reach, kMaxEdges);
    const int taps = mode_ == "nearest" ? 1 : 2 * static_cast<int>(reach);
    for (int tap = 0; tap < taps; ++tap) node_.spend(axis.to);
    std::vector<Integers> inputs(taps);
    std::vector<std::vector<double>> weights(taps);
    for (Index o = 0; o < axis.to; ++o) {
      const double at = position(axis, o);
      const double first = taps == 1 ? rounded(at) : std::floor(at) + 1 - taps * 0.5;
      double total = 0;
      for (int tap = 0; tap < taps; ++tap) {
        const double inside = std::clamp<double>(first + tap, 0, axis.from - 1);
        const bool skipped = skips_outside_ && inside != first + tap;
        inputs[tap].push_back(static_cast<Index>(inside));
        total +=
            weights[tap].emplace_back(skipped ? 0 : weight(std::abs(first + tap - at) / width));
      }
      for (std::vector<double>& tap : weights) tap.back() /= total;
    }

    Shape shape = Shape::filled(x.spec().rank(), 1);
    shape[axis.axis] = axis.to;
    Var y;
    for (int tap = 0; tap < taps; ++tap) {
      Var term = gather(x, constant(known_integers(inputs[tap])), axis.axis);
      if (taps > 1) term = term * constant(known_tensor(shape, node_.reals(), weights[tap]));
      y = y ? y + term : term;
    }
    return y;
  }

 private:
  /// Where output `o` lies among the inputs.
  double position(const ResizedAxis& axis, Index o) const {
    const double centre = (o + 0.5) / axis.scale;
    if (coordinates_ == "half_pixel") return centre - 0.5;
    if (coordinates_ == "pytorch_half_pixel") return axis.to > 1 ? centre - 0.5 : 0;
    if (coordinates_ == "half_pixel_symmetric") {
      return (axis.from - axis.to / axis.scale) / 2 + centre - 0.5;
    }
    if (coordinates_ == "tf_half_pixel_for_nn") return centre;
    if (coordinates_ == "asymmetric") return o / axis.scale;
    expect<Unsupported>(coordinates_ == "align_corners",
                        "the coordinate_transformation_mode '{}' is not supported", coordinates_);
    return axis.to > 1 ? o * (axis.from - 1.0) / (axis.to - 1) : 0;
  }

  double rounded(double at) const {
    if (rounding_ == "floor") return std::floor(at);
    if (rounding_ == "ceil") return std::ceil(at);
    if (rounding_ == "round_prefer_ceil") return std::floor(at + 0.5);
    expect(rounding_ == "round_prefer_floor", "nearest_mode is '{}', which is none", rounding_);
    return std::ceil(at - 0.5);
  }

  /// Of an input at distance `d`. The cubic is Keys's.
  double weight(double d) const {
    if (mode_ != "cubic") return mode_ == "linear" ? std::max(1 - d, 0.0) : 1;
    if (d >= 2) return 0;
    const double a = cubic_coefficient_;
    return d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1 : a * (((d - 5) * d + 8) * d - 4);
  }

  Node& node_;
  std::string mode_;
  std::string coordinates_;
  std::string rounding_;
  double cubic_coefficient_;
  bool antialias_;
  bool skips_outside_;
};

}  // namespace

std::vector<ResizedAxis> resized_axes(const Node& node) {
  const Shape shape = node.shape(0);
  Integers axes = resolved_axes(node.list("axes"), shape.size());
  if (axes.empty()) axes = counting(shape.size());
  const bool by_size = resizes_to_sizes(node);
  const std::vector<double> given = node.known(by_size ? 3 : 2).values();
  expect(given.size() == axes.size(), "it has {} scales or sizes for {} axes", given.size(),
         axes.size());
  expect<Unsupported>(node.text("keep_aspect_ratio_policy", "stretch") == "stretch",
                      "keep_aspect_ratio_policy is not supported");

  std::vector<ResizedAxis> resized;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const Index from = shape[axes[i]];
    // The product is rounded to f32, in which 10 · 0.7 is 7.
    const double to = by_size ? given[i] : std::floor(static_cast<float>(from * given[i]));
    expect(from >= 1 && to >= 1 && to <= kMaxKnown,
           "it resizes an axis from {} to {}, expected 1 to {}", from, to, kMaxKnown);
    const double scale = by_size ? to / from : given[i];
    if (scale == 1) continue;
    resized.push_back({axes[i], from, static_cast<Index>(to), scale});
  }
  return resized;
}

Value import_resize(Node& node) {
  node.fix_extents();
  const Resizer resizer(node);
  const std::vector<ResizedAxis> axes = resized_axes(node);
  Var y = node.input(0);
  if (axes.empty()) return y;
  if (const auto options = resizer.as_options(axes)) return resize(y, *options);
  for (const ResizedAxis& axis : axes) y = resizer.along(y, axis);
  return y;
}

}  // namespace gradine::io::onnx
