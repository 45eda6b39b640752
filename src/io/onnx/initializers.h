// What the rules for parameters ask about an initialiser. docs/models.md states those rules.
#pragma once

#include "io/onnx/links.h"

namespace gradine::io::onnx {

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
