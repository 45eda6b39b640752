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
};

Variation draw_variation(const Augmentation& augmentation, std::uint64_t seed) {
  // The standard fixes an engine's bits, but not what a distribution makes of them.
  std::mt19937_64 bits(seed);
  const auto uniform = [&] { return static_cast<double>(bits() >> 11) * 0x1p-53; };
  const bool flip = uniform() < augmentation.flip;
  if (augmentation.crop == 1) return {.flip = flip};
  return {std::sqrt(std::lerp(augmentation.crop, 1.0, uniform())), uniform(), uniform(), flip};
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
  return window;
}

void load_picture(const Path& file, const Preprocessing& preprocessing, const Variation& variation,
                  std::span<float> example) {
  // A JPEG is decoded at twice the size needed or more, so that it is filtered as a PNG would be.
  const double longer = std::max(preprocessing.shape[1], preprocessing.shape[2]);
  working_on(file, [&] {
    const Picture picture(file, std::llround(std::min(2 * longer / variation.zoom, 1e9)));
    resample(picture, window_in(picture, preprocessing, variation), preprocessing, example);
  });
}

}  // namespace

Tensor read_image(const Path& file, const Preprocessing& given) {
  const Preprocessing preprocessing = completed(given);
  Tensor example = Tensor::empty(Spec(preprocessing.shape));
  load_picture(file, preprocessing, {},
               {example.mutable_data<float>(), static_cast<std::size_t>(example.count())});
  return example;
}

Dataset image_dataset(std::vector<LabelledImage> images, std::int64_t classes,
                      const Preprocessing& given, const Augmentation& augmentation) {
  const Preprocessing preprocessing = completed(given);
  const auto is_share = [](double value) { return value >= 0 && value <= 1; };
  if (!is_share(augmentation.flip) || !is_share(augmentation.crop) || augmentation.crop == 0) {
    throw InvalidArgument(fmt::format("flip is {} and crop is {}, expected 0 to 1, and crop not 0",
                                      augmentation.flip, augmentation.crop));
  }
  const auto list = std::make_shared<const std::vector<LabelledImage>>(std::move(images));
  const auto load = [=](std::int64_t index, const Variation& variation, std::span<float> example) {
    require_example(index, std::ssize(*list), example, preprocessing.shape);
    load_picture((*list)[index].file, preprocessing, variation, example);
    return (*list)[index].label;
  };
  return {.size = std::ssize(*list),
          .shape = preprocessing.shape,
          .classes = classes,
          .load = [=](std::int64_t index,
                      std::span<float> example) { return load(index, {}, example); },
          .load_varied =
              [=](std::int64_t index, std::uint64_t seed, std::span<float> example) {
                return load(index, draw_variation(augmentation, seed), example);
              },
          .load_ahead = true};
}

}  // namespace gradine::io
