// A walk over a model's bytes. A field of two of them may take hundreds in memory.
#include <google/protobuf/wire_format_lite.h>

#include "io/onnx/proto.h"

namespace gradine::io::onnx {
namespace {

using google::protobuf::io::CodedInputStream;
using Wire = google::protobuf::internal::WireFormatLite;

constexpr int kMaxFields = 1 << 22;
constexpr int kMaxNesting = 64;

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

bool walk(CodedInputStream& stream, Message message, int depth, int& fields) {
  expect<Unsupported>(depth <= kMaxNesting, "its messages nest deeper than the limit of {}",
                      kMaxNesting);
  while (stream.BytesUntilLimit() > 0) {
    const std::uint32_t tag = stream.ReadTag();
    const Wire::WireType kind = Wire::GetTagWireType(tag);
    if (kind != Wire::WIRETYPE_LENGTH_DELIMITED) {
      if (!Wire::SkipField(&stream, tag)) return false;
      continue;
    }
    expect<Unsupported>(++fields <= kMaxFields,
                        "it has more names, nodes and attributes than the limit of {}", kMaxFields);
    int size = 0;
    if (!stream.ReadVarintSizeAsInt(&size) || size > stream.BytesUntilLimit()) return false;
    const auto outer = stream.PushLimit(size);
    const std::optional<Message> inner = message_in(message, Wire::GetTagFieldNumber(tag));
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
