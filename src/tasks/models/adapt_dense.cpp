// Makes a detector or a segmenter: by a head on a backbone, or by new classes in one that is one.
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>

#include "tasks/models/adaptation.h"
#include "tasks/models/heads.h"

namespace gradine::tasks {
namespace {

double quantile(std::vector<double> values, double share) {
  const auto place =
      values.begin() + static_cast<std::ptrdiff_t>(share * static_cast<double>(values.size()));
  std::ranges::nth_element(values, place);
  return *place;
}

/// The side of a square as large as the object at this quantile, as a share of its picture's.
double object_side(const Data& data, double share) {
  std::vector<double> sides;
  for (const io::LabelledPicture& picture : data.set.train) {
    for (const io::Object& object : picture.objects) {
      if (!object.is_crowd)
        sides.push_back(std::sqrt(object.box.area() / (picture.width * picture.height)));
    }
  }
  return sides.empty() ? 1 : quantile(sides, share);
}

/// Small objects, one in ten, need this many pixels a side for a grid with a stride of 8.
constexpr double kSmallObjects = 0.1;
constexpr double kLeastSide = 16;

/// The network keeps its own size if it cannot take this one, unless the user has chosen it.
void try_size(Network& network, const Shape& size, bool is_chosen) {
  io::Fact<Shape>& shape = network.account.shape;
  const io::Fact<Shape> old = std::exchange(
      shape,
      {{shape.value[0], size[0], size[1]}, is_chosen ? io::Origin::caller : io::Origin::assumed});
  try {
    network.trial_outputs();
  } catch (const InvalidArgument&) {
    if (is_chosen) throw;
    shape = old;
  }
}

/// For each of the data's classes, its row in the network's present last layer, or -1.
std::vector<std::int64_t> known_rows(const Network& network, const Data& data) {
  const bool has_names = network.purpose.task == task_for(data.set.kind) &&
                         network.account.classes.origin != io::Origin::assumed;
  return has_names ? data.classes_in(network.account)
                   : std::vector<std::int64_t>(data.set.classes.size(), -1);
}

/// Gives a new head what an earlier one of ours has learnt, wherever the two agree.
void inherit(const nn::Layer& head, const std::vector<nn::NamedVar>& earlier,
             const std::vector<std::int64_t>& rows) {
  for (const auto& [name, var] : head.state()) {
    const auto old = std::ranges::find(earlier, name, &nn::NamedVar::name);
    if (old == earlier.end()) continue;
    const std::span<const float> from = old->var.read<float>();
    if (!name.starts_with(DenseHead::kClassLayer)) {
      if (old->var.shape() == var.shape()) std::ranges::copy(from, var.write<float>().begin());
      continue;
    }
    const std::int64_t width = var.spec().count() / var.shape()[0];
    if (std::ssize(from) != old->var.shape()[0] * width) continue;
    const std::span<float> to = var.write<float>();
    for (std::size_t i = 0; i < rows.size(); ++i) {
      if (rows[i] >= 0) std::copy_n(&from[rows[i] * width], width, &to[i * width]);
    }
  }
}

std::vector<io::FeatureMap> required_maps(const Network& network) {
  std::vector<io::FeatureMap> maps = io::feature_maps(network.model, network.account);
  if (maps.empty())
    throw Unsupported("has no feature map on which a head for boxes or masks could stand");
  return maps;
}

std::vector<std::string> values_of(const std::vector<io::FeatureMap>& maps) {
  const auto values = maps | std::views::transform(&io::FeatureMap::value);
  return {values.begin(), values.end()};
}

Adaptation add_head(Network& network, const Data& data, const std::optional<Shape>& size,
                    std::uint64_t seed) {
  const Task task = task_for(data.set.kind);
  const std::vector<std::int64_t> rows = known_rows(network, data);
  const bool has_own_head = !network.purpose.features.empty();
  const bool is_retrained = network.purpose.task == task;
  const std::int64_t before = std::ssize(network.account.classes.value);
  const std::vector<nn::NamedVar> earlier =
      is_retrained ? network.model.state() : std::vector<nn::NamedVar>();

  // Without its old head, a network may take other sizes.
  std::vector<io::FeatureMap> maps;
  if (!has_own_head) network.purpose.features = values_of(maps = required_maps(network));
  strip_head(network);
  if (size || !has_own_head)
    try_size(network, size ? *size : size_for(data, stride_of(maps.back(), network.account)),
             size.has_value());
  Adaptation adaptation{.makeup = makeup_of(network), .backbone = state_but(network, {})};

  const Shape& picture = network.account.shape.value;
  const double side = std::sqrt(picture[1] * picture[2]);
  const bool is_fine =
      task == Task::segment || side * object_side(data, kSmallObjects) < 0.75 * kLeastSide;
  const HeadPlan plan{required_maps(network), picture, std::ssize(rows), is_fine ? 4 : 8, seed};
  const std::unique_ptr<DenseHead> head = task == Task::detect
                                              ? make_box_head(plan, side * object_side(data, 0.5))
                                              : make_mask_head(plan);
  inherit(*head, earlier, rows);
  network.purpose = {.task = task, .features = values_of(head->maps())};
  if (task == Task::detect) network.purpose.grid = head->grid();
  std::vector<std::string> outputs{"logits"};
  if (task == Task::detect) outputs.emplace_back("boxes");
  io::replace_outputs(network.model, network.account, network.purpose.features, *head, outputs,
                      seed);

  adaptation.head = state_but(network, adaptation.backbone);
  adaptation.backbone = state_but(network, adaptation.head);
  const auto layers = head->maps() | std::views::transform(&io::FeatureMap::layer);
  adaptation.change =
      is_retrained ? describe_rows("its head", before, rows)
                   : fmt::format("gets a head for {} with {} classes and a grid of {}, on {}",
                                 task == Task::detect ? "boxes" : "masks", rows.size(),
                                 fmt::join(head->grid(), "x"), fmt::join(layers, ", "));
  return adaptation;
}

/// The state up to the last convolution, after which DETR's transformer begins.
std::set<std::string> convolutional_part(const Network& network) {
  std::set<std::string> names;
  std::vector<std::string> pending;
  for (const io::OnnxLayer& layer : network.model.layers()) {
    for (const nn::NamedVar& parameter : layer.parameters) pending.push_back(parameter.name);
    if (layer.op == "MatMul" && !names.empty()) break;
    if (layer.op == "Conv") names.insert(pending.begin(), pending.end());
  }
  return names;
}

Adaptation replace_classes(Network& network, const Data& data, const std::optional<Shape>& size,
                           std::uint64_t seed) {
  const std::optional<io::LastLayer> last = io::last_layer(network.model);
  if (!last) throw Unsupported("has no last layer with a row for each class");
  io::ModelAccount& account = network.account;
  if (size || account.shape.origin == io::Origin::assumed) {
    constexpr std::int64_t kUsualStride = 32;
    try_size(network, size ? *size : size_for(data, kUsualStride), size.has_value());
  }
  const std::int64_t before = std::ssize(account.classes.value);
  const std::vector<std::int64_t> known = known_rows(network, data);
  std::vector<std::int64_t> rows = known;
  // One logit is the second class's.
  if (last->rows < before)
    std::ranges::transform(rows, rows.begin(), [](std::int64_t row) { return row == 1 ? 0 : -1; });
  if (network.purpose.has_no_object) rows.push_back(last->rows - 1);
  io::replace_rows(network.model, account, rows, seed);
  network.model.set_input_shape(example_of(account.input(1)));

  Adaptation adaptation{.change = describe_rows("its last layer", before, known),
                        .makeup = makeup_of(network),
                        .head = {last->weights.begin(), last->weights.end()}};
  adaptation.backbone = network.purpose.task == Task::detect ? convolutional_part(network)
                                                             : state_but(network, adaptation.head);
  return adaptation;
}

}  // namespace

std::int64_t stride_of(const io::FeatureMap& map, const io::ModelAccount& account) {
  return std::llround(static_cast<double>(account.shape.value[1]) / map.height);
}

Shape size_for(const Data& data, std::int64_t stride) {
  // The sides of squares with the same area.
  constexpr double kUsualSide = 320;
  constexpr double kLargestSide = 640;
  std::vector<double> sides;
  std::vector<double> aspects;
  for (const io::LabelledPicture& one : data.set.train) {
    sides.push_back(std::sqrt(one.width * one.height));
    aspects.push_back(std::sqrt(static_cast<double>(one.width) / one.height));
  }
  const double wanted =
      std::clamp(kLeastSide / object_side(data, kSmallObjects), kUsualSide, kLargestSide);
  const double side = std::min(wanted, quantile(sides, 0.5));
  const double aspect = quantile(aspects, 0.5);
  const auto rounded = [&](double pixels) {
    return stride * std::max<std::int64_t>(std::llround(pixels / stride), 2);
  };
  return {rounded(side / aspect), rounded(side * aspect)};
}

Adaptation adapt_dense(Network& network, const Data& data, const std::optional<Shape>& size,
                       std::uint64_t seed) {
  take_whole_pictures(network.account);
  const bool keeps_body =
      network.purpose.task == task_for(data.set.kind) && network.purpose.features.empty();
  Adaptation adaptation = (keeps_body ? replace_classes : add_head)(network, data, size, seed);
  adaptation.numbers.resize(data.set.classes.size());
  std::iota(adaptation.numbers.begin(), adaptation.numbers.end(), 0);
  network.account.classes = {data.set.classes, io::Origin::caller};
  network.account.output = example_of(network.trial_outputs()[0].shape());
  return adaptation;
}

}  // namespace gradine::tasks
