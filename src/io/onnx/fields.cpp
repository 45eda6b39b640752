// A walk over a model's bytes. A field of two of them may take hundreds in memory.
#include <google/protobuf/io/coded_stream.h>

#include "io/onnx/proto.h"

namespace gradine::io::onnx {
namespace {

using google::protobuf::io::CodedInputStream;

constexpr int kMaxFields = 1 << 22;

/// The messages of onnx.proto that may hold any number of fields, themselves or further in.
enum class Message : std::uint8_t {
  model,
  training,
  function,
  graph,
  node,
  attribute,
  sparse,
  value,
  type,
  typed,
  holder,
  flat
};

struct Nesting {
  Message outer;
  std::initializer_list<int> fields;
  Message inner;
};

std::optional<Message> message_in(Message outer, int field) {
  using enum Message;
  static const Nesting all[] = {{model, {7}, graph},         {model, {20}, training},
                                {model, {25}, function},     {training, {1, 2}, graph},
                                {function, {7}, node},       {function, {11}, attribute},
                                {function, {12}, value},     {graph, {1}, node},
                                {graph, {5, 14}, flat},      {graph, {11, 12, 13}, value},
                                {graph, {15}, sparse},       {node, {5}, attribute},
                                {attribute, {5, 10}, flat},  {attribute, {6, 11}, graph},
                                {attribute, {14, 15}, type}, {attribute, {22, 23}, sparse},
                                {sparse, {1, 2}, flat},      {value, {2}, type},
                                {type, {1, 8}, typed},       {type, {4, 5, 9}, holder},
                                {holder, {1, 2}, type},      {typed, {2}, flat}};
  for (const Nesting& one : all) {
    if (one.outer == outer && std::ranges::count(one.fields, field) > 0) return one.inner;
  }
  return {};
}

/// The low three bits of a tag, as protobuf's encoding defines them. ONNX uses no others.
enum WireType : std::uint8_t { kVarint = 0, kFixed64 = 1, kSized = 2, kFixed32 = 5 };

bool skip_number(CodedInputStream& stream, std::uint32_t type) {
  std::uint64_t ignored = 0;
  if (type == kVarint) return stream.ReadVarint64(&ignored);
  return (type == kFixed64 || type == kFixed32) && stream.Skip(type == kFixed64 ? 8 : 4);
}

bool walk(CodedInputStream& stream, Message message, int depth, int& fields) {
  expect<Unsupported>(depth <= kMaxNesting, "its messages nest deeper than the limit of {}",
                      kMaxNesting);
  while (stream.BytesUntilLimit() > 0) {
    const std::uint32_t tag = stream.ReadTag();
    if (tag == 0) return false;
    if ((tag & 7) != kSized) {
      if (!skip_number(stream, tag & 7)) return false;
      continue;
    }
    expect<Unsupported>(++fields <= kMaxFields,
                        "it has more names, nodes and attributes than the limit of {}", kMaxFields);
    int size = 0;
    if (!stream.ReadVarintSizeAsInt(&size) || size > stream.BytesUntilLimit()) return false;
    const auto outer = stream.PushLimit(size);
    const std::optional<Message> inner = message_in(message, static_cast<int>(tag >> 3));
    if (inner ? !walk(stream, *inner, depth + 1, fields) : !stream.Skip(size)) return false;
    stream.PopLimit(outer);
  }
  return true;
}

}  // namespace

bool check_fields(std::span<const std::byte> model) {
  const auto size = static_cast<int>(model.size());
  CodedInputStream stream(reinterpret_cast<const std::uint8_t*>(model.data()), size);
  stream.PushLimit(size);
  int fields = 0;
  return walk(stream, Message::model, 0, fields);
}

}  // namespace gradine::io::onnx
