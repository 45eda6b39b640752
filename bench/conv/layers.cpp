#include "layers.h"

#include <regex>
#include <sstream>

namespace gradine::bench {
namespace {

/// These show whether the speed on the listed layers carries over to others.
std::vector<Layer> unlisted_layers() {
  return {{"vgg", "vgg-first", {4, 3, 224, 224}, 64, 3},
          {"vgg", "vgg-2", {2, 64, 224, 224}, 64, 3},
          {"vgg", "vgg-9", {4, 512, 28, 28}, 512, 3},
          {"unet", "unet-up", {1, 128, 196, 196}, 64, 3},
          {"unet", "unet-bottom", {1, 1024, 28, 28}, 1024, 3},
          {"unet", "unet-head", {2, 64, 256, 256}, 2, 1},
          {"yolo", "yolo-down", {4, 32, 320, 320}, 64, 3, 2},
          {"yolo", "yolo-neck", {8, 128, 40, 40}, 128, 3},
          {"yolo", "yolo-head", {8, 256, 40, 40}, 255, 1},
          {"odd", "odd-3x3", {16, 37, 45, 45}, 53, 3},
          {"odd", "odd-1x1", {16, 116, 28, 28}, 58, 1},
          {"odd", "odd-depthwise", {16, 58, 56, 56}, 58, 3, 1, 58},
          {"single", "single-3x3", {1, 64, 56, 56}, 64, 3},
          {"single", "single-deep", {1, 512, 7, 7}, 512, 3},
          {"single", "single-1x1", {1, 1024, 14, 14}, 256, 1},
          {"single", "single-depthwise", {1, 144, 56, 56}, 144, 3, 1, 144},
          {"3d", "3d-unet", {1, 32, 32, 48, 48}, 32, 3},
          {"3d", "3d-down", {2, 64, 16, 28, 28}, 128, 3, 2}};
}

Layer parse(const std::string& word) {
  const std::string number = "([1-9][0-9]{0,8})";
  const std::regex grammar(
      fmt::format("((?:{0}x){{2,4}}{0}),o{0},k{0}(?:,s{0})?(?:,g{0})?", number));
  std::smatch parts;
  if (!std::regex_match(word, parts, grammar)) {
    throw std::invalid_argument(fmt::format(
        "'{}' is no name, no class and no layer such as 16x64x56x56,o128,k3,s2,g4", word));
  }
  Shape x;
  std::istringstream extents(parts[1]);
  for (std::string extent; std::getline(extents, extent, 'x');) x.push_back(std::stoll(extent));
  const auto option = [&](int part) { return parts[part].matched ? std::stoll(parts[part]) : 1; };
  return {"", word, x, option(4), option(5), option(6), option(7)};
}

}  // namespace

std::vector<Layer> find_layers(const std::string& word) {
  if (word == "listed") return cli::bench_layers();
  if (word == "unlisted") return unlisted_layers();
  std::vector<Layer> found;
  for (const std::vector<Layer>& list : {cli::bench_layers(), unlisted_layers()}) {
    for (const Layer& layer : list) {
      if (layer.name == word || layer.kind == word) found.push_back(layer);
    }
  }
  return found.empty() ? std::vector{parse(word)} : found;
}

std::string class_of(const Layer& layer) {
  if (layer.groups > 1) return "grouped";
  return layer.kernel == 3 && layer.stride == 1 ? "3x3" : "dense";
}

std::string spell(const Layer& layer) {
  return fmt::format("{},o{},k{},s{},g{}", fmt::join(layer.x, "x"), layer.out_channels,
                     layer.kernel, layer.stride, layer.groups);
}

}  // namespace gradine::bench
