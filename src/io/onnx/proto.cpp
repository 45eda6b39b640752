#include "io/onnx/proto.h"

#include <google/protobuf/io/coded_stream.h>

#include <utility>

namespace gradine::io::onnx {
namespace {

/// `number` is that of the message's field `metadata_props`.
std::string metadata_entry(const google::protobuf::MessageLite& message, int number,
                           std::string_view key) {
  for (const std::string& field : fields_numbered(message, number)) {
    proto::StringStringEntryProto entry;
    if (entry.ParseFromString(field) && entry.key() == key) return entry.value();
  }
  return {};
}

}  // namespace

std::vector<std::string> fields_numbered(const google::protobuf::MessageLite& message, int number) {
  // A tag is a field's number and three bits, which are 2 for strings and messages.
  constexpr std::uint32_t kSized = 2;
  const std::string bytes = message.SerializeAsString();
  google::protobuf::io::CodedInputStream stream(reinterpret_cast<const std::uint8_t*>(bytes.data()),
                                                static_cast<int>(bytes.size()));
  std::vector<std::string> fields;
  for (std::uint32_t tag = stream.ReadTag(); (tag & 7) == kSized; tag = stream.ReadTag()) {
    int size = 0;
    std::string field;
    if (!stream.ReadVarintSizeAsInt(&size) || !stream.ReadString(&field, size)) break;
    if (std::cmp_equal(tag >> 3, number)) fields.push_back(std::move(field));
  }
  return fields;
}

std::string describe(const proto::NodeProto& node) {
  const bool nameless = node.name().empty() && node.output_size() > 0;
  return fmt::format("node '{}' ({})", excerpt(nameless ? node.output(0) : node.name()),
                     excerpt(node.op_type()));
}

const std::string& input_name(const proto::NodeProto& node, int position) {
  static const std::string none;
  return position < node.input_size() ? node.input(position) : none;
}

const proto::AttributeProto* find_attribute(const proto::NodeProto& node, std::string_view name,
                                            proto::AttributeProto::AttributeType type) {
  for (const proto::AttributeProto& attribute : node.attribute()) {
    if (attribute.name() != name) continue;
    expect(attribute.type() == type, "the attribute {} is {}, expected {}", name,
           proto::AttributeProto::AttributeType_Name(attribute.type()),
           proto::AttributeProto::AttributeType_Name(type));
    return &attribute;
  }
  return nullptr;
}

Index integer_attribute(const proto::NodeProto& node, std::string_view name, Index otherwise) {
  const proto::AttributeProto* attribute = find_attribute(node, name, proto::AttributeProto::INT);
  return attribute != nullptr ? attribute->i() : otherwise;
}

std::string node_metadata(const proto::NodeProto& node, std::string_view key) {
  return metadata_entry(node, 9, key);
}

std::string graph_metadata(const proto::GraphProto& graph, std::string_view key) {
  return metadata_entry(graph, 16, key);
}

std::string value_metadata(const proto::ValueInfoProto& value, std::string_view key) {
  return metadata_entry(value, 4, key);
}

std::string fresh_name(const std::string& wanted, Names& taken) {
  std::string name = wanted;
  for (std::size_t n = taken.size(); !taken.insert(name).second; ++n) {
    name = fmt::format("{}_{}", wanted, n);
  }
  return name;
}

Names value_names(const proto::GraphProto& graph) {
  Names names;
  for (const auto& input : graph.input()) names.insert(input.name());
  for (const auto& tensor : graph.initializer()) names.insert(tensor.name());
  for (const auto& node : graph.node()) names.insert(node.output().begin(), node.output().end());
  return names;
}

}  // namespace gradine::io::onnx
