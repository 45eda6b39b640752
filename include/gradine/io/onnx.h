// ONNX networks as layers. Part of gradine::io. docs/onnx.md lists the operators and the limits.
//
//   gr::io::OnnxModel model = gr::io::read_onnx("resnet18.onnx");
//   model.replace_classifier(5);
//   model.freeze("layer1");
//   ...train it like any other layer...
//   gr::io::write_onnx("tuned.onnx", model);
#pragma once

#include <gradine/layers.h>

#include <filesystem>
#include <map>
#include <optional>

namespace gradine::io {

namespace onnx {
struct Access;
struct Network;
}  // namespace onnx

/// A node of the network that computes with the input.
struct OnnxLayer {
  /// As in PyTorch where the file tells: "layer1.0.conv1". Otherwise the node's own name.
  std::string name;
  /// ONNX's operator, such as "Conv".
  std::string op;
  /// Frozen ones too, under their names in the file.
  std::vector<nn::NamedVar> parameters;
  Var output;
  /// It has parameters, and none of them trains.
  bool frozen = false;
};

/// A network from `read_onnx`, `parse_onnx` or `to_onnx`.
///
/// Calling it gives the first output without a final softmax: a classifier's logits, [N, classes].
/// At any batch size, each example gets what it gets alone. Only a file that mixes the examples of
/// its fixed batch throws `Unsupported` at others. It starts in training mode, in which batch norm
/// updates its statistics and dropout drops. `state()` has the names that the file has.
///
/// A change to the model leaves alone the expressions and the optimisers that are already built.
class GRADINE_API OnnxModel : public nn::Layer {
 public:
  OnnxModel(OnnxModel&&) noexcept;
  OnnxModel& operator=(OnnxModel&&) noexcept;
  ~OnnxModel() override;

  /// Of one example of the first input, such as {3, 224, 224}. An extent left open is -1.
  Shape input_shape() const;
  /// Makes the first input take examples of this shape, for `input_shape()` and in what is written.
  /// Open extents stay open, and the outputs follow. Throws `InvalidArgument`, and changes nothing,
  /// if the network cannot take them.
  void set_input_shape(const Shape& example);
  /// Of the parameters: f32 or f64.
  DType dtype() const;

  /// All of the file's outputs, a final softmax too, from all of its inputs, in the file's order.
  std::vector<Var> outputs(const std::vector<Var>& inputs) const override;
  /// In the order in which they run, with their outputs for the batch `x`. Without `x`, for one
  /// example of `input_shape()` in evaluation mode, where an open extent counts as 224.
  std::vector<OnnxLayer> layers(const Var& x = {}) const;

  /// The classifier is the last Gemm, MatMul or Conv before the first output, with the bias or the
  /// norm that follows it. There may be several, whose results are averaged. These two throw
  /// `Unsupported` if there is none.
  std::int64_t classes() const;
  /// The first one's name among `layers()`.
  std::string classifier() const;
  /// Gives the classifier new parameters for this many classes, drawn as `nn::Linear` draws them.
  /// They keep their names, and are not frozen. A network without a classifier gets one.
  /// `fit_to_classes`, in account.h, also keeps what the model knows of classes that stay.
  void replace_classifier(std::int64_t classes, std::uint64_t seed = 0);

  /// `name` is a layer's or a parameter's, or the start of some up to a dot or a slash: "layer1"
  /// takes in "layer1.0.conv1", but not "layer10". "" is the whole model. Any other name that
  /// matches nothing throws `InvalidArgument`.
  ///
  /// A parameter that several layers share is frozen for all of them. Frozen parameters leave
  /// `parameters()`, and stay in `state()`.
  void freeze(std::string_view name, bool frozen = true);
  /// Freezes all parameters but the classifier's, and the statistics before it. Throws as
  /// `classifier` does.
  void freeze_backbone();
  /// Such batch norm uses its running statistics in training mode too, and does not update them.
  void freeze_statistics(std::string_view name, bool frozen = true);

  /// The file's `metadata_props`. What is here is written.
  std::map<std::string, std::string> metadata;

  /// What `write_onnx` writes: the network for inference, with the present values in one piece.
  std::vector<std::byte> serialize() const;

 private:
  friend struct onnx::Access;

  explicit OnnxModel(std::unique_ptr<onnx::Network> network);

  Var forward(const Var& x) const override;
  void register_state();

  std::unique_ptr<onnx::Network> network_;
};

struct OnnxOptions {
  /// Of the parameters and the arithmetic: f32 or f64. None means f64 if the file's first input
  /// is, and otherwise f32. The file's own types are written back.
  std::optional<DType> dtype{};
  /// Decides what dropout drops.
  std::uint64_t seed = 0;
  /// The rules that tell parameters from buffers are those with which checkpoints of this version
  /// were written. Give 1 only to load such a checkpoint.
  int checkpoint_version = 2;
};

/// Reads an ONNX file, or the network that a checkpoint holds.
/// Throws `FileError` for a file that is no valid model, and `Unsupported`, with all of them in
/// one message, for operators that Gradine lacks. Every message names the file.
GRADINE_API OnnxModel read_onnx(const std::filesystem::path& file, const OnnxOptions& options = {});
/// The same from memory, where there can be no external data. The bytes are not kept.
GRADINE_API OnnxModel parse_onnx(std::span<const std::byte> bytes, const OnnxOptions& options = {});

/// A copy of any layer as it is in evaluation mode, for examples of this shape, such as
/// {1, 28, 28}, in batches of any size. Throws `Unsupported` for operators that ONNX lacks.
GRADINE_API OnnxModel to_onnx(nn::Layer& model, const Shape& example);

/// The file is replaced whole or not at all. Throws `FileError`.
GRADINE_API void write_onnx(const std::filesystem::path& file, const OnnxModel& model);

}  // namespace gradine::io
