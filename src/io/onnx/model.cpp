#include <gradine/io/onnx.h>

#include "io/onnx/head.h"

namespace gradine::io {
namespace onnx {
namespace {

/// The head, unless it is the last block of a backbone: a batch norm and an activation.
std::optional<Head> classifier_of(const Network& network) {
  std::optional<Head> head = find_head(network);
  const bool is_block = head && head->is_activated && head->is_normalized;
  return is_block && final_activation(network) == FinalActivation::none ? std::nullopt : head;
}

Head required_head(const Network& network) {
  if (auto head = within(network.source, [&] { return classifier_of(network); })) return *head;
  fail<Unsupported>(network.source,
                    "it has no classifier: no Gemm, MatMul or Conv gives its output");
}

bool falls_under(std::string_view name, std::string_view prefix) {
  if (!name.starts_with(prefix)) return false;
  const auto is_separator = [](char c) { return c == '.' || c == '/'; };
  return prefix.empty() || name == prefix || is_separator(prefix.back()) ||
         is_separator(name[prefix.size()]);
}

/// The weights that a name takes in. Throws unless it is some weight's or some layer's.
std::vector<Weight*> weights_under(Network& network, std::string_view name) {
  Names read;
  for (int i = 0; i < std::ssize(network.sites); ++i) {
    const auto& inputs = network.graph().node(i).input();
    if (falls_under(network.sites[i].name, name)) read.insert(inputs.begin(), inputs.end());
  }
  std::vector<Weight*> found;
  for (Weight& weight : network.weights) {
    if (read.contains(weight.name) || falls_under(weight.name, name) ||
        falls_under(network.sites[weight.node].name, name)) {
      found.push_back(&weight);
    }
  }
  const auto is_named = [&](const Site& site) { return falls_under(site.name, name); };
  expect(!found.empty() || name.empty() || std::ranges::any_of(network.sites, is_named),
         "{}: no layer's or parameter's name is '{}', or starts with that and a dot",
         network.source, name);
  return found;
}

}  // namespace

proto::ModelProto with_weights(const Network& network) {
  proto::ModelProto model = network.model;
  std::unordered_map<std::string, Var> weights;
  for (const Weight& weight : network.weights) weights[weight.name] = weight.var;
  for (proto::TensorProto& tensor : *model.mutable_graph()->mutable_initializer()) {
    if (weights.contains(tensor.name())) encode(weights[tensor.name()].storage(), tensor);
  }
  return model;
}

}  // namespace onnx

using onnx::within;

OnnxModel::OnnxModel(std::unique_ptr<onnx::Network> network) : network_(std::move(network)) {
  for (const auto& entry : network_->model.metadata_props()) metadata[entry.key()] = entry.value();
  network_->model.clear_metadata_props();
  register_state();
}

OnnxModel::OnnxModel(OnnxModel&&) noexcept = default;
OnnxModel& OnnxModel::operator=(OnnxModel&&) noexcept = default;
OnnxModel::~OnnxModel() = default;

void OnnxModel::register_state() {
  std::vector<nn::NamedVar> trained;
  std::vector<nn::NamedVar> others;
  onnx::Names taken;
  for (const onnx::Weight& weight : network_->weights) {
    (weight.is_buffer || weight.frozen ? others : trained).push_back({weight.name, weight.var});
    taken.insert(weight.name);
  }
  for (const onnx::Site& site : network_->sites) {
    if (!site.generator) continue;
    others.push_back({onnx::fresh_name(site.name + ".generator", taken), site.generator});
  }
  replace_state(std::move(trained), std::move(others));
}

Shape OnnxModel::input_shape() const {
  return within(network_->source, [&] {
    const std::optional<Shape> shape = onnx::declared_shape(network_->graph().input(0));
    onnx::expect<Unsupported>(shape && !shape->empty(), "its input has no shape with a batch");
    return Shape(std::span(*shape).subspan(1));
  });
}

void OnnxModel::set_input_shape(const Shape& example) {
  *network_ = within(network_->source, [&] { return with_input_shape(*network_, example); });
}

DType OnnxModel::dtype() const { return network_->dtype; }

Var OnnxModel::forward(const Var& x) const { return onnx::without_softmax(outputs({x})[0]); }

std::vector<Var> OnnxModel::outputs(const std::vector<Var>& inputs) const {
  return within(network_->source, [&] { return translate(*network_, inputs, training()).outputs; });
}

std::vector<OnnxLayer> OnnxModel::layers(const Var& x) const {
  const std::vector<Var> results = within(network_->source, [&] {
    if (x) return translate(*network_, {x}, training()).results;
    const std::vector<Var> inputs = example_inputs(*network_);
    if (Shape shape = inputs[0].shape(); inputs.size() == 1 && !shape.empty()) {
      shape[0] = 1;
      inputs[0].resize(shape);
    }
    return translate(*network_, inputs, false).results;
  });
  std::vector<OnnxLayer> all;
  all.reserve(results.size());
  for (int i = 0; i < std::ssize(results); ++i) {
    all.push_back({network_->sites[i].name, network_->graph().node(i).op_type(), {}, results[i]});
  }
  for (const onnx::Weight& weight : network_->weights) {
    if (weight.is_buffer) continue;
    OnnxLayer& layer = all[weight.node];
    layer.frozen = weight.frozen && (layer.frozen || layer.parameters.empty());
    layer.parameters.push_back({weight.name, weight.var});
  }
  std::erase_if(all, [](const OnnxLayer& layer) { return !layer.output; });
  return all;
}

std::int64_t OnnxModel::classes() const { return onnx::required_head(*network_).classes; }

std::string OnnxModel::classifier() const {
  return network_->sites[onnx::required_head(*network_).products[0]].name;
}

void OnnxModel::replace_classifier(std::int64_t classes, std::uint64_t seed) {
  onnx::Access::replace_network(*this, within(network_->source, [&] {
    onnx::expect(classes >= 1 && classes <= onnx::kMaxExtent,
                 "the number of classes is {}, expected 1 to {}", classes, onnx::kMaxExtent);
    return with_head(*network_, onnx::classifier_of(*network_), onnx::Integers(classes, -1),
                     example_inputs(*network_), seed);
  }));
}

void OnnxModel::freeze(std::string_view name, bool frozen) {
  for (onnx::Weight* weight : onnx::weights_under(*network_, name)) weight->frozen = frozen;
  register_state();
}

void OnnxModel::freeze_backbone() {
  const onnx::Head head = onnx::required_head(*network_);
  for (onnx::Weight& weight : network_->weights) {
    if (!head.feeding.contains(weight.name)) weight.frozen = true;
  }
  for (int i = 0; i < std::ssize(network_->sites); ++i) {
    if (!std::ranges::binary_search(head.nodes, i)) network_->sites[i].frozen_statistics = true;
  }
  register_state();
}

void OnnxModel::freeze_statistics(std::string_view name, bool frozen) {
  for (const onnx::Weight* weight : onnx::weights_under(*network_, name)) {
    network_->sites[weight->node].frozen_statistics = frozen;
  }
}

std::vector<std::byte> OnnxModel::serialize() const {
  return within(network_->source, [&] {
    onnx::proto::ModelProto model = onnx::with_weights(*network_);
    for (const auto& [key, value] : metadata) {
      auto& entry = *model.add_metadata_props();
      entry.set_key(key);
      entry.set_value(value);
    }
    onnx::prune(*model.mutable_graph());
    onnx::open_batch(model, *network_);
    const std::size_t size = model.ByteSizeLong();
    onnx::check_file_size(size);
    std::vector<std::byte> bytes(size);
    model.SerializeWithCachedSizesToArray(reinterpret_cast<std::uint8_t*>(bytes.data()));
    return bytes;
  });
}

}  // namespace gradine::io
