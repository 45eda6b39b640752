// ONNX does not say which initialisers are parameters. docs/models.md has the rules that decide it.
#include "io/onnx/initializers.h"

namespace gradine::io::onnx {
namespace {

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
    if (has_known_role(tensor)) return use->second;
    if (emulates_group_norm(node) && is_uniform(tensor)) return {};
    if (slot(use->second) != Slot::data && is_direct) return use->second;
    if (slot(use->second) == Slot::data && !learned_.contains(node.output(0))) return {};
    // Exporters store the numbers of formulas as initialisers too, under names that they make up.
    if (claimed_spec(tensor).count() > 1 || is_member_name(tensor.name())) return use->second;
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
      if (kind == Slot::index) continue;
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

  const Names buffers = find_buffers(network);
  std::vector<std::string_view> first_weights(graph.node_size());
  for (const auto& [use, tensor] : found) {
    const bool is_buffer = has_known_role(*tensor) ? tensor->doc_string() == kBufferMark
                                                   : buffers.contains(tensor->name());
    network.weights.push_back({tensor->name(), parameter(decode(*tensor, network.dtype)), use.node,
                               roles.slot(use) == Slot::statistic || is_buffer});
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
