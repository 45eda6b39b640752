// Changing what an ONNX network gives: its feature maps, new heads on them, and other classes in
// its last layer. Part of gradine::io.
//
//   const auto maps = gr::io::feature_maps(model, account);
//   MyHead head(init, maps);  // It calls maps[i].as_nchw on each of its inputs.
//   gr::io::replace_outputs(model, account, {maps[0].value, maps[1].value}, head, {"logits"});
#pragma once

#include <gradine/io/account.h>

namespace gradine::io {

/// A value inside a network that has features for each place of a grid over the picture.
struct GRADINE_API FeatureMap {
  enum class Form : std::uint8_t { nchw, nhwc, tokens };

  /// The value of a batch as [N, channels, height, width].
  Var as_nchw(const Var& x) const;

  /// Its name in the graph, and that of the last layer with weights before it.
  std::string value;
  std::string layer;
  std::int64_t channels = 0;
  std::int64_t height = 0;
  std::int64_t width = 0;
  Form form = Form::nchw;
  /// Those before the grid's, such as a class token.
  std::int64_t other_tokens = 0;
};

// In all of these, the network takes pictures as the account says. They throw `InvalidArgument` if
// it cannot.

/// The network's last word at each resolution, from the finest to the coarsest.
GRADINE_API std::vector<FeatureMap> feature_maps(const OnnxModel& model,
                                                 const ModelAccount& account);

/// All outputs for pictures [N, C, H, W], whatever the network's layout, in its present mode. A
/// further input, which must be a mask of the pixels such as DETR's, is all ones.
GRADINE_API std::vector<Var> outputs_for(const OnnxModel& model, const ModelAccount& account,
                                         const Var& pictures);

struct OutputName {
  std::string name;
  /// The value before a final softmax, sigmoid or argmax, or else the output itself.
  std::string logits;
};
GRADINE_API std::vector<OutputName> output_names(const OnnxModel& model);

/// Makes the network give `head.outputs(values)` under these names and nothing else, and drops what
/// that does not need. The head is copied as `to_onnx` does. Nothing is frozen afterwards.
GRADINE_API void replace_outputs(OnnxModel& model, const ModelAccount& account,
                                 const std::vector<std::string>& values, nn::Layer& head,
                                 const std::vector<std::string>& names, std::uint64_t seed = 0);

/// The last Gemm, MatMul or Conv before the first output, with what follows it.
struct LastLayer {
  std::int64_t rows = 0;
  /// Their names in `state()`.
  std::vector<std::string> weights;
};
/// Nothing if the first output is a residual stream, or has passed a rectifier as features have.
GRADINE_API std::optional<LastLayer> last_layer(const OnnxModel& model);
/// Gives that layer one row for each of `rows`: the old one of that number, or for -1 a new one.
/// Throws `Unsupported` if the graph allows no other number of them.
GRADINE_API void replace_rows(OnnxModel& model, const ModelAccount& account,
                              const std::vector<std::int64_t>& rows, std::uint64_t seed = 0);

/// The names that the model's metadata, Gradine's or another tool's, has for just so many classes.
GRADINE_API std::vector<std::string> class_names(const OnnxModel& model, std::int64_t count);

}  // namespace gradine::io
