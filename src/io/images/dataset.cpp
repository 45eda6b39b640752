// From files to examples: which part of a picture an example shows.
#include <cmath>
#include <random>

#include "io/folder.h"
#include "io/images/picture.h"

namespace gradine::io {
namespace {

/// The choices that augmentation makes for one example. The defaults are the example as it is.
struct Variation {
  /// The share of the usual width and height.
  double zoom = 1;
  /// The window's position: 0 is at the left or the top, and 1 at the right or the bottom.
  double x = 0.5;
  double y = 0.5;
  bool flip = false;
  bool flip_vertical = false;
  Tint tint{};
};

Variation draw_variation(const Augmentation& augmentation, std::uint64_t seed) {
  // The standard fixes an engine's bits, but not what a distribution makes of them.
  std::mt19937_64 bits(seed);
  const auto uniform = [&] { return static_cast<double>(bits() >> 11) * 0x1p-53; };
  Variation variation{.flip = uniform() < augmentation.flip};
  if (augmentation.crop < augmentation.zoom_out) {
    variation.zoom = std::sqrt(std::lerp(augmentation.crop, augmentation.zoom_out, uniform()));
    variation.x = uniform();
    variation.y = uniform();
  }
  variation.flip_vertical = uniform() < augmentation.flip_vertical;
  const auto factor = [&] {
    return static_cast<float>(1 + augmentation.colour * (2 * uniform() - 1));
  };
  variation.tint = {factor(), factor(), factor()};
  return variation;
}

void check(const Augmentation& augmentation) {
  const auto& [flip, crop, flip_vertical, zoom_out, colour] = augmentation;
  const auto is_share = [](double value) { return value >= 0 && value <= 1; };
  if (!is_share(flip) || !is_share(crop) || crop == 0) {
    throw InvalidArgument(
        fmt::format("flip is {} and crop is {}, expected 0 to 1, and crop not 0", flip, crop));
  }
  if (is_share(flip_vertical) && is_share(colour) && zoom_out >= 1 && zoom_out <= 16) return;
  throw InvalidArgument(
      fmt::format("flip_vertical is {}, colour {} and zoom_out {}, expected 0 to 1, and for "
                  "zoom_out 1 to 16",
                  flip_vertical, colour, zoom_out));
}

Window window_in(const Picture& picture, const Preprocessing& preprocessing,
                 const Variation& variation) {
  double across = variation.zoom;
  double down = variation.zoom;
  if (preprocessing.fit == Fit::crop) {
    const double stored = picture.exact_width / picture.exact_height;
    const double upright = picture.orientation.transpose ? 1 / stored : stored;
    const double too_wide = upright * preprocessing.shape[1] / preprocessing.shape[2];
    across /= std::max(too_wide, 1.0);
    down *= std::min(too_wide, 1.0);
  }
  const double left = (1 - across) * variation.x;
  const double top = (1 - down) * variation.y;
  Window window{{left, left + across}, {top, top + down}};
  if (variation.flip) std::swap(window.x.begin, window.x.end);
  if (variation.flip_vertical) std::swap(window.y.begin, window.y.end);
  return window;
}

}  // namespace

View load_picture(const Path& file, const Preprocessing& given, const Augmentation& augmentation,
                  std::optional<std::uint64_t> seed, std::span<float> example) {
  const Preprocessing preprocessing = completed(given);
  check(augmentation);
  require_example(0, 1, example, preprocessing.shape);
  const Variation variation = seed ? draw_variation(augmentation, *seed) : Variation();
  // A JPEG is decoded at twice the size needed or more, so that it is filtered as a PNG would be.
  const double longer = std::max(preprocessing.shape[1], preprocessing.shape[2]);
  return working_on(file, [&] {
    const Picture picture(file, std::llround(std::min(2 * longer / variation.zoom, 1e9)));
    const Window window = window_in(picture, preprocessing, variation);
    resample(picture, window, variation.tint, preprocessing, example);
    const auto [width, height] = picture.frame().upright();
    return View{window, width, height};
  });
}

Tensor read_image(const Path& file, const Preprocessing& preprocessing) {
  Tensor example = Tensor::empty(Spec(completed(preprocessing).shape));
  load_picture(file, preprocessing, {}, {},
               {example.mutable_data<float>(), static_cast<std::size_t>(example.count())});
  return example;
}

Dataset image_dataset(std::vector<LabelledImage> images, std::int64_t classes,
                      const Preprocessing& given, const Augmentation& augmentation) {
  const Preprocessing preprocessing = completed(given);
  check(augmentation);
  const auto list = std::make_shared<const std::vector<LabelledImage>>(std::move(images));
  const auto load = [=](std::int64_t index, std::optional<std::uint64_t> seed,
                        std::span<float> example) {
    require_example(index, std::ssize(*list), example, preprocessing.shape);
    load_picture((*list)[index].file, preprocessing, augmentation, seed, example);
    return (*list)[index].label;
  };
  return {.size = std::ssize(*list),
          .shape = preprocessing.shape,
          .classes = classes,
          .load = [=](std::int64_t index,
                      std::span<float> example) { return load(index, {}, example); },
          .load_varied = load,
          .load_ahead = true};
}

}  // namespace gradine::io
