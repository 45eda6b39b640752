// Pretrained networks by name. Part of gradine::io. docs/pretrained.md lists the architectures.
//
//   gr::io::OnnxModel model = gr::io::read_model("timm/resnet18.a1_in1k");
#pragma once

#include <gradine/io/onnx.h>

#include <functional>

namespace gradine::io {

/// How far the download of one file has come.
struct Download {
  std::string_view file;
  std::uint64_t bytes = 0;
  /// 0 where the server does not tell.
  std::uint64_t total = 0;
  bool is_done = false;
};

struct ModelOptions {
  OnnxOptions onnx{};
  /// The height and the width of the pictures that a network from a config is built for, in place
  /// of its own. A transformer's position embeddings are resized to match.
  std::optional<Shape> size{};
  /// What it throws ends the download, which then leaves nothing behind.
  std::function<void(const Download&)> on_download{};
};

/// True for OWNER/NAME, unless that ends as the name of a model's file does.
GRADINE_API bool is_repository_name(std::string_view name);

/// Reads a file as `read_onnx` does, or a folder that is laid out as a Hugging Face repository. If
/// there is neither, `name` is a repository on the hub, whose files are taken from the hub's local
/// cache, or else downloaded into it. The model's metadata has its own size, scaling and classes.
///
/// Throws `FileError` for what cannot be fetched or read, and `Unsupported` for other
/// architectures.
GRADINE_API OnnxModel read_model(const std::string& name, const ModelOptions& options = {});

}  // namespace gradine::io
