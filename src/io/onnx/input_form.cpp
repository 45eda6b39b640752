#include "io/onnx/input_form.h"

#include <cmath>

#include "io/onnx/links.h"

namespace gradine::io::onnx {
namespace {

bool is_arithmetic(const proto::NodeProto& node) {
  return is_one_of(node, {"Add", "Div", "Mul", "Sub", "Sum"});
}

/// The first node that has channels, and the axis of the input that it takes for them.
struct ChannelUse {
  const proto::NodeProto* node = nullptr;
  Index axis = -1;
};

ChannelUse first_channel_use(const Network& network) {
  const std::optional<Shape> declared = declared_shape(network.graph().input(0));
  const Index rank = declared ? declared->size() : 0;
  // For each value whose axes are still the input's: which of these each axis is.
  std::unordered_map<std::string, Integers> axes{{network.graph().input(0).name(), counting(rank)}};
  for (const proto::NodeProto& node : network.graph().node()) {
    const auto source =
        std::ranges::find_if(node.input(), [&](auto& n) { return axes.contains(n); });
    if (source == node.input().end() || rank < 3) continue;
    const Integers from = axes[*source];
    if (is_one_of(node, {"AveragePool", "BatchNormalization", "Conv", "GlobalAveragePool",
                         "InstanceNormalization", "MaxPool", "SpaceToDepth"})) {
      return {&node, from[1]};
    }
    if (node.op_type() == "Transpose") {
      const auto* const order = find_attribute(node, "perm", proto::AttributeProto::INTS);
      if (order == nullptr || order->ints_size() != rank) continue;
      Integers& to = axes[node.output(0)];
      for (const Index axis : order->ints()) to.push_back(from[resolved_axis(axis, rank)]);
    } else if (is_arithmetic(node) || is_one_of(node, {"Cast", "Clip", "Concat", "Identity", "Pad",
                                                       "Resize", "Slice", "Split"})) {
      for (const std::string& name : node.output()) axes[name] = from;
    }
  }
  return {};
}

/// The first node that applies weights to the input, or null. `computes` tells if arithmetic comes
/// before it.
const proto::NodeProto* first_layer(const Network& network, bool& computes) {
  for (const proto::NodeProto& node : network.graph().node()) {
    if (!network.active.contains(input_name(node, 0)) && !is_arithmetic(node)) continue;
    if (node.input_size() > 1 && slot_of(node, 1) == Slot::weight &&
        !network.active.contains(node.input(1))) {
      return &node;
    }
    computes = computes || (is_arithmetic(node) && network.is_active(node));
  }
  return nullptr;
}

/// A value x becomes (x - mean) / deviation.
struct Affine {
  double mean = 0;
  double deviation = 1;
};

double median(std::vector<double> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

/// What the graph does up to the value `name`, in the median of its elements. Grey pictures show
/// that however it is spelled. None if it does not depend on their brightness.
std::optional<Affine> measured_affine(const Network& network, const std::vector<Var>& examples,
                                      const std::string& name) {
  const Scope scope({.threads = 1});
  const Var x = input(examples[0].shape(), network.dtype);
  std::vector<Var> inputs{x};
  // Any other input, such as a mask of the pixels, is all ones.
  for (const Var& other : std::span(examples).subspan(1))
    inputs.push_back(broadcast(constant(1, other.dtype()), other.shape()));
  const Var y = translate(network, inputs, false).results[Links(network.graph()).maker(name)];
  const auto response = [&](double grey) {
    std::ranges::fill(x.write<double>(), grey);
    return y.storage().values();
  };
  const std::vector<double> black = response(0);
  const std::vector<double> grey = response(0.5);
  const std::vector<double> white = response(1);
  std::vector<double> means;
  std::vector<double> deviations;
  for (std::size_t i = 0; i < black.size(); ++i) {
    const double slope = white[i] - black[i];
    // Padding does not follow the picture.
    if (!std::isfinite(slope) || std::abs(slope) < 1e-5) continue;
    // What is not linear is an activation, and no scaling.
    if (std::abs((grey[i] - black[i]) / slope - 0.5) > 0.01) return Affine();
    means.push_back(-black[i] / slope);
    deviations.push_back(1 / slope);
  }
  if (means.empty()) return {};
  return Affine{median(means), median(deviations)};
}

/// A batch norm on the input has learnt the mean and the deviation of the pictures.
Affine followed_by_norm(const Network& network, const proto::NodeProto& norm,
                        const Affine& before) {
  const auto typical = [&](int position, double otherwise) {
    const auto weight =
        std::ranges::find(network.weights, input_name(norm, position), &Weight::name);
    if (weight == network.weights.end() || weight->var.spec().count() == 0) return otherwise;
    const std::span<const double> values = weight->var.read<double>();
    const bool is_finite = std::ranges::all_of(values, [](double x) { return std::isfinite(x); });
    return is_finite ? median({values.begin(), values.end()}) : otherwise;
  };
  return {before.mean + before.deviation * typical(3, 0),
          before.deviation * std::sqrt(typical(4, 1))};
}

/// The range of pictures that this centres or shrinks. `widest` bounds the deviation that counts as
/// one of values from 0 to 1.
std::optional<Scaling> range_for(const Affine& affine, double widest) {
  // No mean or deviation of values from 0 to 1 comes near it, and none of bytes is below it.
  constexpr double kByteSized = 16;
  const auto [mean, deviation] = affine;
  if (mean < -1e-3 || deviation <= 0) return {};
  if (mean >= kByteSized || deviation >= kByteSized) return kByteRange;
  const bool centres = mean >= 0.1 && mean <= 0.9 && deviation <= widest;
  const bool makes_bytes = mean < 0.9 && deviation <= 1 / kByteSized;
  if (centres || makes_bytes) return kUnitRange;
  return {};
}

}  // namespace

Fact<InputLayout> layout_in_graph(const Network& network, const Shape& declared) {
  const Index axis = first_channel_use(network).axis;
  if (declared.size() == 2 && axis < 0) return {InputLayout::nhw, Origin::graph};
  if (declared.size() != 3 || axis == 1) return {InputLayout::nchw, Origin::graph};
  if (axis == 3) return {InputLayout::nhwc, Origin::graph};
  const auto is_colours = [](Index extent) { return extent == 1 || extent == 3; };
  const bool first = is_colours(declared[0]);
  const bool last = is_colours(declared[2]);
  if (first != last) return {first ? InputLayout::nchw : InputLayout::nhwc, Origin::graph};
  const bool may_be_last = last || declared[2] < 0;
  return {InputLayout::nchw, may_be_last ? Origin::ambiguous : Origin::graph};
}

Index channels_in_graph(const Network& network) {
  const proto::NodeProto* const node = first_channel_use(network).node;
  if (node == nullptr || node->op_type() != "Conv") return -1;
  const proto::TensorProto* const weights = Links(network.graph()).literal(input_name(*node, 1));
  if (weights == nullptr || weights->dims_size() < 2) return -1;
  return weights->dims(1) * std::clamp<Index>(integer_attribute(*node, "group", 1), 1, kMaxExtent);
}

Fact<Scaling> scaling_in_graph(const Network& network, const std::vector<Var>& inputs) {
  bool computes = false;
  const proto::NodeProto* const layer = first_layer(network, computes);
  if (layer == nullptr) return {};
  computes = computes && layer->input(0) != network.graph().input(0).name();
  const std::optional<Affine> affine =
      computes ? measured_affine(network, inputs, layer->input(0)) : Affine();
  if (!affine) return {{}, Origin::ambiguous};
  if (layer->op_type() == "BatchNormalization") {
    const auto range = range_for(followed_by_norm(network, *layer, *affine), 0.5);
    if (range) return {*range, Origin::graph};
  }
  const auto [mean, deviation] = *affine;
  if (std::abs(mean) < 1e-3 && std::abs(deviation - 1) < 1e-3) return {};
  // torchvision's Inception and GoogLeNet turn ImageNet's scaling into their own, of -1 to 1.
  if (deviation > 2.15 && deviation < 2.25 && mean > 0.05 && mean < 0.45)
    return {{}, Origin::graph};
  const std::optional<Scaling> range = range_for(*affine, 1.001);
  return {range.value_or(Scaling()), range ? Origin::graph : Origin::ambiguous};
}

}  // namespace gradine::io::onnx
