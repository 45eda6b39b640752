#include "gpu/engines/stencil.h"

#include "core/window_axis.h"

namespace gradine::gpu {
namespace {

using StencilSide = AxisReaches::Side AxisReaches::*;

/// A lane should have this many sources before more lanes share a box.
constexpr Index kLaneSources = 8;

bool has_channels_last(const Spec& x) {
  if (x.shape()[1] == 1) return false;
  if (is_blocked(x) || part_of(x.shape(), 2).product() == 1) return true;
  for (int axis = 2; axis < x.rank(); ++axis) {
    if (x.shape()[axis] > 1 && std::abs(x.strides()[axis]) < std::abs(x.strides()[1])) return false;
  }
  return true;
}

/// Spreads large boxes over lanes if the targets are too few for a GPU, or if neighbouring lanes
/// would otherwise read from different sectors.
void share_boxes(Stencil& stencil, const Dims& box) {
  const StencilAxis& width = stencil.axes[2];
  const bool scattered = stencil.planar && width.sources >= kFloat4Size * width.targets.value();
  const auto wants_more = [&] {
    const Index sharers = stencil.sharers();
    return sharers < kLanes && box.product() >= 2 * sharers * kLaneSources &&
           (scattered || stencil.blocks() < kBusyBlocks);
  };
  while (wants_more() && Index{1} << stencil.column_bits < box[2]) ++stencil.column_bits;
  while (wants_more() && Index{1} << stencil.row_bits < box[1]) ++stencil.row_bits;
}

Stencil stencil_of(const Spec& x, const std::array<AxisReaches, 3>& axes, StencilSide targets,
                   StencilSide sources, int bundle) {
  Stencil stencil{.planar = !has_channels_last(x)};
  Index source_plane = 1;
  Index target_plane = 1;
  Dims box;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const AxisReaches::Side& own = axes[i].*targets;
    stencil.axes[i] = {(axes[i].*sources).extent, own.extent, own.step};
    source_plane *= stencil.axes[i].sources;
    target_plane *= own.extent;
    box.push_back(own.most);
  }
  const Index images = x.shape()[0];
  stencil.channels = x.shape()[1] * (stencil.planar ? images : 1);
  const Index bundles = ceil_div(stencil.channels, bundle);
  stencil.pixel_bundles = stencil.planar ? 1 : bundles;
  stencil.turn = !stencil.planar && stencil.channels % kFloat4Size == 0 ? kFloat4Size : 1;
  stencil.bundles = target_plane * bundles * (stencil.planar ? 1 : images);
  const auto strides = [&](Index plane) -> StencilStrides {
    if (stencil.planar) return {bundle * plane, 1, kFloat4Size * plane, plane};
    return {plane * stencil.channels, stencil.channels, kFloat4Size * bundles,
            stencil.turn == kFloat4Size ? 1 : bundles};
  };
  stencil.source = strides(source_plane);
  stencil.target = strides(target_plane);
  share_boxes(stencil, box);
  return stencil;
}

}  // namespace

Stencils::Stencils(const Spec& x, const std::array<AxisReaches, 3>& axes, int bundle)
    : layout(has_channels_last(x) ? Layout::channels_last(x.rank()) : Layout()),
      forward(stencil_of(x, axes, &AxisReaches::outputs, &AxisReaches::inputs, bundle)),
      backward(stencil_of(x, axes, &AxisReaches::inputs, &AxisReaches::outputs, bundle)) {
  for (std::size_t i = 0; i < axes.size(); ++i) {
    forward.axes[i].target_entry = backward.axes[i].source_entry = entries;
    entries += axes[i].outputs.extent;
  }
  for (std::size_t i = 0; i < axes.size(); ++i) {
    backward.axes[i].target_entry = forward.axes[i].source_entry = entries;
    entries += axes[i].inputs.extent;
  }
}

bool needs_double(const Signature& call, Index terms) {
  // A walk may step a warp's width past the end of a row.
  const auto is_huge = [](const Spec& spec) {
    const Index pixels = part_of(spec.shape(), 2).product();
    const Index channels = spec.shape()[1];
    return pixels > INT32_MAX - kLanes || channels > INT32_MAX ||
           spec.shape()[0] * ceil_div(channels, kBundle<float>) * pixels > INT32_MAX;
  };
  return call.compute_type() == DType::f64 || is_huge(call.inputs[0]) || is_huge(call.outputs[0]) ||
         terms > kMostF32Sources;
}

}  // namespace gradine::gpu
