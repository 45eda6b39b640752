// The config files of a pretrained network, beside the weights of a tiny ViT.
#include <gradine/gradine.h>
#include <gradine/io/hub.h>
#include <gradine/io/safetensors.h>

#include "fuzz/targets.h"

namespace test::fuzz {
namespace {

Path folder_with_tiny_vit() {
  gradine::nn::Initializer init;
  gradine::io::Archive archive;
  const auto add = [&](const std::string& layer, const gradine::Shape& shape) {
    archive.tensors[layer + ".weight"] = init.uniform(shape, 1);
    archive.tensors[layer + ".bias"] = init.uniform({shape[0]}, 1);
  };
  archive.tensors["embeddings.cls_token"] = init.uniform({1, 1, 4}, 1);
  archive.tensors["embeddings.position_embeddings"] = init.uniform({1, 5, 4}, 1);
  add("embeddings.patch_embeddings.projection", {4, 3, 2, 2});
  add("layernorm", {4});
  const std::string block = "encoder.layer.0.";
  for (const char* const norm : {"layernorm_before", "layernorm_after"}) add(block + norm, {4});
  for (const char* const layer :
       {"attention.attention.query", "attention.attention.key", "attention.attention.value",
        "attention.output.dense", "intermediate.dense", "output.dense"}) {
    add(block + layer, {4, 4});
  }
  const Path folder = scratch_folder().path() / "vit";
  create_directory(folder);
  gradine::io::write_safetensors(folder / "model.safetensors", archive);
  return folder;
}

/// The config and the preprocessor's, with " | " between them.
bool run_config(const std::string& input) {
  static const Path folder = folder_with_tiny_vit();
  const Inputs parts = parts_of(input, " | ");
  scratch_folder().write("vit/config.json", parts.empty() ? "" : parts.front());
  scratch_folder().write("vit/preprocessor_config.json", parts.size() < 2 ? "{}" : parts[1]);
  return accepts([&] { gradine::io::read_model(folder, {.size = gradine::Shape{4, 6}}); }, folder);
}

Inputs config_seeds() {
  return {
      R"({"model_type": "vit", "num_attention_heads": 2, "layer_norm_eps": 1e-6, )"
      R"("hidden_act": "gelu", "num_channels": 3, "id2label": {"0": "cat"}} | )"
      R"({"size": {"height": 4, "width": 4}, "image_mean": [0.5, 0.5, 0.5], "image_std": 2})",
      R"({"model_type": "vit", "num_attention_heads": 1, "image_size": [4, 4]} | )"
      R"({"do_center_crop": true, "crop_size": 4, "do_normalize": false, "do_rescale": false})"};
}

}  // namespace

Target config_target() {
  return {"config", run_config, config_seeds,
          "resnet dinov2 resnet18 architecture pretrained_cfg input_size shortest_edge null"};
}

}  // namespace test::fuzz
