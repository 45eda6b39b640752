// Col2Im, PyTorch's `fold`: each pixel is the sum of the entries that the blocks put on it.
#include <ranges>

#include "io/onnx/importer.h"

namespace gradine::io::onnx {
namespace {

/// How the blocks lie along one spatial axis.
struct BlockAxis {
  Index extent = 0;
  Index taps = 0;
  Index blocks = 0;
  Index stride = 1;
  Index dilation = 1;
  Index before = 0;
};

std::vector<BlockAxis> block_axes(const Node& node) {
  const Shape image = to_shape(node.known_list(1));
  const Shape block = to_shape(node.known_list(2));
  expect(block.size() == image.size(), "a block of {} does not fit an image of {}",
         to_string(block), to_string(image));
  const auto entry = [&](std::string_view name, int position, Index least) {
    const Integers given = node.list(name);
    if (given.empty()) return least;
    expect(
        position < std::ssize(given) && given[position] >= least && given[position] <= kMaxExtent,
        "{} has no value from {} to {} at position {}", name, least, kMaxExtent, position);
    return given[position];
  };
  std::vector<BlockAxis> axes;
  for (int i = 0; i < image.size(); ++i) {
    BlockAxis& axis = axes.emplace_back(BlockAxis{.extent = image[i],
                                                  .taps = block[i],
                                                  .stride = entry("strides", i, 1),
                                                  .dilation = entry("dilations", i, 1),
                                                  .before = entry("pads", i, 0)});
    const Index padded = axis.before + axis.extent + entry("pads", image.size() + i, 0);
    const Index reach = (axis.taps - 1) * axis.dilation + 1;
    expect(axis.taps >= 1 && reach <= padded, "a block of {} does not fit an image of {}",
           to_string(block), to_string(image));
    axis.blocks = (padded - reach) / axis.stride + 1;
  }
  return axes;
}

/// In row-major order, as `tap` and `block` are. None in the padding.
std::optional<Index> pixel_of(const std::vector<BlockAxis>& axes, Index tap, Index block) {
  Index pixel = 0;
  Index step = 1;
  for (const BlockAxis& axis : axes | std::views::reverse) {
    const Index at =
        block % axis.blocks * axis.stride + tap % axis.taps * axis.dilation - axis.before;
    if (at < 0 || at >= axis.extent) return {};
    pixel += at * step;
    step *= axis.extent;
    tap /= axis.taps;
    block /= axis.blocks;
  }
  return pixel;
}

}  // namespace

Value import_col2im(Node& node) {
  node.fix_extents();
  const std::vector<BlockAxis> axes = block_axes(node);
  const auto all_of = [&](Index BlockAxis::* member) {
    Shape shape;
    for (const BlockAxis& axis : axes) shape.push_back(axis.*member);
    return shape;
  };
  const Shape image = all_of(&BlockAxis::extent);
  const Index taps = all_of(&BlockAxis::taps).product();
  const Index blocks = all_of(&BlockAxis::blocks).product();
  const Shape shape = node.shape(0);
  expect(shape.size() == 3 && shape[1] % taps == 0 && shape[2] == blocks,
         "the input has shape {}, expected [N, C·{}, {}]", to_string(shape), taps, blocks);
  const Index entries = Shape{taps, blocks}.product();
  node.spend(entries);
  node.spend(image.product());

  // Term t has each pixel's t-th entry, or else a zero that follows the entries.
  std::vector<Integers> terms{Integers(image.product(), entries)};
  std::vector<std::size_t> counts(image.product());
  for (Index entry = 0; entry < entries; ++entry) {
    const std::optional<Index> pixel = pixel_of(axes, entry / blocks, entry % blocks);
    if (!pixel) continue;
    if (counts[*pixel] == terms.size()) {
      node.spend(image.product());
      terms.emplace_back(image.product(), entries);
    }
    terms[counts[*pixel]++][*pixel] = entry;
  }
  const Var rows = pad(reshape(node.input(0), {-1, shape[1] / taps, entries}), {.after = 1});
  Var y;
  for (const Integers& sources : terms) {
    const Var term = gather(rows, constant(ops::reshape(known_integers(sources), image)), 2);
    y = y ? y + term : term;
  }
  return y;
}

}  // namespace gradine::io::onnx
