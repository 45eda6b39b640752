// Named tensors in the safetensors format. Part of gradine::io.
#pragma once

#include <gradine/layers.h>

#include <filesystem>
#include <map>

namespace gradine::io {

/// All that a file holds.
struct Archive {
  std::map<std::string, Tensor> tensors{};
  std::map<std::string, std::string> metadata{};
};

// All of these throw `FileError`, or `OutOfMemory`.

/// Tensors are stored row-major. The file is replaced whole or not at all.
GRADINE_API void write_safetensors(const std::filesystem::path& file, const Archive& archive);
/// Reads the tensors into new memory on the CPU. Those of a type that `DType` lacks, such as BOOL,
/// are left out.
GRADINE_API Archive read_safetensors(const std::filesystem::path& file);

/// Writes a model's `state()`, under PyTorch's names, as `as_utf8` spells them.
GRADINE_API void save_state(const std::filesystem::path& file, const nn::Layer& model,
                            const std::map<std::string, std::string>& metadata = {});
/// The file must hold all of the model's state, at the same shapes, and no other weights; otherwise
/// nothing changes. It may also hold integers and masks, such as PyTorch's `num_batches_tracked`,
/// or be a checkpoint.
GRADINE_API void load_state(const std::filesystem::path& file, nn::Layer& model);

}  // namespace gradine::io
