#include <regex>

#include "io/file.h"
#include "io/hub/architectures.h"

namespace gradine::io::hub {
namespace {

Var halved(const Var& x) { return max_pool(x, {.kernel = 3, .stride = 2, .padding = 1}); }

Var pooled_logits(Weights& weights, const std::string& head, const Var& x) {
  const Var features = flatten(global_avg_pool(x));
  return weights.has_layer(head) ? weights.linear(head, features) : features;
}

/// One convolution, or three in a deep stem.
Var timm_stem(Weights& weights, Var x) {
  if (weights.has_layer("conv1")) {
    x = weights.conv("conv1", x, 2);
  } else {
    x = relu(weights.batch_norm("conv1.1", weights.conv("conv1.0", x, 2)));
    x = relu(weights.batch_norm("conv1.4", weights.conv("conv1.3", x)));
    x = weights.conv("conv1.6", x);
  }
  return halved(relu(weights.batch_norm("bn1", x)));
}

/// A shortcut with three layers averages first, and its convolution has no stride.
Var timm_shortcut(Weights& weights, const std::string& name, Var x, std::int64_t stride) {
  if (weights.has_layer(name + "0")) {
    return weights.batch_norm(name + "1", weights.conv(name + "0", x, stride));
  }
  if (!weights.has_layer(name + "2")) return x;
  if (stride > 1) x = avg_pool(x, {.kernel = 2, .round_up = true, .count_padding = false});
  return weights.batch_norm(name + "2", weights.conv(name + "1", x));
}

Var timm_block(Weights& weights, const std::string& block, const Var& x, std::int64_t stride) {
  const int layers = weights.has_layer(block + "conv3") ? 3 : 2;
  Var y = x;
  for (int i = 1; i <= layers; ++i) {
    y = weights.conv(fmt::format("{}conv{}", block, i), y, i == layers - 1 ? stride : 1);
    y = weights.batch_norm(fmt::format("{}bn{}", block, i), y);
    if (i < layers) y = relu(y);
  }
  if (weights.has_layer(block + "se.fc1")) {
    const Var squeezed = relu(weights.conv(block + "se.fc1", global_avg_pool(y)));
    y = y * sigmoid(weights.conv(block + "se.fc2", squeezed));
  }
  return relu(y + timm_shortcut(weights, block + "downsample.", x, stride));
}

Var normalized_conv(Weights& weights, const std::string& name, const Var& x, std::int64_t stride) {
  return weights.batch_norm(name + ".normalization",
                            weights.conv(name + ".convolution", x, stride));
}

Var transformers_block(Weights& weights, const std::string& block, const Var& x,
                       std::int64_t stride, bool strides_first) {
  const int layers = weights.has_layer(block + "layer.2.convolution") ? 3 : 2;
  const int strided = strides_first ? 0 : layers - 2;
  Var y = x;
  for (int i = 0; i < layers; ++i) {
    y = normalized_conv(weights, fmt::format("{}layer.{}", block, i), y, i == strided ? stride : 1);
    if (i + 1 < layers) y = relu(y);
  }
  const bool projects = weights.has_layer(block + "shortcut.convolution");
  return relu(y + (projects ? normalized_conv(weights, block + "shortcut", x, stride) : x));
}

}  // namespace

/// Others of the family, such as those with blur pooling, differ in ways that no weight shows.
bool is_timm_resnet(const std::string& architecture) {
  static const std::regex names(R"((wide_)?(se)?resne(t|xt)\d+[cdst]?(_2|_\d+x\d+d)?)");
  return architecture.size() < 40 && std::regex_match(architecture, names);
}

Var timm_resnet(const nlohmann::json& config, Weights& weights, const Var& pictures) {
  const bool averages = config.value("global_pool", "avg") == "avg";
  if (!averages || !config.value("model_args", nlohmann::json()).empty()) {
    throw Unsupported("its config changes the architecture; export the network to ONNX");
  }
  Var x = timm_stem(weights, pictures);
  for (int stage = 1; stage <= 4; ++stage) {
    for (int i = 0; i == 0 || weights.has_layer(fmt::format("layer{}.{}.conv1", stage, i)); ++i) {
      x = timm_block(weights, fmt::format("layer{}.{}.", stage, i), x, stage > 1 && i == 0 ? 2 : 1);
    }
  }
  return pooled_logits(weights, "fc", x);
}

Var resnet(const nlohmann::json& config, Weights& weights, const Var& pictures) {
  if (config.value("hidden_act", "relu") != "relu") {
    throw Unsupported("its hidden_act is not relu; export the network to ONNX");
  }
  const std::string body = weights.has_layer("embedder.embedder.convolution") ? "" : "resnet.";
  const auto block = [&](int stage, int i) {
    return fmt::format("{}encoder.stages.{}.layers.{}.", body, stage, i);
  };
  const auto exists = [&](int stage, int i) {
    return weights.has_layer(block(stage, i) + "layer.0.convolution");
  };
  Var x = halved(relu(normalized_conv(weights, body + "embedder.embedder", pictures, 2)));
  for (int stage = 0; exists(stage, 0); ++stage) {
    const bool shrinks = stage > 0 || config.value("downsample_in_first_stage", false);
    for (int i = 0; exists(stage, i); ++i) {
      x = transformers_block(weights, block(stage, i), x, shrinks && i == 0 ? 2 : 1,
                             config.value("downsample_in_bottleneck", false));
    }
  }
  return pooled_logits(weights, "classifier.1", x);
}

}  // namespace gradine::io::hub
