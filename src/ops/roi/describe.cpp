// From the arguments of each of the six operators to the one problem that they share.
#include <gradine/ops/roi.h>

#include <limits>

#include "ops/common/window.h"
#include "ops/roi/ports.h"

namespace gradine::roi {
namespace {

/// Taps and `argmax` hold positions in 32 bits.
constexpr Index kMostPixels = std::numeric_limits<std::int32_t>::max();
/// Along an axis. Products of two extents then cannot overflow.
constexpr Index kMostBins = 1 << 16;

double checked_scale(std::string_view name, double value) {
  require(std::abs(value) <= std::numeric_limits<float>::max(),
          "{} is {}, expected a finite number", name, value);
  return value;
}

Index checked_samples(std::string_view name, Index samples) {
  require(samples <= kMostSamples, "{} is {}, expected at most {}", name, samples, kMostSamples);
  return samples;
}

/// What all options structs have.
template <class Options>
Pooling pooling_by(Method method, const Options& options) {
  const Dims bins = per_axis("output_size", options.output_size, 2, 1);
  require(std::ranges::max(bins) <= kMostBins, "output_size is {}, expected at most {}", bins,
          kMostBins);
  require(options.spatial_scale > 0, "spatial_scale is {}, expected more than 0",
          options.spatial_scale);
  Pooling pooling{.method = method,
                  .spatial_scale = checked_scale("spatial_scale", options.spatial_scale),
                  .down = {.bins = bins[0]},
                  .across = {.bins = bins[1]}};
  if constexpr (requires { options.sampling_ratio; }) {
    pooling.samples = checked_samples("sampling_ratio", options.sampling_ratio);
  }
  return pooling;
}

Pooling position_sensitive(Pooling pooling) {
  pooling.down.groups = pooling.down.bins;
  pooling.across.groups = pooling.across.bins;
  return pooling;
}

Pooling deform_roi_pool_pooling(const Signature& call) {
  const auto& options = call.options<DeformRoiPoolOptions>();
  Pooling pooling = pooling_by(Method::centres, options);
  pooling.offset_scale = checked_scale("gamma", options.gamma);
  if (!input_named(call, "offsets")) return pooling;
  pooling.down.parts = pooling.down.bins;
  pooling.across.parts = pooling.across.bins;
  return pooling;
}

Pooling deform_ps_roi_pool_pooling(const Signature& call) {
  const auto& options = call.options<DeformPsRoiPoolOptions>();
  require(options.group_size > 0, "group_size is {}, expected 1 or more", options.group_size);
  require(options.part_size >= 0, "part_size is {}, expected 0 or more", options.part_size);
  require(options.sample_per_part > 0, "sample_per_part is {}, expected 1 or more",
          options.sample_per_part);
  Pooling pooling = pooling_by(Method::corners, options);
  pooling.samples = checked_samples("sample_per_part", options.sample_per_part);
  pooling.offset_scale = checked_scale("trans_std", options.trans_std);
  pooling.down.groups = pooling.across.groups = options.group_size;

  const Spec offsets = input_named(call, "offsets");
  if (!offsets) return pooling;
  const Shape& shape = offsets.shape();
  require(shape.size() == 4 && shape[1] > 0 && shape[1] % 2 == 0 && shape[2] > 0,
          "offsets has shape {}, expected [boxes, 2 * classes, part_size, part_size]", shape);
  pooling.classes = shape[1] / 2;
  pooling.down.parts = pooling.across.parts = options.part_size > 0 ? options.part_size : shape[2];
  return pooling;
}

/// Checks an operator's options, and says what it does with them.
Pooling describe(const Signature& call) {
  const std::string_view op = call.op->backward_of.empty() ? call.op->name : call.op->backward_of;
  if (op == "roi_pool") return pooling_by(Method::maximum, call.options<RoiPoolOptions>());
  if (op == "ps_roi_align") {
    return position_sensitive(pooling_by(Method::centres, call.options<PsRoiAlignOptions>()));
  }
  if (op == "ps_roi_pool") {
    return position_sensitive(pooling_by(Method::average, call.options<RoiPoolOptions>()));
  }
  if (op == "deform_roi_pool") return deform_roi_pool_pooling(call);
  if (op == "deform_ps_roi_pool") return deform_ps_roi_pool_pooling(call);
  Pooling pooling = pooling_by(Method::centres, call.options<RoiAlignOptions>());
  pooling.aligned = call.options<RoiAlignOptions>().aligned;
  return pooling;
}

}  // namespace

Pooling checked_pooling(const Signature& call, const Shape& image) {
  const std::string_view name = input_named(call, "x") ? "x" : "dx";
  const Shape rois = input_named(call, "rois").shape();
  require(image.size() == 4 && std::ranges::min(image) >= 0,
          "{} has shape {}, expected [N, C, H, W]", name, image);
  require(rois.size() == 2 && rois[1] == kBoxValues, "rois has shape {}, expected [boxes, 5]",
          rois);
  require<Unsupported>(
      checked_mul(std::max<Index>(image[2], 1), std::max<Index>(image[3], 1)) <= kMostPixels,
      "{} has shape {}, but an image may have at most {} pixels", name, image, kMostPixels);

  Pooling pooling = describe(call);
  const Index groups = checked_mul(pooling.down.groups, pooling.across.groups);
  require(image[1] % groups == 0,
          "{} has {} channels, expected a multiple of its {} x {} groups of bins", name, image[1],
          pooling.down.groups, pooling.across.groups);
  pooling.images = image[0];
  pooling.boxes = rois[0];
  pooling.channels = image[1] / groups;
  pooling.down.size = image[2];
  pooling.across.size = image[3];

  if (const Spec offsets = input_named(call, "offsets")) {
    const Shape shape{pooling.boxes, 2 * pooling.classes, pooling.down.parts, pooling.across.parts};
    require(offsets.shape() == shape, "offsets has shape {}, expected {}", offsets.shape(), shape);
    require(pooling.channels % pooling.classes == 0,
            "offsets has {} classes, expected a divisor of the output's {} channels",
            pooling.classes, pooling.channels);
  }
  return pooling;
}

Pooling pooling_of(const Signature& call) {
  const Spec x = input_named(call, "x");
  return checked_pooling(call, (x ? x : call.outputs[0]).shape());
}

}  // namespace gradine::roi
