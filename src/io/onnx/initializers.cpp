// Gives a graph one initialiser for each tensor of the network that was exported. Exporters merge
// equal tensors, copy those of a layer that is called twice, and may write them as Constant nodes.
#include "io/onnx/initializers.h"

#include <cstring>
#include <map>

namespace gradine::io::onnx {
namespace {

/// The value itself, or the one that it is a reshaped or transposed form of.
std::string before_moves(const proto::GraphProto& graph, const Links& links, std::string value) {
  constexpr int kMostMoves = 4;
  for (int i = 0; i < kMostMoves && links.maker(value) >= 0; ++i) {
    const proto::NodeProto& node = graph.node(links.maker(value));
    if (!is_one_of(node, {"Cast", "Identity", "Reshape", "Transpose"})) break;
    value = input_name(node, 0);
  }
  return value;
}

/// True if most layers have theirs there, as in Paddle's exports. Elsewhere a Constant node is a
/// fixed filter, a mask or a table.
bool keeps_weights_in_nodes(const proto::GraphProto& graph, const Links& links) {
  int lead = 0;
  for (const proto::NodeProto& node : graph.node()) {
    if (!is_product(node)) continue;
    const std::string weights = before_moves(graph, links, input_name(node, 1));
    if (links.literal(weights) != nullptr) lead += links.maker(weights) >= 0 ? 1 : -1;
  }
  return lead > 0;
}

void move_constants_to_initializers(proto::GraphProto& graph) {
  const Links links(graph);
  if (!keeps_weights_in_nodes(graph, links)) return;
  Names moved;
  for (const proto::NodeProto& node : graph.node()) {
    const proto::TensorProto* const tensor = links.literal(node.output(0));
    if (tensor == nullptr || !holds_reals(*tensor)) continue;
    const bool is_number = claimed_spec(*tensor).count() == 1 &&
                           std::ranges::all_of(links.uses(node.output(0)), [&](const Use& use) {
                             const Slot slot = slot_of(graph.node(use.node), use.position);
                             return slot == Slot::data || slot == Slot::known;
                           });
    if (!is_number) moved.insert(node.output(0));
  }
  for (const auto& output : graph.output()) moved.erase(output.name());
  for (proto::NodeProto& node : *graph.mutable_node()) {
    if (!moved.contains(node.output(0))) continue;
    proto::TensorProto& tensor = *graph.add_initializer();
    tensor.Swap(node.mutable_attribute(0)->mutable_t());
    tensor.set_name(node.output(0));
  }
  remove_where(*graph.mutable_node(), [&](auto& node) { return moved.contains(node.output(0)); });
}

/// As Constant nodes they never train, also in a file that is written without the exporter's notes.
void move_tables_to_constants(proto::GraphProto& graph) {
  const Names tables = find_tables(graph);
  const int others = graph.node_size();
  remove_where(*graph.mutable_initializer(), [&](proto::TensorProto& tensor) {
    if (!tables.contains(tensor.name())) return false;
    proto::NodeProto& node = *graph.add_node();
    node.set_op_type("Constant");
    node.add_output(tensor.name());
    proto::AttributeProto& value = *node.add_attribute();
    value.set_name("value");
    value.set_type(proto::AttributeProto::TENSOR);
    value.mutable_t()->Swap(&tensor);
    return true;
  });
  auto& nodes = *graph.mutable_node();
  std::rotate(nodes.pointer_begin(), nodes.pointer_begin() + others, nodes.pointer_end());
}

proto::TensorProto& add_copy(proto::GraphProto& graph, const proto::TensorProto& original,
                             const std::string& name, Budget& budget) {
  budget.spend(static_cast<Index>(original.ByteSizeLong()));
  proto::TensorProto& copy = *graph.add_initializer() = original;
  copy.set_name(name);
  return copy;
}

/// PyTorch's older exporter keeps one of several equal tensors, and makes the others by Identity.
/// One with a name from the network is a tensor of its own. One with a made-up name may be the same
/// tensor, folded anew for another call of its layer, so its readers get the original. Returns
/// those originals.
Names replace_identities(Network& network, Budget& budget) {
  proto::GraphProto& graph = *network.model.mutable_graph();
  std::unordered_map<std::string, const proto::TensorProto*> tensors;
  for (const auto& tensor : graph.initializer()) tensors[tensor.name()] = &tensor;
  Names outputs;
  for (const auto& output : graph.output()) outputs.insert(output.name());
  Names merged;
  remove_where(*graph.mutable_node(), [&](const proto::NodeProto& node) {
    const auto found = tensors.find(input_name(node, 0));
    if (node.op_type() != "Identity" || found == tensors.end()) return false;
    if (node.output_size() != 1 || outputs.contains(node.output(0))) return false;
    const proto::TensorProto* tensor = found->second;
    if (node.output(0).find(':') == std::string::npos || has_first_rules(network)) {
      tensor = &add_copy(graph, *tensor, node.output(0), budget);
    } else if (node.output(0).starts_with("onnx::")) {
      merged.insert(tensor->name());
    }
    tensors[node.output(0)] = tensor;
    return true;
  });
  for (proto::NodeProto& node : *graph.mutable_node()) {
    for (std::string& name : *node.mutable_input()) {
      if (tensors.contains(name)) name = tensors[name]->name();
    }
  }
  return merged;
}

std::string role_of(const proto::NodeProto& node, int position) {
  if (slot_of(node, position) == Slot::statistic) {
    return position == 3 ? "running_mean" : "running_var";
  }
  return position >= 2 || node.op_type() == "Add" ? "bias" : "weight";
}

/// Tells which nodes are calls of one layer: those of one module, or with the same learnt weights.
class Layers {
 public:
  Layers(const Network& network, const Links& links) : network_(network), links_(links) {}

  /// The same for the calls of one layer, and for no other node.
  std::string key_of(int index) {
    const proto::GraphProto& graph = network_.graph();
    const proto::NodeProto* node = &graph.node(index);
    if (has_first_rules(network_)) return node->output(0);
    if (const std::string module = module_of(*node); !module.empty()) return module;
    // A bias may be added by a node of its own.
    for (const std::string& name : graph.node(index).input()) {
      const int maker = links_.maker(name);
      if (node->op_type() == "Add" && maker >= 0 && is_product(graph.node(maker))) {
        node = &graph.node(maker);
      }
    }
    for (int i = 1; i < node->input_size(); ++i) {
      const std::string name = before_moves(graph, links_, node->input(i));
      if (slot_of(*node, i) != Slot::data && is_learnt(name)) return name;
    }
    return graph.node(index).output(0);
  }

 private:
  bool is_learnt(const std::string& name) {
    const auto [entry, is_new] = learnt_.try_emplace(name);
    const proto::TensorProto* const tensor = links_.literal(name);
    if (is_new) entry->second = tensor != nullptr && holds_reals(*tensor) && !is_uniform(*tensor);
    return entry->second;
  }

  const Network& network_;
  const Links& links_;
  std::unordered_map<std::string, bool> learnt_;
};

/// The newer exporter leaves no trace of a merge. But only tensors that were filled with one value
/// are equal by chance, as are the statistics of copied layers: any others are tied, and stay so.
bool may_be_merged(const proto::GraphProto& graph, const proto::TensorProto& tensor,
                   std::span<const Use> uses) {
  const auto is = [&](const Use& use, Slot slot) {
    return slot_of(graph.node(use.node), use.position) == slot;
  };
  const auto is_formula = [&](const Use& use) {
    return is(use, Slot::data) || is(use, Slot::known);
  };
  if (claimed_spec(tensor).count() == 1 && std::ranges::all_of(uses, is_formula)) return false;
  return is_uniform(tensor) ||
         std::ranges::any_of(uses, [&](const Use& use) { return is(use, Slot::statistic); });
}

}  // namespace

bool is_uniform(const proto::TensorProto& tensor) {
  const Tensor values = decode(tensor, to_dtype(tensor.data_type()));
  const auto* const bytes = static_cast<const char*>(values.data());
  const Index step = size_of(values.dtype());
  return values.count() <= 1 || std::memcmp(bytes, bytes + step, values.size_bytes() - step) == 0;
}

void separate_initializers(Network& network, Budget& budget) {
  proto::GraphProto& graph = *network.model.mutable_graph();
  if (!has_first_rules(network)) {
    move_constants_to_initializers(graph);
    move_tables_to_constants(graph);
  }
  const Names merged = replace_identities(network, budget);

  const Links links(graph);
  Layers layers(network, links);
  Names taken = value_names(graph);
  for (int i = 0, count = graph.initializer_size(); i < count; ++i) {
    const proto::TensorProto& tensor = graph.initializer(i);
    const std::span<const Use> uses = links.uses(tensor.name());
    if (uses.size() < 2 || !holds_reals(tensor) || has_known_role(tensor)) continue;
    if (!merged.contains(tensor.name()) && !may_be_merged(graph, tensor, uses)) continue;
    // Each layer gets a copy for each of its inputs, and all its calls share that.
    std::map<std::tuple<std::string, std::string, int>, std::string> copies;
    for (const Use& use : uses) {
      proto::NodeProto& node = *graph.mutable_node(use.node);
      std::string& name = copies[{layers.key_of(use.node), node.op_type(), use.position}];
      if (name.empty() && copies.size() == 1) name = tensor.name();
      if (name.empty()) {
        const std::string layer = layer_name(node, use.position > 1 ? node.input(1) : "");
        name = fresh_name(layer + "." + role_of(node, use.position), taken);
        add_copy(graph, tensor, name, budget);
      }
      node.set_input(use.position, name);
    }
  }
  prune(graph);
}

}  // namespace gradine::io::onnx
