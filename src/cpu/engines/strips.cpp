#include "cpu/engines/strips.h"

#include "core/geometry.h"

namespace gradine {
namespace {

/// Fewer channels than this would leave vectors part empty.
constexpr Index kFewChannels = 8;
/// Planar tensors are transposed about twice as fast to blocks of this size as to channels-last.
constexpr int kPlanarBlock = 16;
/// Boxes overlap, and this many reads from L1 take about as long as one from memory.
constexpr Index kCachedReads = 4;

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
    : axes_(std::make_shared<StripAxes>(std::move(axes))), channels_(pixels.channels) {
  const auto& [depth, height, width] = *axes_;
  const Index targets = std::max<Index>(depth.targets * height.targets * width.targets, 1);
  const Index fresh = ceil_div(depth.sources * height.sources * width.sources, targets);
  const Index box = depth.most * height.most * width.most;
  cost_ = channels_ * std::max({Index{1}, std::min(fresh, box), box / kCachedReads});
  width_ = even_part(width.targets, std::min(kTaskElements / cost_, kMostWidth));
  // A strip must fit L2 beside the one before it, and read most of the columns that it spans.
  fetches_ = cost_ <= kTaskElements && width.sources < 2 * width.targets * width.most;
  grid_ = {ceil_div(width.targets, width_), pixels.planes, depth.targets, height.targets};
  first_widths_.resize(std::min(width_, width.targets));
  widths_of(0, first_widths_);
}

std::span<const Span> Strips::widths_of(Index column, std::span<Span> storage) const {
  const Index first = column * width_;
  const std::span<Span> widths = storage.first(std::min(width_, axes_->back().targets - first));
  for (Index target = first; Span & span : widths) span = axes_->back().span(target++);
  return widths;
}

Strip Strips::strip(const Dims& at) const {
  const auto& [depth, height, width] = *axes_;
  const Index row = width.sources;
  const Index layer = height.sources * row;
  Strip result{.channels = channels_,
               .source_plane = at[1] * depth.sources * layer * channels_,
               .target_plane = at[1] * depth.targets * height.targets * width.targets * channels_,
               .first_target = (at[2] * height.targets + at[3]) * width.targets + at[0] * width_,
               .depth = depth.span(at[2]),
               .height = height.span(at[3]),
               .steps = {depth.step * layer, height.step * row, width.step}};
  result.depth.first *= layer;
  result.height.first *= row;
  return result;
}

void Strips::queue_prefetch(const Strip& next, Strip& now) const {
  const auto last_row = [&](const Strip& of) {
    return of.source_plane + (of.depth.first + (of.depth.count - 1) * of.steps[0] +
                              of.height.first + (of.height.count - 1) * of.steps[1]) *
                                 channels_;
  };
  const Index pitch = axes_->back().sources * channels_;
  const Index last = last_row(next);
  const Index rows =
      std::clamp<Index>((last - last_row(now)) / std::max<Index>(pitch, 1), 0, next.height.count);
  now.next_sources = {last - (rows - 1) * pitch, pitch, rows, pitch};
  if (grid_[0] > 1) {
    const Span& right = now.widths.back();
    const Index left = now.widths.front().first;
    now.next_sources.first += left * channels_;
    now.next_sources.count = (right.first + right.count * now.steps[2] - left) * channels_;
  }
  now.next_targets = {next.target_plane + next.first_target * channels_,
                      std::ssize(now.widths) * channels_};
}

}  // namespace gradine
