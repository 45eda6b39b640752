#include "ops/strips.h"

#include "core/geometry.h"

namespace gradine {
namespace {

/// Fewer channels than this would leave vectors part empty.
constexpr Index kFewChannels = 8;
/// Planar tensors are transposed about twice as fast to blocks of this size as to channels-last.
constexpr int kPlanarBlock = 16;
/// Boxes overlap, and this many reads from L1 take about as long as one from memory.
constexpr Index kCachedReads = 4;
/// Elements that a box may prefetch for the next, which must find them in L1.
constexpr Index kMostFetched = 4096;

int block_for(const Spec& x) {
  const auto own = static_cast<int>(axis_map(x, 1).block);
  if (own >= kFewChannels) return own;
  return memory_order(x).back() == 1 ? 1 : kPlanarBlock;
}

}  // namespace

PixelLayout::PixelLayout(const Spec& x)
    : layout(Layout::channels_last(x.rank())), planes(x.shape()[0]), channels(x.shape()[1]) {
  const Layout::Block block{1, block_for(x)};
  if (block.size >= kFewChannels && channels % block.size == 0) {
    layout = Layout::ordered(identity_order(x.rank()), {&block, 1});
    planes *= channels / block.size;
    channels = block.size;
  } else if (channels < kFewChannels) {
    layout = Layout::ordered(joined(part_of(identity_order(x.rank()), 2), {0, 1}));
    channels *= planes;
    planes = 1;
  }
}

Strips::Strips(const PixelLayout& pixels, StripAxes axes)
    : axes_(std::move(axes)), channels_(pixels.channels) {
  const auto& [depth, height, width] = axes_;
  const Index targets = std::max<Index>(depth.targets * height.targets * width.targets, 1);
  const Index fresh = ceil_div(depth.sources * height.sources * width.sources, targets);
  const Index box = depth.most * height.most * width.most;
  cost_ = channels_ * std::max({Index{1}, std::min(fresh, box), box / kCachedReads});
  width_ = even_part(width.targets, std::min(kTaskElements / cost_, kMostWidth));
  grid_ = {ceil_div(width.targets, width_), pixels.planes, depth.targets, height.targets};
}

std::span<const Span> Strips::widths_of(Index column, std::span<Span> storage) const {
  const Index first = column * width_;
  const std::span<Span> widths = storage.first(std::min(width_, axes_[2].targets - first));
  for (Index target = first; Span & span : widths) span = axes_[2].span(target++);
  return widths;
}

Strip Strips::strip(const Dims& at, std::span<const Span> widths) const {
  const auto& [depth, height, width] = axes_;
  const Index row = width.sources;
  const Index layer = height.sources * row;
  Strip result{.channels = channels_,
               .source_plane = at[1] * depth.sources * layer * channels_,
               .target_plane = at[1] * depth.targets * height.targets * width.targets * channels_,
               .first_target = (at[2] * height.targets + at[3]) * width.targets + at[0] * width_,
               .depth = depth.span(at[2]),
               .height = height.span(at[3]),
               .widths = widths,
               .steps = {depth.step * layer, height.step * row, width.step}};
  if (cost_ <= kMostFetched) {
    const Span above = at[3] > 0 ? height.span(at[3] - 1) : Span();
    const Index end = result.height.first + result.height.count;
    result.fetches = true;
    result.new_rows = std::clamp<Index>(end - above.first - above.count, 0, result.height.count);
  }
  result.depth.first *= layer;
  result.height.first *= row;
  return result;
}

}  // namespace gradine
