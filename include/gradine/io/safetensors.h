// Named tensors in the safetensors format. Part of gradine::io.
#pragma once

#include <gradine/layers.h>

#include <filesystem>
#include <map>

namespace gradine::io {

struct Archive {
  std::map<std::string, Tensor> tensors{};
  std::map<std::string, std::string> metadata{};
};

// All of these throw `FileError`.

/// Tensors are stored row-major. The file is replaced whole or not at all.
GRADINE_API void write_safetensors(const std::filesystem::path& file, const Archive& archive);
GRADINE_API Archive read_safetensors(const std::filesystem::path& file);

/// Throws now what writing the file would throw later, as far as can be told, and changes nothing.
GRADINE_API void require_writable(const std::filesystem::path& file);

/// A model's state under PyTorch's names.
GRADINE_API void save(const nn::Layer& model, const std::filesystem::path& file,
                      const std::map<std::string, std::string>& metadata = {});
/// The file must hold all of the model's state, at the same shapes; otherwise nothing changes.
GRADINE_API void load(nn::Layer& model, const std::filesystem::path& file);

}  // namespace gradine::io
