// Col2Im, PyTorch's `fold`: each pixel is the sum of the entries that the blocks put on it.
#include <ranges>

#include "core/window_axis.h"
#include "io/onnx/importer.h"

namespace gradine::io::onnx {
namespace {

/// A block is a window's taps, and the blocks are its outputs.
std::vector<WindowAxis> block_axes(const Node& node) {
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
  std::vector<WindowAxis> axes;
  for (int i = 0; i < image.size(); ++i) {
    WindowAxis& axis = axes.emplace_back(WindowAxis{.in = image[i],
                                                    .kernel = block[i],
                                                    .stride = entry("strides", i, 1),
                                                    .dilation = entry("dilations", i, 1),
                                                    .pad_begin = entry("pads", i, 0)});
    const Index padded = axis.pad_begin + axis.in + entry("pads", image.size() + i, 0);
    const Index reach = axis.reach();
    expect(axis.kernel >= 1 && reach <= padded, "a block of {} does not fit an image of {}",
           to_string(block), to_string(image));
    axis.out = (padded - reach) / axis.stride + 1;
  }
  return axes;
}

/// In row-major order, as `tap` and `block` are. None in the padding.
std::optional<Index> pixel_of(const std::vector<WindowAxis>& axes, Index tap, Index block) {
  Index pixel = 0;
  Index step = 1;
  for (const WindowAxis& axis : axes | std::views::reverse) {
    const Index at = axis.input_at(block % axis.out, tap % axis.kernel);
    if (at < 0 || at >= axis.in) return {};
    pixel += at * step;
    step *= axis.in;
    tap /= axis.kernel;
    block /= axis.out;
  }
  return pixel;
}

}  // namespace

Value import_col2im(Node& node) {
  node.fix_extents();
  const std::vector<WindowAxis> axes = block_axes(node);
  const auto all_of = [&](Index WindowAxis::* member) {
    Shape shape;
    for (const WindowAxis& axis : axes) shape.push_back(axis.*member);
    return shape;
  };
  const Shape image = all_of(&WindowAxis::in);
  const Index taps = all_of(&WindowAxis::kernel).product();
  const Index blocks = all_of(&WindowAxis::out).product();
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
