// What the rules for parameters ask about an initialiser. docs/models.md states those rules.
#pragma once

#include "io/onnx/links.h"

namespace gradine::io::onnx {

/// What `to_onnx` writes in the doc string of a tensor that its layer trains, and of other state.
inline constexpr const char* kParameterMark = "gradine.parameter";
inline constexpr const char* kBufferMark = "gradine.buffer";

inline bool has_known_role(const proto::TensorProto& tensor) {
  return tensor.doc_string() == kParameterMark || tensor.doc_string() == kBufferMark;
}

/// It is filled with one value.
bool is_uniform(const proto::TensorProto& tensor);

/// True for a name such as "blocks.0.gain", and false for those that exporters make up.
inline bool is_member_name(std::string_view name) {
  return name.find('.') != std::string::npos && name.find_first_of("/:") == std::string::npos;
}

/// Checkpoints of version 1 hold the tensors that simpler rules gave.
inline bool has_first_rules(const Network& network) { return network.checkpoint_version == 1; }

/// The initialisers that PyTorch's newer exporter has computed from no parameter at all, such as
/// anchors, masks and tables of sines.
Names find_tables(const proto::GraphProto& graph);

/// The initialisers that look like parameters, but that no optimiser may change.
Names find_buffers(const Network& network);

}  // namespace gradine::io::onnx
