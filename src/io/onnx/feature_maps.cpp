// Finds the values of a backbone that a detector or a segmenter can build on.
#include <gradine/io/heads.h>

#include <cmath>

#include "io/onnx/head.h"

namespace gradine::io {
namespace onnx {
namespace {

/// For each node, whether all ways from the input to the outputs lead through its first result, as
/// they do through the end of each residual block.
std::vector<bool> bottlenecks_of(const Network& network, const Links& links) {
  const auto last_use = [&](const std::string& value) {
    int last = 0;
    for (const Use& use : links.uses(value)) {
      // A node that only gives the value an output's name opens no other way.
      const proto::NodeProto& user = network.graph().node(use.node);
      if (user.op_type() != "Identity" || !links.uses(user.output(0)).empty()) last = use.node;
    }
    return network.active.contains(value) ? last : 0;
  };
  std::vector<bool> is_bottleneck;
  int reach = last_use(network.graph().input(0).name());
  for (const proto::NodeProto& node : network.graph().node()) {
    is_bottleneck.push_back(reach <= std::ssize(is_bottleneck));
    for (const std::string& value : node.output()) reach = std::max(reach, last_use(value));
  }
  return is_bottleneck;
}

/// How unlike the picture's proportions those of a grid are, beyond what rounding explains.
double distortion(Index height, Index width, const Shape& picture) {
  const double expected = static_cast<double>(height) * picture[2] / picture[1];
  return std::abs(expected - static_cast<double>(width)) /
         (1 + static_cast<double>(picture[2]) / picture[1]);
}

/// `shape` has the batch first, and `picture` is [C, H, W].
std::optional<FeatureMap> grid_of(const Shape& shape, const Shape& picture) {
  using enum FeatureMap::Form;
  if (shape.size() == 4) {
    const double first = distortion(shape[2], shape[3], picture);
    const double last = distortion(shape[1], shape[2], picture);
    if (std::min(first, last) > 1.5) return {};
    if (first <= last) return FeatureMap{{}, {}, shape[1], shape[2], shape[3], nchw};
    return FeatureMap{{}, {}, shape[3], shape[1], shape[2], nhwc};
  }
  constexpr Index kMostOtherTokens = 9;
  std::optional<FeatureMap> best;
  for (Index patch = 2; patch <= 64 && shape.size() == 3; ++patch) {
    const Index height = picture[1] / patch;
    const Index width = picture[2] / patch;
    const Index others = shape[1] - height * width;
    if (others < 0 || others > (best ? best->other_tokens - 1 : kMostOtherTokens)) continue;
    best = {{}, {}, shape[2], height, width, tokens, others};
  }
  return best;
}

/// Of several values at one resolution, the latest of the highest rank is taken.
enum class Rank : std::uint8_t { none, on_a_branch, bottleneck, end_of_block };

Rank rank_of(const Network& network, const Links& links, int index, bool is_bottleneck) {
  const proto::NodeProto& node = network.graph().node(index);
  if (is_one_of(node, {"Flatten", "Gather", "Identity", "Pad", "Reshape", "Slice", "Squeeze",
                       "Transpose", "Unsqueeze"})) {
    return Rank::none;
  }
  if (!is_bottleneck) return node.op_type() == "Relu" ? Rank::on_a_branch : Rank::none;
  const proto::NodeProto* const sum =
      node.op_type() == "Relu" ? links.made_by(node.input(0), "Add") : &node;
  const bool joins_branches = sum != nullptr && sum->op_type() == "Add" &&
                              network.active.contains(sum->input(0)) &&
                              network.active.contains(sum->input(1));
  return joins_branches ? Rank::end_of_block : Rank::bottleneck;
}

std::vector<FeatureMap> find_feature_maps(const Network& network, const ModelAccount& account) {
  const std::vector<Var> inputs = inputs_for(network, account);
  const std::vector<Var> results = translate(network, inputs, false).results;
  const Links links(network.graph());
  const std::vector<bool> is_bottleneck = bottlenecks_of(network, links);
  const Shape& picture = account.shape.value;
  struct Choice {
    FeatureMap map;
    Rank rank = Rank::none;
    /// What follows the last block at this resolution, such as a transformer's final norm.
    FeatureMap last;
  };
  std::map<Index, Choice, std::greater<>> by_cells;
  for (int i = network.weights.empty() ? 0 : network.weights[0].node; i < std::ssize(results);
       ++i) {
    const Rank rank = results[i] ? rank_of(network, links, i, is_bottleneck[i]) : Rank::none;
    if (rank == Rank::none || results[i].shape().empty() ||
        results[i].shape()[0] != inputs[0].shape()[0])
      continue;
    std::optional<FeatureMap> map = grid_of(results[i].shape(), picture);
    if (!map || map->height * map->width < 2 || map->height > picture[1] ||
        !is_floating(results[i].dtype()))
      continue;
    if (rank == Rank::on_a_branch && map->form != FeatureMap::Form::nchw) continue;
    map->value = network.graph().node(i).output(0);
    const auto later = std::ranges::upper_bound(network.weights, i, {}, &Weight::node);
    map->layer = network.sites[later == network.weights.begin() ? i : later[-1].node].name;
    Choice& choice = by_cells[map->height * map->width];
    if (rank >= choice.rank) choice = {*map, rank, *map};
    if (rank == Rank::bottleneck && map->channels >= choice.map.channels) choice.last = *map;
  }
  std::vector<FeatureMap> maps;
  maps.reserve(by_cells.size());
  for (const auto& [cells, choice] : by_cells)
    maps.push_back(maps.size() + 1 < by_cells.size() ? choice.map : choice.last);
  return maps;
}

}  // namespace
}  // namespace onnx

Var FeatureMap::as_nchw(const Var& x) const {
  if (form == Form::nchw) return x;
  const Var cells = other_tokens > 0 ? slice(x, {.axes = 1, .begin = other_tokens}) : x;
  return permute(form == Form::nhwc ? x : reshape(cells, {-1, height, width, channels}),
                 {0, 3, 1, 2});
}

std::vector<FeatureMap> feature_maps(const OnnxModel& model, const ModelAccount& account) {
  const onnx::Network& network = onnx::Access::network_of(model);
  return onnx::within(network.source, [&] {
    account.preprocessing();
    return onnx::find_feature_maps(network, account);
  });
}

}  // namespace gradine::io
