#include "io/onnx/head.h"

namespace gradine::io::onnx {
namespace {

bool applies_weights(const Network& network, const proto::NodeProto& node) {
  return (is_product(node) || is_one_of(node, {"ConvTranspose", "DeformConv"})) &&
         !network.active.contains(input_name(node, 1));
}

/// The nodes from the first output back to the last that apply weights, in the graph's order, and
/// whether that walk also reaches an input.
std::pair<std::vector<int>, bool> walk_back(const Network& network) {
  const proto::GraphProto& graph = network.graph();
  Names wanted{graph.output(0).name()};
  const auto is_wanted = [&](const std::string& name) { return wanted.contains(name); };
  std::vector<int> nodes;
  for (int i = graph.node_size() - 1; i >= 0; --i) {
    const proto::NodeProto& node = graph.node(i);
    if (!network.is_active(node) || std::ranges::none_of(node.output(), is_wanted)) continue;
    nodes.push_back(i);
    if (applies_weights(network, node)) continue;
    for (int j = 0; j < node.input_size(); ++j) {
      if (slot_of(node, j) != Slot::spec && !node.input(j).empty()) wanted.insert(node.input(j));
    }
  }
  std::ranges::reverse(nodes);
  return {nodes, std::ranges::any_of(graph.input(), is_wanted, &proto::ValueInfoProto::name)};
}

/// One product reads what another gave, as those along a residual stream do.
bool are_chained(const Network& network, const std::vector<int>& products) {
  Names behind;
  const auto is_behind = [&](const std::string& name) { return behind.contains(name); };
  for (int i = products[0]; i <= products.back(); ++i) {
    const proto::NodeProto& node = network.graph().node(i);
    const bool follows = network.is_active(node) && std::ranges::any_of(node.input(), is_behind);
    const bool is_among = std::ranges::binary_search(products, i);
    if (follows && is_among) return true;
    if (follows || is_among) behind.insert(node.output(0));
  }
  return false;
}

/// The number of a product's outputs, or 0 if its weights are in groups or cannot be told.
Index outputs_of(const Network& network, const Links& links, const proto::NodeProto& product) {
  if (product.op_type() == "DeformConv" || integer_attribute(product, "group", 1) != 1) return 0;
  const int axis = output_axis(network, links, product);
  Index most = 0;
  for (const std::string& name : initializers_behind(network, links, input_name(product, 1))) {
    const auto& extents = links.literal(name)->dims();
    if (extents.size() >= 2) most = std::max(most, extents[axis]);
  }
  return most;
}

}  // namespace

std::vector<std::string> initializers_behind(const Network& network, const Links& links,
                                             const std::string& value) {
  std::vector<std::string> found;
  Names seen{value};
  for (std::vector<std::string> open{value}; !open.empty();) {
    const std::string name = std::move(open.back());
    open.pop_back();
    if (network.active.contains(name)) continue;
    if (const proto::TensorProto* const tensor = links.literal(name)) {
      if (holds_reals(*tensor)) found.push_back(name);
    } else if (links.maker(name) >= 0) {
      const proto::NodeProto& node = network.graph().node(links.maker(name));
      for (int i = 0; i < node.input_size(); ++i) {
        if (slot_of(node, i) == Slot::spec || slot_of(node, i) == Slot::known) continue;
        if (seen.insert(node.input(i)).second) open.push_back(node.input(i));
      }
    }
  }
  return found;
}

int output_axis(const Network& network, const Links& links, const proto::NodeProto& product) {
  if (product.op_type() == "Conv") return 0;
  if (product.op_type() == "ConvTranspose") return 1;
  bool is_first = integer_attribute(product, "transB", 0) != 0;
  for (int maker = links.maker(input_name(product, 1)); maker >= 0;) {
    const proto::NodeProto& node = network.graph().node(maker);
    if (node.op_type() == "Transpose") is_first = !is_first;
    maker = links.maker(input_name(node, 0));
  }
  return is_first ? 0 : 1;
}

bool bypasses_weights(const Network& network) { return walk_back(network).second; }

std::optional<Head> find_head(const Network& network) {
  const auto [nodes, reaches_input] = walk_back(network);
  Head head{.products = {}, .nodes = nodes, .feeding = {}};
  std::ranges::copy_if(nodes, std::back_inserter(head.products),
                       [&](int i) { return applies_weights(network, network.graph().node(i)); });
  if (reaches_input || head.products.empty() || are_chained(network, head.products)) return {};

  const Links links(network.graph());
  head.classes = outputs_of(network, links, network.graph().node(head.products[0]));
  if (head.classes == 0) return {};
  for (const int i : nodes) {
    const proto::NodeProto& node = network.graph().node(i);
    for (const std::string& input : node.input()) {
      for (std::string& name : initializers_behind(network, links, input)) {
        head.feeding.insert(std::move(name));
      }
    }
    head.is_normalized = head.is_normalized || node.op_type() == "BatchNormalization";
    head.is_activated =
        head.is_activated ||
        is_one_of(node, {"Clip", "Elu", "Erf", "Gelu", "HardSigmoid", "HardSwish", "LeakyRelu",
                         "Mish", "PRelu", "Relu", "Sigmoid", "Softplus", "Swish", "Tanh"});
  }
  return head;
}

}  // namespace gradine::io::onnx
