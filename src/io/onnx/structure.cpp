// Checks a graph's structure, and brings it into the form that the rest relies on.
#include <queue>
#include <ranges>
#include <set>

#include "io/onnx/importer.h"
#include "io/onnx/subgraphs.h"

namespace gradine::io::onnx {
namespace {

Index opset_of(const proto::ModelProto& model) {
  const auto entry = std::ranges::find_if(
      model.opset_import(), [](const auto& set) { return is_standard_domain(set.domain()); });
  expect(entry != model.opset_import().end(), "it names no version of ONNX's operators");
  expect<Unsupported>(
      entry->version() >= kOldestOpset && entry->version() <= kNewestOpset,
      "it is of opset {}, expected {} to {}: export it again, or use onnx.version_converter",
      entry->version(), kOldestOpset, kNewestOpset);
  return entry->version();
}

/// Old exporters list initialisers among the inputs, as IR version 3 demands.
void keep_true_inputs(proto::ModelProto& model) {
  constexpr Index kFirstWithout = 4;
  Names initializers;
  for (const auto& tensor : model.graph().initializer()) initializers.insert(tensor.name());
  remove_where(*model.mutable_graph()->mutable_input(),
               [&](const auto& input) { return initializers.contains(input.name()); });
  model.set_ir_version(std::max<Index>(model.ir_version(), kFirstWithout));
}

/// The values from further out that the node's subgraphs read.
std::set<std::string> captured_by(proto::NodeProto& node) {
  std::set<std::string> captured;
  for (proto::GraphProto* const graph : subgraphs_of(node)) {
    std::set<std::string> read;
    for (proto::NodeProto& inner : *graph->mutable_node()) {
      read.insert(inner.input().begin(), inner.input().end());
      read.merge(captured_by(inner));
    }
    for (const auto& output : graph->output()) read.insert(output.name());
    for (const std::string& own : value_names(*graph)) read.erase(own);
    captured.merge(read);
  }
  return captured;
}

/// For each value, the node that makes it, or -1.
std::unordered_map<std::string, int> makers_of(const proto::GraphProto& graph) {
  std::unordered_map<std::string, int> makers;
  const auto add = [&](const std::string& name, int node) {
    expect(!name.empty(), "an input or an initialiser has no name");
    expect(makers.emplace(name, node).second, "two values are named '{}'", excerpt(name));
  };
  for (const auto& input : graph.input()) add(input.name(), -1);
  for (const auto& tensor : graph.initializer()) add(tensor.name(), -1);
  for (int i = 0; i < graph.node_size(); ++i) {
    for (const std::string& name : graph.node(i).output()) {
      if (!name.empty()) add(name, i);
    }
  }
  for (const auto& output : graph.output()) {
    expect(makers.contains(output.name()), "nothing makes the output '{}'", excerpt(output.name()));
  }
  return makers;
}

/// Nodes that are in order stay in it.
void sort_nodes(proto::GraphProto& graph) {
  const auto makers = makers_of(graph);
  std::vector<std::vector<int>> readers(graph.node_size());
  std::vector<int> waiting(graph.node_size());
  std::priority_queue<int, std::vector<int>, std::greater<>> ready;
  for (int i = 0; i < graph.node_size(); ++i) {
    for (const std::string& name : graph.node(i).input()) {
      if (name.empty()) continue;
      const auto maker = makers.find(name);
      if (maker == makers.end()) {
        refuse("{} reads '{}', which nothing makes", describe(graph.node(i)), excerpt(name));
      }
      if (maker->second < 0) continue;
      readers[maker->second].push_back(i);
      ++waiting[i];
    }
    if (waiting[i] == 0) ready.push(i);
  }

  google::protobuf::RepeatedPtrField<proto::NodeProto> sorted;
  while (!ready.empty()) {
    const int next = ready.top();
    ready.pop();
    sorted.Add()->Swap(graph.mutable_node(next));
    for (const int reader : readers[next]) {
      if (--waiting[reader] == 0) ready.push(reader);
    }
  }
  for (int i = 0; i < graph.node_size(); ++i) {
    if (waiting[i] > 0) refuse("{} depends on a cycle", describe(graph.node(i)));
  }
  graph.mutable_node()->Swap(&sorted);
}

Names needed_values(const proto::GraphProto& graph) {
  Names needed;
  for (const auto& output : graph.output()) needed.insert(output.name());
  for (const auto& node : graph.node() | std::views::reverse) {
    if (std::ranges::none_of(node.output(), [&](auto& name) { return needed.contains(name); })) {
      continue;
    }
    needed.insert(node.input().begin(), node.input().end());
    needed.erase("");
  }
  return needed;
}

Names active_values(const proto::GraphProto& graph) {
  Names active;
  for (const auto& input : graph.input()) active.insert(input.name());
  for (const auto& node : graph.node()) {
    for (int i = 0; i < node.input_size(); ++i) {
      if (slot_of(node, i) == Slot::spec || !active.contains(node.input(i))) continue;
      active.insert(node.output().begin(), node.output().end());
      active.erase("");
      break;
    }
  }
  return active;
}

}  // namespace

void check_structure(Network& network) {
  proto::ModelProto& model = network.model;
  expect(model.has_graph() && model.ir_version() > 0, "it is not an ONNX model: it has no graph");
  network.opset = opset_of(model);
  proto::GraphProto& graph = *model.mutable_graph();
  expect<Unsupported>(graph.node_size() <= kMaxNodes, "it has {} nodes, and the limit is {}",
                      graph.node_size(), kMaxNodes);
  for (const proto::NodeProto& node : graph.node()) {
    if (std::max(node.input_size(), node.output_size()) <= kMaxEdges) continue;
    refuse<Unsupported>("{} has more inputs or outputs than the limit of {}", describe(node),
                        kMaxEdges);
  }
  expect<Unsupported>(graph.sparse_initializer_size() == 0, "sparse tensors are not supported");
  keep_true_inputs(model);
  expect(graph.input_size() > 0 && graph.output_size() > 0,
         "it has {} inputs and {} outputs, expected at least one of each", graph.input_size(),
         graph.output_size());
  // As further inputs, these order the nodes and stay needed, until the node is lowered.
  for (proto::NodeProto& node : *graph.mutable_node()) {
    if (!is_lowered(node)) continue;
    for (const std::string& name : captured_by(node)) node.add_input(name);
  }
  sort_nodes(graph);
  prune(graph);
}

void set_to_inference(Network& network) {
  proto::GraphProto& graph = *network.model.mutable_graph();
  network.active = active_values(graph);
  const Names needed = needed_values(graph);
  for (proto::NodeProto& node : *graph.mutable_node()) {
    if (node.op_type() == "Dropout" && node.input_size() == 3) node.mutable_input()->RemoveLast();
    // Batch norm of weights standardises them, in every mode.
    if (node.op_type() != "BatchNormalization" || !network.is_active(node)) continue;
    remove_where(*node.mutable_attribute(), [](auto& a) { return a.name() == "training_mode"; });
    while (node.output_size() > 1 && !needed.contains(*node.output().rbegin())) {
      node.mutable_output()->RemoveLast();
    }
  }
  prune(graph);
}

void prune(proto::GraphProto& graph) {
  const Names needed = needed_values(graph);
  const auto is_needed = [&](const std::string& name) { return needed.contains(name); };
  const auto is_unused = [&](const auto& value) { return !is_needed(value.name()); };
  remove_where(*graph.mutable_node(),
               [&](const auto& node) { return std::ranges::none_of(node.output(), is_needed); });
  remove_where(*graph.mutable_initializer(), is_unused);
  remove_where(*graph.mutable_value_info(), is_unused);
}

}  // namespace gradine::io::onnx
