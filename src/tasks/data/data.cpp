#include "tasks/data/data.h"

#include <fmt/format.h>
#include <gradine/check.h>
#include <gradine/io/files.h>

#include <algorithm>

#include "tasks/digest.h"

namespace gradine::tasks {
namespace {

constexpr const char* kFashionMnist = "/usr/share/datasets/fashion-mnist";

std::vector<std::string> idx_classes(const std::string& folder, std::int64_t count) {
  if (!io::same_file(folder, kFashionMnist)) return numbered(count);
  return {"t-shirt", "trouser", "pullover", "dress", "coat",
          "sandal",  "shirt",   "sneaker",  "bag",   "ankle-boot"};
}

/// A picture's value of 1 is a stored 255.
io::Scaling own_scaling(const io::Datasets& sets) {
  return {{sets.mean / 255}, {sets.deviation / 255}};
}

/// The same examples, as if they had been scaled by `to` instead of `from`.
Dataset rescaled(Dataset data, const io::Scaling& from, const io::Scaling& to) {
  if (data.size == 0 || (from.mean == to.mean && from.deviation == to.deviation)) return data;
  const std::int64_t channels = data.shape[0];
  data.load = [=, load = data.load](std::int64_t index, std::span<float> example) {
    const std::int64_t label = load(index, example);
    const std::size_t plane = example.size() / channels;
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

/// Equal for pictures with the same boxes, or as many pixels of each class.
std::int64_t digest_of_labels(const io::LabelledPicture& picture, std::int64_t all) {
  for (const auto& [box, label, is_crowd] : picture.objects) {
    all = digest(fmt::format("{} {} {} {} {}", label, box.x1, box.y1, box.x2, box.y2), all);
  }
  for (const std::int64_t pixels : picture.pixels) all = digest(fmt::to_string(pixels), all);
  return all;
}

std::string identity_of(const io::LabelledSet& set) {
  std::int64_t all = 0;
  for (const io::LabelledPicture& picture : set.train) {
    for (const std::int64_t label : picture.labels) all = digest(set.classes[label], all);
    all = digest_of_labels(picture, digest(fmt::to_string(picture.fingerprint), all));
  }
  return fmt::format("{} pictures ({:012x})", set.train.size(), all);
}

}  // namespace

Source source_of(const std::string& data) {
  if (data == "synthetic") return Source::synthetic;
  if (std::error_code ignored; std::filesystem::is_regular_file(data, ignored))
    return Source::pictures;
  if (data != "fashion-mnist") return io::is_idx_folder(data) ? Source::idx : Source::pictures;
  if (std::filesystem::exists(kFashionMnist)) return Source::idx;
  throw FileError(
      fmt::format("{} is missing: install the package dataset-fashion-mnist, or pass --data DIR",
                  kFashionMnist));
}

Sketch Data::to_train_on() const {
  if (source != Source::idx) return Sketch(set.train);
  Sketch whole;
  whole.add(digest(identity));
  return whole;
}

std::vector<std::int64_t> Data::classes_in(const io::ModelAccount& account) const {
  // The labels of IDX files are numbers, whatever names they have.
  const std::vector<std::string>& known = account.classes.value;
  const bool by_number = source == Source::idx && known == numbered(std::ssize(known));
  return io::match_classes(account, by_number ? numbered(std::ssize(set.classes)) : set.classes);
}

std::vector<std::int64_t> Data::counts(Split split) const {
  std::vector<std::int64_t> all(set.classes.size());
  for (const io::LabelledPicture& picture : pictures(split)) {
    for (const io::Object& object : picture.objects) all[object.label] += object.is_crowd ? 0 : 1;
    for (std::size_t i = 0; i < picture.labels.size() && set.kind != io::LabelKind::boxes; ++i) {
      all[picture.labels[i]] += picture.pixels.empty() ? 1 : picture.pixels[i];
    }
  }
  return all;
}

void Data::renumber(const std::vector<std::int64_t>& numbers, std::vector<std::string> classes) {
  for (auto* const pictures : {&set.train, &set.validation}) {
    for (io::LabelledPicture& picture : *pictures) {
      for (std::int64_t& label : picture.labels) label = numbers[label];
      for (io::Object& object : picture.objects) object.label = numbers[object.label];
    }
  }
  // A class that the model lacks has -1, which in a mask is unlabelled.
  for (auto& [key, label] : set.coding.classes) label = static_cast<std::uint8_t>(numbers[label]);
  for (Dataset* const examples : {&idx.train, &idx.test}) {
    examples->load = [numbers, load = examples->load](std::int64_t index,
                                                      std::span<float> example) {
      return numbers.at(load(index, example));
    };
  }
  set.classes = std::move(classes);
}

std::vector<std::string> numbered(std::int64_t count) {
  std::vector<std::string> names(count);
  for (std::int64_t i = 0; i < count; ++i) names[i] = std::to_string(i);
  return names;
}

Data read_idx_data(const std::string& name, const io::InputOptions& input) {
  if (input.size) throw UsageError("--size is for folders of pictures, but " + name + " is IDX");
  const std::string folder = name == "fashion-mnist" ? kFashionMnist : name;
  Data data{.name = name, .source = Source::idx, .idx = io::read_idx_folder(folder)};
  const Dataset& train = data.idx.train;
  data.set.classes = idx_classes(folder, train.classes);
  data.identity = fmt::format("{} examples with mean {} ({:012x})", train.size, data.idx.mean,
                              digest_of_labels(train));
  return data;
}

Data read_picture_data(const std::string& name, const io::LabelFiles& labels,
                       io::FolderOptions options, const Listener& listener, bool reports) {
  options.on_picture = [&] { stop_if_interrupted(listener); };
  Data data{.name = name, .source = Source::pictures, .set = labels.survey(options)};
  data.identity = identity_of(data.set);
  if (!reports) return data;
  for (const io::SkippedImage& image : data.set.skipped) say(listener, "skipped {}", image.message);
  std::ranges::for_each(data.set.notes, listener.message);
  return data;
}

std::int64_t settle_split(Data& data, const Sketch& trained, const Sketch& held_out) {
  io::LabelledSet& set = data.set;
  const auto move_where = [](auto& from, auto* to, const auto& moves) {
    const auto moved =
        std::ranges::stable_partition(from, std::not_fn(moves), &io::LabelledPicture::fingerprint);
    const std::int64_t count = std::ssize(moved);
    if (to != nullptr) to->insert(to->end(), moved.begin(), moved.end());
    from.erase(moved.begin(), moved.end());
    return count;
  };
  const bool may_move = set.validation_split.empty();
  const std::int64_t left = move_where(set.validation, may_move ? &set.train : nullptr,
                                       [&](std::uint64_t one) { return trained.contains(one); });
  move_where(set.train, &set.validation, [&](std::uint64_t one) {
    return may_move && held_out.contains(one) && !trained.contains(one);
  });
  for (auto* const images : {&set.train, &set.validation}) {
    // The order of boxes and masks must not depend on how a format numbers the classes.
    std::ranges::sort(*images, {}, [&](auto& image) {
      return std::pair<std::int64_t, const std::filesystem::path&>(
          set.train_folder.empty() ? 0 : image.labels[0], image.file);
    });
  }
  data.identity = identity_of(set);
  return left;
}

void scale_by_own_statistics(const Data& data, io::ModelAccount& account) {
  io::Scaling& scaling = account.scaling.value;
  if (account.scaling.origin == io::Origin::graph) {
    const io::Preprocessing whole = account.preprocessing();
    scaling = {whole.mean, whole.deviation};
  }
  if (scaling.mean.empty()) scaling.mean = own_scaling(data.idx).mean;
  if (scaling.deviation.empty()) scaling.deviation = own_scaling(data.idx).deviation;
}

Dataset idx_dataset(const Data& data, Split split, const io::ModelAccount& account) {
  return rescaled(split == Split::train ? data.idx.train : data.idx.test, own_scaling(data.idx),
                  account.scaling.value);
}

Dataset synthetic_dataset(std::int64_t batch, const Shape& example, std::int64_t classes) {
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
  return {batch, example, classes, load};
}

}  // namespace gradine::tasks
