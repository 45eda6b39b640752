// ONNX's messages, and what all parts of the importer and the exporter share.
//
// Debian's onnx.proto is of IR version 8. Protobuf carries newer fields along as bytes, so they are
// written back as they came.
#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gradine/gradine.h>
#include <gradine/operation.h>
#include <onnx.pb.h>

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "io/file.h"

namespace gradine::io::onnx {

namespace proto = ::onnx;

using Index = std::int64_t;
using Integers = std::vector<Index>;
using Names = std::unordered_set<std::string>;

// The limits of docs/limits.md.
inline constexpr Index kOldestOpset = 7;
inline constexpr Index kNewestOpset = 29;
/// Protobuf's own limit for a message.
inline constexpr Index kMaxBytes = (Index{1} << 31) - 1;
inline constexpr int kMaxNodes = 100'000;
/// Inputs of one node, and likewise its outputs.
inline constexpr int kMaxEdges = 1024;
/// Of messages, and likewise of calls of functions.
inline constexpr int kMaxNesting = 64;
inline constexpr Index kMaxExtent = (Index{1} << 31) - 1;
inline constexpr Index kMaxClasses = 1 << 22;
/// Elements of one value that is computed while the network is built, and all that are read or
/// made for that.
inline constexpr Index kMaxKnown = 1 << 20;
inline constexpr Index kMaxKnownInAll = 1 << 26;

// Errors are thrown without the file's name. `within` adds it, and the node's.

template <class Kind = InvalidArgument, class... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> pattern, Args&&... args) {
  throw Kind(fmt::format(pattern, std::forward<Args>(args)...));
}

template <class Kind = InvalidArgument, class... Args>
void expect(bool holds, fmt::format_string<Args...> pattern, Args&&... args) {
  if (!holds) refuse<Kind>(pattern, std::forward<Args>(args)...);
}

/// Calls `work`, and puts `place` before the message of any error. What was an `InvalidArgument`
/// becomes an `Invalid`.
template <class Invalid = InvalidArgument, class Work>
auto within(const std::string& place, const Work& work) {
  try {
    return work();
  } catch (const InvalidArgument& error) {
    fail<Invalid>(place, "{}", error.what());
  } catch (const Unsupported& error) {
    fail<Unsupported>(place, "{}", error.what());
  } catch (const OutOfMemory& error) {
    fail<OutOfMemory>(place, "{}", error.what());
  } catch (const std::bad_alloc&) {
    fail<OutOfMemory>(place, "out of memory");
  }
}

// ONNX's names for our enumerators, in their order.
inline constexpr std::array<std::string_view, 3> kGridModes{"linear", "nearest", "cubic"};
inline constexpr std::array<std::string_view, 3> kGridPaddings{"zeros", "border", "reflection"};
inline constexpr std::array<std::string_view, 5> kScatterReductions{"none", "add", "mul", "max",
                                                                    "min"};

/// The enumerator of the name that an attribute has `given`.
template <class Enum>
Enum choice(std::string_view attribute, std::string_view given,
            std::span<const std::string_view> names) {
  const auto found = std::ranges::find(names, given);
  expect(found != names.end(), "{} is '{}', expected one of {}", attribute, given,
         fmt::join(names, ", "));
  return static_cast<Enum>(found - names.begin());
}

inline void check_file_size(std::uintmax_t bytes) {
  expect<Unsupported>(bytes <= kMaxBytes, "it takes {} bytes, and the limit is {}", bytes,
                      kMaxBytes);
}

/// Throws for a model whose fields are too many or nest too deeply, before protobuf gives each its
/// memory. Returns false if they do not fit in the bytes.
bool check_fields(std::span<const std::byte> model);

/// As in "node 'conv1' (Conv)".
std::string describe(const proto::NodeProto& node);

/// The node's input, or "" if it has none there.
const std::string& input_name(const proto::NodeProto& node, int position);
/// Null if there is none. Throws if it has another type.
const proto::AttributeProto* find_attribute(const proto::NodeProto& node, std::string_view name,
                                            proto::AttributeProto::AttributeType type);
Index integer_attribute(const proto::NodeProto& node, std::string_view name, Index otherwise);
/// The contents of each field of this number, be it one that Debian's onnx.proto lacks. For
/// messages whose fields are all strings or messages.
std::vector<std::string> fields_numbered(const google::protobuf::MessageLite& message, int number);
/// An entry of the message's `metadata_props`, which came with IR version 10, or "".
std::string node_metadata(const proto::NodeProto& node, std::string_view key);
std::string graph_metadata(const proto::GraphProto& graph, std::string_view key);
std::string value_metadata(const proto::ValueInfoProto& value, std::string_view key);

/// `wanted`, or that with a number after it, whichever is not yet in `taken`. It then is.
std::string fresh_name(const std::string& wanted, Names& taken);
/// The names of all inputs, initialisers and results.
Names value_names(const proto::GraphProto& graph);

template <class Message, class Predicate>
void remove_where(google::protobuf::RepeatedPtrField<Message>& field, const Predicate& predicate) {
  int kept = 0;
  for (int i = 0; i < field.size(); ++i) {
    if (!predicate(field[i])) field.SwapElements(kept++, i);
  }
  field.DeleteSubrange(kept, field.size() - kept);
}

}  // namespace gradine::io::onnx
