// What safetensors files of a model's state and checkpoints share.
#pragma once

#include <gradine/layers.h>

#include <map>

#include "io/file.h"

namespace gradine::io {

/// A checkpoint's tensor of bytes that is the model as an ONNX file.
inline constexpr const char* kNetworkTensor = "network/onnx";
/// That tensor, or `Tensor()` for a file that is no checkpoint. Throws for one that lacks it.
Tensor network_in_checkpoint(const Path& file);

/// The model's state under the names that it has in a file.
std::map<std::string, Var> stored_state(const Path& file, const nn::Layer& model);

/// Checks that the header agrees with the file's size, and reads no tensor.
std::map<std::string, std::string> read_metadata(const Path& file);

}  // namespace gradine::io
