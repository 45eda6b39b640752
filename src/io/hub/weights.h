// The tensors of a pretrained network, as the layers that use them.
#pragma once

#include <gradine/gradine.h>
#include <gradine/io/safetensors.h>

namespace gradine::io::hub {

/// A tensor becomes an f32 leaf when it is first used. A layer's name is that of its tensors,
/// without
/// ".weight" or ".bias". All of these throw `InvalidArgument` for a tensor that is missing.
class Weights {
 public:
  explicit Weights(Archive archive) : tensors_(std::move(archive.tensors)) {}

  bool has(const std::string& name) const;
  bool has_layer(const std::string& layer) const { return has(layer + ".weight"); }
  bool is_unused(const std::string& name) const { return !leaves_.contains(name); }
  Var parameter(const std::string& name) { return leaf(name, true); }
  /// Before its first use, these give a tensor's values, and replace them.
  Var constant(const std::string& name) const;
  void replace(const std::string& name, const Var& value);
  /// The network does not use those that begin so.
  void drop(const std::string& prefix);

  /// Its padding keeps the size at a stride of 1, and its groups follow from the weights.
  Var conv(const std::string& layer, const Var& x, std::int64_t stride = 1);
  /// Its kernel is its stride.
  Var patches(const std::string& layer, const Var& x);
  Var linear(const std::string& layer, const Var& x);
  Var batch_norm(const std::string& layer, const Var& x);
  Var layer_norm(const std::string& layer, const Var& x, double epsilon);

  /// Throws `Unsupported` if a floating tensor has not been used, since the network is then
  /// another.
  void require_all_used() const;
  const std::vector<nn::NamedVar>& parameters() const { return parameters_; }
  const std::vector<nn::NamedVar>& statistics() const { return statistics_; }

 private:
  Var leaf(const std::string& name, bool trains);
  Var kernel_of(const std::string& layer);
  /// `Var()` if the layer has none.
  Var bias_of(const std::string& layer);

  /// Those that are no leaves yet.
  std::map<std::string, Tensor> tensors_;
  std::map<std::string, Var> leaves_;
  std::vector<nn::NamedVar> parameters_;
  std::vector<nn::NamedVar> statistics_;
};

}  // namespace gradine::io::hub
