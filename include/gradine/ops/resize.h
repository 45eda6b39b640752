// Resampling of [N, C, spatial] tensors, over one, two or three spatial axes.
#pragma once

#include <gradine/output.h>
#include <gradine/var.h>

namespace gradine {

/// How output `o` is made, where r is inputs to an output.
enum class Interpolation : std::uint8_t {
  nearest,        ///< Input floor(o·r).
  nearest_exact,  ///< Input floor((o + ½)·r): the one under the output's centre.
  linear,         ///< Between the two inputs around (o + ½)·r − ½, on each axis.
  cubic,          ///< From the four inputs around that point, by Keys's cubic.
};

/// An option that takes one factor or a list: `.scale = 2` or `.scale = {2, 1.5}`.
struct Scales {
  Scales() = default;
  Scales(double all) : factors{all} {}
  Scales(std::initializer_list<double> axes) : factors(axes) {}
  Scales(std::vector<double> axes) : factors(std::move(axes)) {}

  std::vector<double> factors;
};

/// Give `size` or `scale`, with one value for all spatial axes or one for each.
struct GRADINE_API ResizeOptions {
  /// The output's extents. r is input / size.
  Ints size{};
  /// The output's extents are floor(input·scale). r is 1 / scale.
  Scales scale{};
  Interpolation mode = Interpolation::nearest;

  // The rest is for `linear` and `cubic`. The defaults give PyTorch's results.

  /// The first and last outputs lie on the first and last inputs, whatever r is. With `antialias`,
  /// as in PyTorch, it only makes r (input − 1) / (output − 1).
  bool align_corners = false;
  /// Where r > 1, stretches the filter by r, so that every input counts.
  bool antialias = false;
  /// The a of Keys's cubic, from −3 to 0. By default −0.75, or −0.5 with `antialias`.
  std::optional<double> cubic_coefficient{};
  /// Whether the filter's taps beyond the input are dropped, and the others scaled to add up to 1.
  /// If not, they read the input's edge. By default it is as `antialias`.
  std::optional<bool> exclude_outside{};
};

namespace ops {

/// Resamples as the options say. With neither `size` nor `scale`, to the shape of `y`.
GRADINE_API Tensor resize(const Tensor& x, const Output& y, const ResizeOptions& options = {},
                          const Context& context = {});
/// Sums, for each input, the gradients of the outputs that it went into. `dx` needs a shape.
GRADINE_API Tensor resize_backward(const Tensor& dy, const Output& dx,
                                   const ResizeOptions& options = {}, const Context& context = {});

}  // namespace ops

/// As the kernel, but it needs `size` or `scale`.
GRADINE_API Var resize(const Var& x, const ResizeOptions& options);

}  // namespace gradine
