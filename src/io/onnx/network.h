// An ONNX model in memory. It stays the message that it came as, which is translated anew for each
// input and written back with the weights' present values.
#pragma once

#include <gradine/io/onnx.h>

#include "io/onnx/tensors.h"

namespace gradine::io::onnx {

/// An initialiser that is part of the model's state.
struct Weight {
  std::string name;
  Var var;
  /// The first node that applies it to the input.
  int node = 0;
  /// No parameter: a running mean or variance, a mask, or a fixed filter.
  bool is_buffer = false;
  bool frozen = false;
};

/// What is kept beside each node.
struct Site {
  /// The name of its layer.
  std::string name;
  bool frozen_statistics = false;
  /// A dropout's random state.
  Var generator{};
};

struct Network {
  /// What messages call it.
  std::string source;
  /// Its nodes are all needed, and in order. The initialisers of `weights` have no values.
  proto::ModelProto model;
  Index opset = 0;
  DType dtype = DType::f32;
  int checkpoint_version = OnnxOptions().checkpoint_version;
  /// The values that are computed from those of an input.
  Names active;
  std::vector<Weight> weights;
  /// One for each node.
  std::vector<Site> sites;
  /// The shape of the first input that was last set, of which the file keeps no open extents.
  std::optional<Shape> tried_shape;

  const proto::GraphProto& graph() const { return model.graph(); }
  bool is_active(const proto::NodeProto& node) const {
    return std::ranges::any_of(node.output(), [&](auto& name) { return active.contains(name); });
  }
};

// The steps of loading, in their order.

/// Undoes `open_batch`, if the model came from that and has not been changed since.
void restore_batch(proto::ModelProto& model);
/// Replaces each call of one of the model's own functions by that function's nodes.
void inline_functions(proto::ModelProto& model, Budget& budget);
/// Checks the versions and the names, orders the nodes, and drops what no output needs.
void check_structure(Network& network);
/// Rewrites a model of opset 7 to 10 for opset 11.
void upgrade_opset(Network& network);
/// Throws one `Unsupported` that lists all the operators that we lack.
void check_operators(const proto::GraphProto& graph);
/// Replaces each If by the branch that it takes, and sequences by slices.
void lower_nodes(Network& network);
/// Finds what is active, and takes training mode out of the nodes: the layer's mode decides.
void set_to_inference(Network& network);
/// Gives each layer its own initialisers again, where an exporter merged, copied or inlined them.
void separate_initializers(Network& network, Budget& budget);
/// Decides which initialisers are weights, and makes them and the sites.
void make_state(Network& network, std::uint64_t seed);
/// Builds the network once on inputs of the file's own shapes, if these are fixed.
void try_out(const Network& network);

/// Takes all of those steps. `bytes` is what the message took as a file.
OnnxModel loaded(proto::ModelProto model, Index bytes, const std::string& source,
                 const std::optional<Path>& file, const OnnxOptions& options);

/// Drops the nodes and the initialisers that no output needs.
void prune(proto::GraphProto& graph);

/// PyTorch's name of the module that made the node, as far as the file tells. `weight` is the name
/// of its first parameter, if any.
std::string layer_name(const proto::NodeProto& node, std::string_view weight);
/// The same for all calls of one module, or "" if the file does not tell.
std::string module_of(const proto::NodeProto& node);

/// The file's shape of an input, with -1 for what is open.
std::optional<Shape> declared_shape(const proto::ValueInfoProto& input);
/// Inputs of the file's types and shapes. An open batch is 1, and other open extents are 224.
std::vector<Var> example_inputs(const Network& network);

/// A copy whose first input declares examples of this shape. It shares all state.
Network with_input_shape(Network network, const Shape& example);

struct Translated {
  std::vector<Var> outputs;
  /// The first result of each node, if it is active. Along its first axis, it has one example's
  /// result after the other's.
  std::vector<Var> results;
};
/// Each example of the batch gets what it gets alone: batch.h says how.
Translated translate(const Network& network, const std::vector<Var>& inputs, bool training);

/// Makes `model`, a copy of the network's that is about to be written, take any batch size. It
/// stays as it is if its graph works across the batch. Its nodes must not be changed afterwards.
void open_batch(proto::ModelProto& model, const Network& network);

/// A copy of the network's model, with the weights' present values.
proto::ModelProto with_weights(const Network& network);

using Results = std::function<std::vector<Var>(const std::vector<Var>&)>;
/// The model that computes `results` from the state of `model`, for examples of these shapes.
proto::ModelProto trace(const nn::Layer& model, const Results& results,
                        const std::vector<Shape>& examples, DType reals);
/// Throws `Unsupported` if the loaded trace gives other results than its layer.
void check_trace(const nn::Layer& layer, const Network& traced, const Shape& example);

/// What only the library may do with a model.
struct Access {
  static OnnxModel model_of(std::unique_ptr<Network> network) {
    return OnnxModel(std::move(network));
  }
  static const Network& network_of(const OnnxModel& model) { return *model.network_; }
  static void replace_network(OnnxModel& model, Network network) {
    *model.network_ = std::move(network);
    model.register_state();
  }
};

}  // namespace gradine::io::onnx
