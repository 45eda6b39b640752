// ONNX does not say which initialisers are parameters. docs/onnx.md has the rules that decide it.
#include <cstring>
#include <ranges>

#include "io/onnx/importer.h"

namespace gradine::io::onnx {
namespace {

/// One input of one node.
struct Use {
  int node = 0;
  int position = 0;
};
using Uses = std::unordered_map<std::string, std::vector<Use>>;

Uses uses_in(const proto::GraphProto& graph) {
  Uses uses;
  for (int i = 0; i < graph.node_size(); ++i) {
    for (int j = 0; j < graph.node(i).input_size(); ++j) {
      if (slot_of(graph.node(i), j) != Slot::spec) uses[graph.node(i).input(j)].push_back({i, j});
    }
  }
  return uses;
}

bool is_uniform(const proto::TensorProto& tensor) {
  const Tensor values = decode(tensor, to_dtype(tensor.data_type()));
  const auto* const bytes = static_cast<const char*>(values.data());
  const Index step = size_of(values.dtype());
  return values.count() <= 1 || std::memcmp(bytes, bytes + step, values.size_bytes() - step) == 0;
}

std::string role_of(const proto::NodeProto& node, int position) {
  if (slot_of(node, position) == Slot::statistic) {
    return position == 3 ? "running_mean" : "running_var";
  }
  return position >= 2 || node.op_type() == "Add" ? "bias" : "weight";
}

proto::TensorProto& add_copy(proto::GraphProto& graph, const proto::TensorProto& original,
                             const std::string& name, Budget& budget) {
  budget.spend(static_cast<Index>(original.ByteSizeLong()));
  proto::TensorProto& copy = *graph.add_initializer() = original;
  copy.set_name(name);
  return copy;
}

/// PyTorch's older exporter keeps one of several equal tensors, and makes the others by Identity.
void replace_identities(proto::GraphProto& graph, Budget& budget) {
  std::unordered_map<std::string, const proto::TensorProto*> tensors;
  for (const auto& tensor : graph.initializer()) tensors[tensor.name()] = &tensor;
  Names outputs;
  for (const auto& output : graph.output()) outputs.insert(output.name());
  remove_where(*graph.mutable_node(), [&](const proto::NodeProto& node) {
    const auto original = tensors.find(input_name(node, 0));
    if (node.op_type() != "Identity" || original == tensors.end()) return false;
    if (node.output_size() != 1 || outputs.contains(node.output(0))) return false;
    const proto::TensorProto& copy = add_copy(graph, *original->second, node.output(0), budget);
    tensors[copy.name()] = &copy;
    return true;
  });
}

/// Sorts the initialisers into constants, parameters and statistics.
class Roles {
 public:
  explicit Roles(const Network& network) : network_(network) {
    for (const auto& node : graph().node()) follow_forward(node);
    for (int i = graph().node_size() - 1; i >= 0; --i) follow_backward(i);
  }

  /// Its first use on the input's way, if it is a weight.
  std::optional<Use> application(const proto::TensorProto& tensor) const {
    const auto use = applications_.find(tensor.name());
    if (use == applications_.end() || known_.contains(tensor.name()) || !holds_reals(tensor)) {
      return {};
    }
    const proto::NodeProto& node = graph().node(use->second.node);
    const bool is_direct = node.input(use->second.position) == tensor.name();
    // Batch norm can update only a statistic that is a leaf itself.
    if (slot(use->second) == Slot::statistic && !is_direct) return {};
    if (emulates_group_norm(node) && is_uniform(tensor)) return {};
    if (slot(use->second) != Slot::data && is_direct) return use->second;
    if (slot(use->second) == Slot::data && !learned_.contains(node.output(0))) return {};
    // Exporters store the numbers of formulas as initialisers too, under names that they make up.
    const bool is_member = tensor.name().find('.') != std::string::npos &&
                           tensor.name().find_first_of("/:") == std::string::npos;
    if (claimed_spec(tensor).count() > 1 || is_member) return use->second;
    return {};
  }

  Slot slot(const Use& use) const { return slot_of(graph().node(use.node), use.position); }

 private:
  const proto::GraphProto& graph() const { return network_.graph(); }

  /// Exporters write group norm as Reshape and InstanceNormalization by ones and zeros.
  bool emulates_group_norm(const proto::NodeProto& node) const {
    return node.op_type() == "InstanceNormalization" && reshaped_.contains(input_name(node, 0));
  }

  void follow_forward(const proto::NodeProto& node) {
    if (node.op_type() == "Reshape") reshaped_.insert(node.output(0));
    for (int i = 0; i < node.input_size(); ++i) {
      if (slot_of(node, i) != Slot::weight && !learned_.contains(node.input(i))) continue;
      learned_.insert(node.output().begin(), node.output().end());
      break;
    }
  }

  void follow_backward(int index) {
    const proto::NodeProto& node = graph().node(index);
    const auto is_known = [&](const std::string& name) { return known_.contains(name); };
    const bool feeds_known = std::ranges::any_of(node.output(), is_known);
    std::optional<Use> later;
    for (const std::string& name : node.output()) {
      if (applications_.contains(name)) later = applications_.at(name);
    }
    for (int i = 0; i < node.input_size(); ++i) {
      const Slot kind = slot_of(node, i);
      if (kind == Slot::spec || node.input(i).empty()) continue;
      if (kind == Slot::known || feeds_known) known_.insert(node.input(i));
      if (network_.is_active(node)) {
        applications_[node.input(i)] = {index, i};
      } else if (later && kind != Slot::statistic) {
        applications_[node.input(i)] = *later;
      }
    }
  }

  const Network& network_;
  /// Values that must be known while the network is built.
  Names known_;
  /// Values that have passed a layer with weights. What comes before that is preprocessing.
  Names learned_;
  Names reshaped_;
  std::unordered_map<std::string, Use> applications_;
};

}  // namespace

void separate_initializers(Network& network, Budget& budget) {
  proto::GraphProto& graph = *network.model.mutable_graph();
  replace_identities(graph, budget);

  // The newer exporter leaves no trace of a merge. But only weights that were filled with one
  // value are equal by chance: any others are tied, and stay so.
  Uses uses = uses_in(graph);
  Names taken = value_names(graph);
  for (int i = 0, count = graph.initializer_size(); i < count; ++i) {
    const proto::TensorProto& tensor = graph.initializer(i);
    const std::vector<Use>& all = uses[tensor.name()];
    if (all.size() < 2 || !holds_reals(tensor)) continue;
    const auto is = [&](const Use& use, Slot slot) {
      return slot_of(graph.node(use.node), use.position) == slot;
    };
    const bool is_merged = is_uniform(tensor) || std::ranges::any_of(all, [&](const Use& use) {
                             return is(use, Slot::statistic);
                           });
    const bool is_number =
        claimed_spec(tensor).count() == 1 && std::ranges::all_of(all, [&](const Use& use) {
          return is(use, Slot::data) || is(use, Slot::known);
        });
    if (!is_merged || is_number) continue;
    for (const Use& use : all | std::views::drop(1)) {
      proto::NodeProto& node = *graph.mutable_node(use.node);
      const std::string layer = layer_name(node, use.position > 1 ? node.input(1) : "");
      const std::string name = fresh_name(layer + "." + role_of(node, use.position), taken);
      node.set_input(use.position, add_copy(graph, tensor, name, budget).name());
    }
  }
  prune(graph);
}

void make_state(Network& network, std::uint64_t seed) {
  proto::GraphProto& graph = *network.model.mutable_graph();
  const Roles roles(network);
  std::vector<std::pair<Use, proto::TensorProto*>> found;
  for (proto::TensorProto& tensor : *graph.mutable_initializer()) {
    decode(tensor, to_dtype(tensor.data_type()));  // Throws if it is malformed.
    if (const std::optional<Use> use = roles.application(tensor)) found.emplace_back(*use, &tensor);
  }
  std::ranges::sort(found, {}, [](const auto& entry) {
    return std::tie(entry.first.node, entry.first.position, entry.second->name());
  });

  std::vector<std::string_view> first_weights(graph.node_size());
  for (const auto& [use, tensor] : found) {
    network.weights.push_back({tensor->name(), parameter(decode(*tensor, network.dtype)), use.node,
                               roles.slot(use) == Slot::statistic});
    drop_values(*tensor);
    if (first_weights[use.node].empty()) first_weights[use.node] = tensor->name();
  }

  nn::Initializer init(seed);
  for (int i = 0; i < graph.node_size(); ++i) {
    Site& site = network.sites.emplace_back(Site{layer_name(graph.node(i), first_weights[i])});
    if (graph.node(i).op_type() == "Dropout")
      site.generator = parameter(dropout_state(init.seed()));
  }
}

}  // namespace gradine::io::onnx
