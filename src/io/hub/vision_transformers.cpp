// ViT and DINOv2, which differ in their layers' names, in layer scales and in their heads.
#include <cmath>

#include "io/file.h"
#include "io/hub/architectures.h"

namespace gradine::io::hub {
namespace {

/// What a block's layers are called.
struct BlockNames {
  const char* first_norm;
  const char* second_norm;
  const char* up;
  const char* down;
};

class Encoder {
 public:
  /// `prefix` is that of the body's tensors in a file that also has a head.
  Encoder(const nlohmann::json& config, Weights& weights, const std::string& prefix,
          const BlockNames& names, double usual_epsilon)
      : weights_(weights),
        body_(weights.has("embeddings.cls_token") ? "" : prefix),
        names_(names),
        heads_(config.value("num_attention_heads", std::int64_t{12})),
        epsilon_(config.value("layer_norm_eps", usual_epsilon)) {
    const std::string activation = config.value("hidden_act", "gelu");
    if (activation == "gelu_new" || activation == "gelu_pytorch_tanh") {
      gelu_.form = GeluForm::tanh;
    } else if (activation != "gelu") {
      throw Unsupported("its hidden_act is no GELU; export the network to ONNX");
    }
    // These serve pretraining.
    weights.drop(body_ + "embeddings.mask_token");
    weights.drop(body_ + "pooler.");
  }

  /// [N, tokens, features], with the class token first.
  Var tokens_of(const Var& pictures) const {
    Var x = embedded(pictures);
    for (int i = 0;; ++i) {
      const std::string block = fmt::format("{}encoder.layer.{}.", body_, i);
      if (!weights_.has_layer(block + names_.first_norm)) break;
      x = x + scaled(block + "layer_scale1", attended(block, normed(block + names_.first_norm, x)));
      x = x + scaled(block + "layer_scale2", mixed(block, normed(block + names_.second_norm, x)));
    }
    return normed(body_ + "layernorm", x);
  }

 private:
  Var normed(const std::string& layer, const Var& x) const {
    return weights_.layer_norm(layer, x, epsilon_);
  }

  Var scaled(const std::string& layer, const Var& x) const {
    return weights_.has(layer + ".lambda1") ? x * weights_.parameter(layer + ".lambda1") : x;
  }

  /// Resizes the embeddings of a square of patches to `height` by `width`, as transformers does.
  void fit_positions(const std::string& name, std::int64_t height, std::int64_t width) const {
    if (!weights_.is_unused(name)) return;
    const Var given = weights_.constant(name);
    const Shape shape = given.shape();
    if (shape.size() != 3) throw InvalidArgument(name + " has another rank than 3");
    const auto side = static_cast<std::int64_t>(std::sqrt(std::max<std::int64_t>(shape[1] - 1, 0)));
    if (shape[1] == 1 + height * width && (height == width || shape[1] != 1 + side * side)) return;
    const Var grid = reshape(slice(given, {.axes = 1, .begin = 1}), {1, side, side, shape[2]});
    const Var resized = resize(permute(grid, {0, 3, 1, 2}),
                               {.size = {height, width}, .mode = Interpolation::cubic});
    weights_.replace(name, concat({slice(given, {.axes = 1, .end = 1}), as_tokens(resized)}, 1));
  }

  static Var as_tokens(const Var& maps) { return permute(flatten(maps, 2), {0, 2, 1}); }

  Var embedded(const Var& pictures) const {
    const std::string name = body_ + "embeddings.";
    const Var maps = weights_.patches(name + "patch_embeddings.projection", pictures);
    const std::int64_t patches = maps.shape()[2] * maps.shape()[3];
    fit_positions(name + "position_embeddings", maps.shape()[2], maps.shape()[3]);
    // Padding and adding, unlike joining, take any batch.
    const Var first = pad(weights_.parameter(name + "cls_token"), {.axes = 1, .after = patches});
    return pad(as_tokens(maps), {.axes = 1, .before = 1}) +
           (first + weights_.parameter(name + "position_embeddings"));
  }

  Var attended(const std::string& block, const Var& x) const {
    const std::int64_t tokens = x.shape()[1];
    const std::int64_t features = x.shape()[2];
    if (heads_ < 1 || features % heads_ != 0) {
      throw InvalidArgument(fmt::format("{} heads do not divide {} features", heads_, features));
    }
    const auto by_heads = [&](const char* layer) {
      const Var projected = weights_.linear(block + "attention.attention." + layer, x);
      return permute(reshape(projected, {-1, tokens, heads_, features / heads_}), {0, 2, 1, 3});
    };
    const Var q = by_heads("query");
    const Var k = by_heads("key");
    const Var y = scaled_dot_product_attention(q, k, by_heads("value"));
    return weights_.linear(block + "attention.output.dense",
                           reshape(permute(y, {0, 2, 1, 3}), {-1, tokens, features}));
  }

  Var mixed(const std::string& block, const Var& x) const {
    if (!weights_.has_layer(block + "mlp.weights_in")) {
      return weights_.linear(block + names_.down,
                             gelu(weights_.linear(block + names_.up, x), gelu_));
    }
    const std::vector<Var> halves =
        split(weights_.linear(block + "mlp.weights_in", x), {.axis = 2, .parts = 2});
    return weights_.linear(block + "mlp.weights_out", silu(halves.at(0)) * halves.back());
  }

  Weights& weights_;
  std::string body_;
  BlockNames names_;
  std::int64_t heads_;
  double epsilon_;
  GeluOptions gelu_;
};

Var class_token(const Var& tokens) { return flatten(slice(tokens, {.axes = 1, .end = 1})); }

Var logits_of(Weights& weights, const Var& features) {
  return weights.has_layer("classifier") ? weights.linear("classifier", features) : features;
}

}  // namespace

Var vit(const nlohmann::json& config, Weights& weights, const Var& pictures) {
  const BlockNames names{"layernorm_before", "layernorm_after", "intermediate.dense",
                         "output.dense"};
  return logits_of(weights,
                   class_token(Encoder(config, weights, "vit.", names, 1e-12).tokens_of(pictures)));
}

Var dinov2(const nlohmann::json& config, Weights& weights, const Var& pictures) {
  const BlockNames names{"norm1", "norm2", "mlp.fc1", "mlp.fc2"};
  const Var tokens = Encoder(config, weights, "dinov2.", names, 1e-6).tokens_of(pictures);
  const Var average = mean(slice(tokens, {.axes = 1, .begin = 1}), {.axes = 1});
  return logits_of(weights, concat({class_token(tokens), average}, 1));
}

}  // namespace gradine::io::hub
