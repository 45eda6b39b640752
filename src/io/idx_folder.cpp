// A folder of IDX files as data sets.
#include <gradine/io/idx.h>
#include <gradine/ops/layout.h>

#include <algorithm>
#include <cmath>

#include "io/folder.h"

namespace gradine::io {
namespace {

/// More than this, and the file is hardly one of labels.
constexpr std::int64_t kMostClasses = 100'000;
/// Pixels lie within this of 0, and a deviation below its inverse counts as none. So scaled pixels
/// are finite in f32.
constexpr float kWidest = 1e18F;

using Words = std::initializer_list<std::string_view>;

bool holds(const Path& file, Words words) {
  return std::ranges::any_of(words, [&](std::string_view word) {
    return lower_name(file).find(word) != std::string::npos;
  });
}

/// The one file whose name holds `kind` and one of `parts`, or nothing. Names with "idx" or "ubyte"
/// go before others, and an unpacked file before its gzipped twin.
Path find(const std::vector<Path>& files, std::string_view kind, Words parts) {
  std::vector<Path> found;
  for (const Path& file : files) {
    const bool twin = !found.empty() && lower_name(file) == lower_name(found.back()) + ".gz";
    if (!twin && holds(file, {kind}) && holds(file, parts)) found.push_back(file);
  }
  const auto is_other = [&](const Path& file) { return !holds(file, {"idx", "ubyte"}); };
  if (!std::ranges::all_of(found, is_other)) std::erase_if(found, is_other);
  if (found.size() > 1) {
    fail(found[0].parent_path(), "both {} and {} could be the {} {}; keep one",
         found[0].filename().string(), found[1].filename().string(), *parts.begin(), kind);
  }
  return found.empty() ? Path() : found.front();
}

/// Images [N, H, W, C] of u8 or f32, and their labels.
struct Split {
  Path images_file;
  Tensor images;
  std::vector<std::int64_t> labels;

  Shape example_shape() const { return {images.shape()[3], images.shape()[1], images.shape()[2]}; }

  /// Calls `visit(pixels)` with a pointer of the images' type.
  template <class Visit>
  void with_pixels(const Visit& visit) const {
    images.dtype() == DType::u8 ? visit(images.data<std::uint8_t>()) : visit(images.data<float>());
  }
};

Tensor read_images(const Path& file) {
  const auto images = std::make_shared<Tensor>(read_idx(file));
  Shape shape = images->shape();
  if (shape.size() == 3) shape.push_back(1);
  if (shape.size() != 4 || images->count() == 0) {
    fail(file, "has shape {}, expected images as [N, H, W] or [N, H, W, C]",
         to_string(images->shape()));
  }
  Tensor stored = Tensor::wrap(images->data(), Spec(shape, images->dtype()), images);
  if (stored.dtype() == DType::u8) return stored;

  Tensor floats = ops::reorder(stored, make({}, DType::f32), {.threads = 1});
  const std::span values(floats.data<float>(), floats.count());
  const auto bad = std::ranges::find_if_not(values, [](float x) { return std::abs(x) <= kWidest; });
  if (bad == values.end()) return floats;
  fail(file, "image {} holds {}, expected values within {:g} of 0",
       (bad - values.begin()) / (floats.count() / shape[0]), *bad, kWidest);
}

std::vector<std::int64_t> read_labels(const Path& file) {
  const Tensor stored = read_idx(file);
  if (stored.rank() == 0 || stored.count() != stored.shape()[0]) {
    fail(file, "has shape {}, expected one label for each image", to_string(stored.shape()));
  }
  require_memory(file, stored.count() * (sizeof(double) + sizeof(std::int64_t)));
  std::vector<std::int64_t> labels;
  for (const double label : stored.values()) {
    if (label < 0 || label >= kMostClasses || label != std::floor(label)) {
      fail(file, "label {} is {}, expected a whole number from 0 to {}", labels.size(), label,
           kMostClasses - 1);
    }
    labels.push_back(static_cast<std::int64_t>(label));
  }
  return labels;
}

/// Null if neither file is there and the split is not `required`.
std::shared_ptr<Split> read_split(const Path& folder, Words parts, bool required) {
  const std::vector<Path> files = list_folder(folder).files;
  const Path images = find(files, "images", parts);
  const Path labels = find(files, "labels", parts);
  if (images.empty() && labels.empty() && !required) return nullptr;
  if (images.empty() || labels.empty()) {
    fail(folder, "has no {0} {1}; expected a file such as {0}-{1}-{2}-ubyte.gz", *parts.begin(),
         images.empty() ? "images" : "labels", images.empty() ? "idx3" : "idx1");
  }
  auto split =
      std::make_shared<Split>(Split{images, working_on(images, [&] { return read_images(images); }),
                                    working_on(labels, [&] { return read_labels(labels); })});
  if (std::ssize(split->labels) != split->images.shape()[0]) {
    fail(labels, "holds {} labels, but {} holds {} images", split->labels.size(),
         images.filename().string(), split->images.shape()[0]);
  }
  return split;
}

struct Scaling {
  float mean;
  float factor;
};

Scaling scaling_of(const Split& split) {
  const auto count = static_cast<double>(split.images.count());
  double mean = 0;
  double squares = 0;
  split.with_pixels([&](const auto* pixels) {
    const std::span values(pixels, split.images.count());
    for (const double value : values) mean += value;
    mean /= count;
    for (const double value : values) squares += (value - mean) * (value - mean);
  });
  const double deviation = std::sqrt(squares / count);
  return {static_cast<float>(mean),
          deviation * kWidest > 1 ? static_cast<float>(1 / deviation) : 1};
}

Dataset as_dataset(const std::shared_ptr<const Split>& split, Scaling scaling,
                   std::int64_t classes) {
  const auto load = [split, scaling](std::int64_t index, std::span<float> example) {
    const std::int64_t size = split->images.strides()[0];
    require_example(index, std::ssize(split->labels), example, split->example_shape());
    const std::int64_t channels = split->images.shape()[3];
    split->with_pixels([&](const auto* pixels) {
      auto next = example.begin();
      for (std::int64_t channel = 0; channel < channels; ++channel) {
        for (std::int64_t at = index * size + channel; at < (index + 1) * size; at += channels) {
          *next++ = (static_cast<float>(pixels[at]) - scaling.mean) * scaling.factor;
        }
      }
    });
    return split->labels[index];
  };
  return {std::ssize(split->labels), split->example_shape(), classes, load};
}

}  // namespace

Datasets read_idx_folder(const Path& folder) {
  const auto train = read_split(folder, {"train"}, true);
  const auto test = read_split(folder, {"t10k", "test"}, false);
  const Scaling scaling = scaling_of(*train);
  const std::int64_t classes = std::ranges::max(train->labels) + 1;
  const double deviation = 1.0 / scaling.factor;
  if (!test) return {as_dataset(train, scaling, classes), {}, scaling.mean, deviation};

  const std::string train_name = train->images_file.filename().string();
  if (test->example_shape() != train->example_shape()) {
    fail(test->images_file, "holds images of {}, but those of {} are {}",
         to_string(test->example_shape()), train_name, to_string(train->example_shape()));
  }
  const std::int64_t all_classes = std::max(classes, std::ranges::max(test->labels) + 1);
  return {as_dataset(train, scaling, all_classes), as_dataset(test, scaling, all_classes),
          scaling.mean, deviation};
}

bool is_idx_folder(const Path& folder) {
  const Listing listing = list_folder(folder);
  return std::ranges::any_of(listing.files, [&](const Path& file) {
    if (holds(file, {"idx", "ubyte"}))
      return holds(file, {"images", "labels"}) && holds(file, {"train", "t10k", "test"});
    // Beside subfolders, a name such as train_labels.csv is no sign of IDX.
    return listing.folders.empty() && holds(file, {"train"}) && holds(file, {"images"});
  });
}

}  // namespace gradine::io
