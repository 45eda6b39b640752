// Writes the vectorised graph, so that other runtimes take any batch too, and reads it back as the
// graph that it was made of. For that the file's metadata has an entry "gradine.batch", with:
//
// - a checksum of the nodes, inputs and outputs, which voids the rest if another tool changes them;
// - a letter for each node, which says whether it was added, changed, dropped or kept;
// - in hexadecimal, a model with the old inputs and outputs, and with what was changed or dropped.
#include <fmt/ranges.h>
#include <zlib.h>

#include <charconv>
#include <sstream>

#include "io/onnx/batch.h"

namespace gradine::io::onnx {
namespace {

constexpr std::string_view kBatchKey = "gradine.batch";
constexpr char kAddedNode = 'a';
constexpr char kChangedNode = 'c';
constexpr char kDroppedNode = 'd';
constexpr char kKeptNode = 'k';

std::string checksum_of(const proto::GraphProto& graph) {
  uLong sum = 0;
  const auto add = [&](const auto& messages) {
    for (const auto& message : messages) {
      const std::string bytes = message.SerializeAsString();
      sum = crc32_z(sum, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
    }
  };
  add(graph.node());
  add(graph.input());
  add(graph.output());
  return std::to_string(sum);
}

std::string to_hex(const std::string& bytes) {
  return fmt::format("{:02x}", fmt::join(std::as_bytes(std::span(bytes)), ""));
}

std::vector<std::byte> from_hex(std::string_view digits) {
  std::vector<std::byte> bytes;
  for (; digits.size() >= 2; digits.remove_prefix(2)) {
    std::uint8_t value = 0;
    std::from_chars(&digits[0], &digits[1] + 1, value, 16);
    bytes.push_back(std::byte{value});
  }
  return bytes;
}

/// Gives `to` what `from` computes. Its name and the exporter's notes stay.
void copy_work(const proto::NodeProto& from, proto::NodeProto& to) {
  to.set_op_type(from.op_type());
  *to.mutable_input() = from.input();
  *to.mutable_output() = from.output();
  *to.mutable_attribute() = from.attribute();
}

/// Gives the values that are the outputs their names, which others may have had.
void name_outputs(const proto::GraphProto& graph, Vectorized& vectorized) {
  proto::GraphProto& nodes = vectorized.nodes.graph;
  Names taken = all_names(graph);
  taken.merge(all_names(nodes));
  std::unordered_map<std::string, std::string> names;
  for (int i = 0; i < graph.output_size(); ++i) {
    const std::string& name = graph.output(i).name();
    if (vectorized.outputs[i] == name) continue;
    names[vectorized.outputs[i]] = name;
    names[name] = fresh_name("gradine.batch/" + name, taken);
  }
  for (proto::NodeProto& node : *nodes.mutable_node()) {
    for (auto* const list : {node.mutable_input(), node.mutable_output()}) {
      for (std::string& name : *list) {
        if (names.contains(name)) name = names.at(name);
      }
    }
  }
}

void declare_open_batch(proto::GraphProto& graph, Example& example) {
  const auto axes_of = [](proto::ValueInfoProto& value) -> auto& {
    return *value.mutable_type()->mutable_tensor_type()->mutable_shape()->mutable_dim();
  };
  std::string batch = axes_of(*graph.mutable_input(0))[0].dim_param();
  if (batch.empty()) batch = "batch";
  for (auto& input : *graph.mutable_input()) axes_of(input)[0].set_dim_param(batch);

  for (auto& output : *graph.mutable_output()) {
    const Value& value = example.trace.value(output.name());
    if (!value.active || !output.type().tensor_type().has_shape()) continue;
    const Shape shape = value.spec().shape();
    auto& axes = axes_of(output);
    if (axes.size() != shape.size()) {
      axes.Clear();
      while (axes.size() < shape.size()) axes.Add();
    }
    const auto place = example.graph.outputs.find(output.name());
    if (place == example.graph.outputs.end()) {
      axes.Add()->set_dim_param(batch);
      std::rotate(axes.pointer_begin(), axes.pointer_end() - 1, axes.pointer_end());
    } else if (auto& axis = axes[place->second.axis]; axis.dim_param().empty()) {
      shape[place->second.axis] == 1 ? axis.set_dim_param(batch) : axis.clear_value();
    }
  }
  graph.clear_value_info();
}

/// Gives `graph` the rewritten nodes, and `old` what it takes to undo that. Returns the letters.
std::string replace_nodes(proto::GraphProto& graph, Rewritten& rewritten, proto::GraphProto& old) {
  // ONNX Runtime warns of each constant that nothing reads, such as the former axes of a Squeeze.
  Names read;
  for (const auto& node : rewritten.graph.node())
    read.insert(node.input().begin(), node.input().end());
  for (const auto& output : graph.output()) read.insert(output.name());
  remove_where(*graph.mutable_initializer(), [&](const proto::TensorProto& tensor) {
    if (!read.contains(tensor.name())) *old.add_initializer() = tensor;
    return !read.contains(tensor.name());
  });

  std::string letters;
  google::protobuf::RepeatedPtrField<proto::NodeProto> nodes;
  for (int i = 0; proto::NodeProto & node : *rewritten.graph.mutable_node()) {
    const int origin = rewritten.origins[i++];
    if (node.op_type() == "Constant" && !read.contains(node.output(0))) {
      if (origin == Rewritten::kAdded) continue;
      letters += kDroppedNode;
      *old.add_node() = node;
      continue;
    }
    if (origin == Rewritten::kAdded) {
      letters += kAddedNode;
    } else if (graph.node(origin).SerializeAsString() == node.SerializeAsString()) {
      letters += kKeptNode;
    } else {
      letters += kChangedNode;
      copy_work(graph.node(origin), *old.add_node());
    }
    nodes.Add(std::move(node));
  }
  graph.mutable_node()->Swap(&nodes);
  return letters;
}

}  // namespace

void open_batch(proto::ModelProto& model, const Network& network) {
  remove_where(*model.mutable_metadata_props(), [](auto& e) { return e.key() == kBatchKey; });
  proto::GraphProto& graph = *model.mutable_graph();
  if (!declared_batch(graph)) return;
  std::unique_ptr<Example> example;
  Vectorized vectorized;
  try {
    const std::vector<Var> inputs = example_inputs(network);
    if (network.tried_shape) inputs[0].resize(*network.tried_shape);
    example = example_of(network, graph, inputs);
    vectorized = vectorize(graph, example->graph, example->trace);
  } catch (const OutOfMemory&) {
    throw;
  } catch (const Error&) {
    return;
  }
  name_outputs(graph, vectorized);
  proto::ModelProto old;
  *old.mutable_graph()->mutable_input() = graph.input();
  *old.mutable_graph()->mutable_output() = graph.output();
  const std::string letters = replace_nodes(graph, vectorized.nodes, *old.mutable_graph());
  const bool is_kept = letters.find_first_not_of(kKeptNode) == std::string::npos;
  if (!is_kept || declared_batch(graph) > 0) declare_open_batch(graph, *example);
  if (is_kept) return;
  proto::StringStringEntryProto& entry = *model.add_metadata_props();
  entry.set_key(std::string(kBatchKey));
  entry.set_value(
      fmt::format("{} {} {}", checksum_of(graph), letters, to_hex(old.SerializeAsString())));
}

void restore_batch(proto::ModelProto& model) {
  std::string checksum;
  std::string letters;
  std::string digits;
  remove_where(*model.mutable_metadata_props(), [&](const auto& entry) {
    if (entry.key() == kBatchKey)
      std::istringstream(entry.value()) >> checksum >> letters >> digits;
    return entry.key() == kBatchKey;
  });
  if (checksum.empty() || checksum != checksum_of(model.graph())) return;

  proto::GraphProto& graph = *model.mutable_graph();
  const std::vector<std::byte> bytes = from_hex(digits);
  proto::ModelProto old;
  const Index dropped = std::ranges::count(letters, kDroppedNode);
  expect(check_fields(bytes) && old.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())) &&
             std::ssize(letters) - dropped == graph.node_size() &&
             std::ranges::count(letters, kChangedNode) + dropped == old.graph().node_size(),
         "its metadata '{}' is damaged", kBatchKey);
  google::protobuf::RepeatedPtrField<proto::NodeProto> nodes;
  auto written = graph.mutable_node()->begin();
  auto former = old.graph().node().begin();
  for (const char letter : letters) {
    if (letter == kDroppedNode) {
      *nodes.Add() = *former++;
      continue;
    }
    proto::NodeProto& node = *written++;
    if (letter == kChangedNode) copy_work(*former++, node);
    if (letter != kAddedNode) nodes.Add(std::move(node));
  }
  graph.mutable_initializer()->MergeFrom(old.graph().initializer());
  graph.mutable_node()->Swap(&nodes);
  *graph.mutable_input() = old.graph().input();
  *graph.mutable_output() = old.graph().output();
  graph.clear_value_info();
}

}  // namespace gradine::io::onnx
