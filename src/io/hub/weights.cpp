#include "io/hub/weights.h"

#include "io/file.h"

namespace gradine::io::hub {

bool Weights::has(const std::string& name) const {
  return tensors_.contains(name) || leaves_.contains(name);
}

Var Weights::constant(const std::string& name) const {
  const auto found = tensors_.find(name);
  if (found == tensors_.end()) throw InvalidArgument("its weights lack " + name);
  return cast(gradine::constant(found->second), DType::f32);
}

void Weights::replace(const std::string& name, const Var& value) {
  tensors_[name] = ops::reorder(value.storage(), Spec(value.shape()));
}

void Weights::drop(const std::string& prefix) {
  std::erase_if(tensors_, [&](const auto& entry) { return entry.first.starts_with(prefix); });
}

Var Weights::leaf(const std::string& name, bool trains) {
  if (const auto known = leaves_.find(name); known != leaves_.end()) return known->second;
  Var made = gradine::parameter(constant(name).storage());
  tensors_.erase(name);
  (trains ? parameters_ : statistics_).push_back({name, made});
  return leaves_[name] = made;
}

Var Weights::bias_of(const std::string& layer) {
  return has(layer + ".bias") ? parameter(layer + ".bias") : Var();
}

Var Weights::kernel_of(const std::string& layer) {
  Var w = parameter(layer + ".weight");
  if (w.shape().size() == 4 && w.shape().product() > 0) return w;
  throw InvalidArgument(
      fmt::format("{}.weight has shape {}, expected four axes", layer, to_string(w.shape())));
}

Var Weights::conv(const std::string& layer, const Var& x, std::int64_t stride) {
  const Var w = kernel_of(layer);
  return gradine::conv(
      x, w, bias_of(layer),
      {.stride = stride, .padding = w.shape()[2] / 2, .groups = x.shape()[1] / w.shape()[1]});
}

Var Weights::patches(const std::string& layer, const Var& x) {
  const Var w = kernel_of(layer);
  return gradine::conv(x, w, bias_of(layer), {.stride = {w.shape()[2], w.shape()[3]}});
}

Var Weights::linear(const std::string& layer, const Var& x) {
  const Var w = parameter(layer + ".weight");
  return gradine::linear(x, w, bias_of(layer));
}

Var Weights::batch_norm(const std::string& layer, const Var& x) {
  const Var scale = parameter(layer + ".weight");
  const Var bias = parameter(layer + ".bias");
  const Var mean = leaf(layer + ".running_mean", false);
  return gradine::batch_norm(x, scale, bias, mean, leaf(layer + ".running_var", false));
}

Var Weights::layer_norm(const std::string& layer, const Var& x, double epsilon) {
  const Var scale = parameter(layer + ".weight");
  return gradine::layer_norm(x, scale, parameter(layer + ".bias"), {.epsilon = epsilon});
}

void Weights::require_all_used() const {
  for (const auto& [name, tensor] : tensors_) {
    if (!is_floating(tensor.dtype())) continue;
    throw Unsupported(
        fmt::format("its weights have {}, for which its architecture has no use; "
                    "export the network to ONNX",
                    excerpt(name)));
  }
}

}  // namespace gradine::io::hub
