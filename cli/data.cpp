#include "data.h"

#include <fmt/format.h>
#include <gradine/check.h>
#include <gradine/io/idx.h>

#include <algorithm>

#include "ranks.h"

namespace gradine::cli {
namespace {

constexpr const char* kFashionMnist = "/usr/share/datasets/fashion-mnist";

std::vector<std::string> idx_classes(const std::string& data, std::int64_t count) {
  if (data != "fashion-mnist") return numbered(count);
  return {"t-shirt", "trouser", "pullover", "dress", "coat",
          "sandal",  "shirt",   "sneaker",  "bag",   "ankle-boot"};
}

/// The same examples, as if they had been scaled by `to` instead of `from`.
Dataset rescaled(Dataset data, const io::Preprocessing& from, const io::Preprocessing& to) {
  if (data.size == 0 || (from.mean == to.mean && from.deviation == to.deviation)) return data;
  data.load = [=, load = data.load](std::int64_t index, std::span<float> example) {
    const std::int64_t label = load(index, example);
    const std::size_t plane = example.size() / from.shape[0];
    for (std::size_t i = 0; i < example.size(); ++i) {
      const double value = example[i] * from.deviation[0] + from.mean[0];
      example[i] = static_cast<float>((value - to.mean[i / plane % to.mean.size()]) /
                                      to.deviation[i / plane % to.deviation.size()]);
    }
    return label;
  };
  return data;
}

std::int64_t digest_of_labels(const Dataset& data) {
  std::vector<float> example(data.shape.product());
  std::int64_t labels = 0;
  for (std::int64_t i = 0; i < data.size; ++i)
    labels = digest(fmt::to_string(data.load(i, example)), labels);
  return labels;
}

void require_fit(const Network& network, const std::string& data, const Shape& shape) {
  if (network.declares(shape)) return;
  throw FileError(fmt::format(
      "{}: takes examples of {}, but {} has {}; only a folder of pictures (--data DIR) is resized",
      network.file, to_string(network.model.input_shape()), data, to_string(shape)));
}

}  // namespace

Source source_of(const std::string& data) {
  if (data == "synthetic") return Source::synthetic;
  if (data != "fashion-mnist") return io::is_idx_folder(data) ? Source::idx : Source::pictures;
  if (std::filesystem::exists(kFashionMnist)) return Source::idx;
  throw FileError(
      fmt::format("{} is missing: install the package dataset-fashion-mnist, or pass --data DIR",
                  kFashionMnist));
}

Data synthetic_data(std::int64_t batch, const Shape& example, std::int64_t classes) {
  const auto noise = std::make_shared<std::map<std::int64_t, std::vector<float>>>();
  const auto load = [=](std::int64_t index, std::span<float> values) {
    std::vector<float>& kept = (*noise)[index];
    if (kept.empty()) {
      std::vector<double> drawn(values.size());
      check::normal().fill(drawn, example, index);
      kept.assign(drawn.begin(), drawn.end());
    }
    std::ranges::copy(kept, values.begin());
    return index % classes;
  };
  return {.train = {batch, example, classes, load}, .identity = "noise of " + to_string(example)};
}

Data idx_data(const std::string& data, const PictureFlags& flags, const Network* network) {
  if (flags.size) throw UsageError("--size is for folders of pictures, but " + data + " is IDX");
  const io::Datasets sets = io::read_idx_folder(data == "fashion-mnist" ? kFashionMnist : data);
  const Shape& shape = sets.train.shape;
  if (network != nullptr) require_fit(*network, data, shape);

  // A picture's value of 1 is a stored 255.
  const io::Preprocessing own{shape, io::Fit::crop, {sets.mean / 255}, {sets.deviation / 255}};
  io::Preprocessing wanted =
      network != nullptr && network->task ? network->task->preprocessing : own;
  wanted.shape = shape;
  wanted = with_flags(wanted, flags);
  Data result{.train = rescaled(sets.train, own, wanted),
              .held_out = rescaled(sets.test, own, wanted),
              .identity = fmt::format("{} examples with mean {} ({:012x})", sets.train.size,
                                      sets.mean, digest_of_labels(sets.train))};
  if (shape[0] == 1 || shape[0] == 3) {
    result.task = io::ImageTask{idx_classes(data, sets.train.classes), wanted};
  }
  return result;
}

Data picture_data(const TrainFlags& flags, const io::Preprocessing& preprocessing,
                  const Context& context) {
  io::ImageFolder folder =
      io::read_image_folder(flags.data, {.validation_share = flags.validation_share,
                                         .seed = static_cast<std::uint64_t>(flags.seed),
                                         .context = context});
  const std::int64_t classes = std::ssize(folder.classes);
  if (classes < 2) {
    throw FileError(
        fmt::format("{}: has only the class '{}', expected two or more subfolders of "
                    "pictures that can be read",
                    flags.data, folder.classes[0]));
  }
  std::int64_t names = 0;
  for (const auto& [file, label] : folder.train) {
    names = digest(folder.classes[label] + '/' + file.filename().string(), names);
  }
  const std::string identity = fmt::format("{} pictures ({:012x})", folder.train.size(), names);
  return {io::image_dataset(std::move(folder.train), classes, preprocessing, flags.augmentation),
          io::image_dataset(std::move(folder.validation), classes, preprocessing),
          io::ImageTask{folder.classes, preprocessing}, folder.skipped, identity};
}

}  // namespace gradine::cli
