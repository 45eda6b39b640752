#include <fmt/ranges.h>
#include <gradine/io/images.h>

#include "io/hub/architectures.h"
#include "io/hub/repository.h"
#include "io/images/picture.h"

namespace gradine::io {
namespace hub {
namespace {

using Json = nlohmann::json;

/// Null for one that is not built here.
Architecture* architecture_of(const Json& config) {
  if (is_timm_resnet(config.value("architecture", ""))) return timm_resnet;
  const std::string type = config.value("model_type", "");
  if (type == "resnet") return resnet;
  if (type == "vit") return vit;
  return type == "dinov2" ? dinov2 : nullptr;
}

class Pretrained final : public nn::Layer {
 public:
  Pretrained(Architecture* architecture, const Json& config, Weights& weights, const Var& example)
      : architecture_(architecture), config_(config), weights_(weights) {
    architecture(config, weights, example);
    weights.require_all_used();
    replace_state(weights.parameters(), weights.statistics());
  }

 private:
  Var forward(const Var& x) const override { return architecture_(config_, weights_, x); }

  Architecture* architecture_;
  const Json& config_;
  Weights& weights_;
};

/// One number, or one for each channel.
std::vector<double> numbers_of(const Json& value) {
  return value.is_number() ? std::vector{value.get<double>()} : value.get<std::vector<double>>();
}

Preprocessing timm_preprocessing(const Json& config) {
  // Older repositories have these beside the architecture.
  const Json own = config.value("pretrained_cfg", config);
  return {.shape = Shape(own.value("input_size", std::vector<std::int64_t>{3, 224, 224})),
          .mean = numbers_of(own.value("mean", Json::array())),
          .deviation = numbers_of(own.value("std", Json::array()))};
}

Preprocessing transformers_preprocessing(const Json& config, const Json& processor) {
  const bool crops = processor.value("do_center_crop", false) && processor.contains("crop_size");
  const Json size =
      processor.value(crops ? "crop_size" : "size", config.value("image_size", Json(224)));
  const auto extent = [&](const char* key, int position) -> std::int64_t {
    if (size.is_array()) return size.at(position);
    return size.is_object() ? size.at(size.contains(key) ? key : "shortest_edge") : size;
  };
  // ViT's own processor stretches, and scales to -1 to 1 unless it is told otherwise.
  const bool is_vit = config.value("model_type", "") == "vit";
  const Json usual = is_vit ? Json(0.5) : Json::array();
  Preprocessing found{.shape = {config.value("num_channels", std::int64_t{3}), extent("height", 0),
                                extent("width", 1)},
                      .fit = is_vit && !crops ? Fit::stretch : Fit::crop,
                      .mean = numbers_of(processor.value("image_mean", usual)),
                      .deviation = numbers_of(processor.value("image_std", usual))};
  if (!processor.value("do_normalize", true)) {
    found.mean = {0};
    found.deviation = {1};
  }
  found = completed(found);
  // Its statistics are in the unit that it rescales to, and ours in that of 0 to 1.
  const double white = processor.value("do_rescale", true)
                           ? 255 * processor.value("rescale_factor", 1.0 / 255)
                           : 255;
  for (std::vector<double>* values : {&found.mean, &found.deviation}) {
    for (double& value : *values) value /= white;
  }
  return found;
}

OnnxModel build(Architecture* architecture, const Json& config, Repository& repository,
                const Path& weights_file, const ModelOptions& options) {
  Preprocessing preprocessing = completed(
      architecture == timm_resnet
          ? timm_preprocessing(config)
          : transformers_preprocessing(config, repository.json("preprocessor_config.json")));
  if (options.size) {
    if (options.size->size() != 2) throw InvalidArgument("the size is not a height and a width");
    preprocessing.shape = {preprocessing.shape[0], (*options.size)[0], (*options.size)[1]};
  }
  const Shape shape = completed(preprocessing).shape;

  std::vector<std::byte> bytes;
  {
    const Scope exact({});
    Weights weights(read_safetensors(weights_file));
    Pretrained network(architecture, config, weights, input({1, shape[0], shape[1], shape[2]}));
    OnnxModel model = to_onnx(network, shape);
    store_task({{}, preprocessing}, model.metadata);
    if (config.contains("id2label")) model.metadata["id2label"] = config["id2label"].dump();
    if (config.contains("label_names"))
      model.metadata["class_names"] = config["label_names"].dump();
    bytes = model.serialize();
  }
  // Read anew, it is in the caller's scope, with the caller's options.
  return parse_onnx(bytes, options.onnx);
}

/// The usual names come first, since they need no listing.
std::optional<std::string> onnx_file_of(Repository& repository) {
  for (const char* const usual : {"model.onnx", "onnx/model.onnx"}) {
    if (repository.find(usual)) return usual;
  }
  const auto is_other = [](const std::string& file) { return !file.ends_with(".onnx"); };
  std::vector<std::string> files = repository.at_hand();
  if (std::ranges::all_of(files, is_other)) files = repository.list();
  std::erase_if(files, is_other);
  if (files.size() <= 1) return files.empty() ? std::nullopt : std::optional(files[0]);
  std::ranges::sort(files);
  throw InvalidArgument(fmt::format("has several ONNX files, expected one or a model.onnx: {}",
                                    excerpt(fmt::to_string(fmt::join(files, ", ")), 300)));
}

OnnxModel read_repository(Repository& repository, const ModelOptions& options) {
  const Json config = repository.json("config.json");
  Architecture* const architecture = architecture_of(config);
  if (architecture != nullptr) {
    if (const auto weights = repository.find("model.safetensors")) {
      return build(architecture, config, repository, *weights, options);
    }
  }
  if (const std::optional<std::string> file = onnx_file_of(repository)) {
    // Exporters put the weights of a large network beside it.
    for (const char* const suffix : {".data", "_data"}) repository.find(*file + suffix);
    if (const auto path = repository.find(*file)) return read_onnx(*path, options.onnx);
  }
  if (architecture != nullptr) throw InvalidArgument("has no model.safetensors and no ONNX file");
  const std::string kind = config.value("architecture", config.value("model_type", ""));
  if (kind.empty()) throw InvalidArgument("has no config.json of a network, and no ONNX file");
  throw Unsupported(fmt::format(
      "its architecture is {}, expected a ResNet, ViT or DINOv2 or an ONNX file; export it to ONNX",
      excerpt(kind)));
}

}  // namespace
}  // namespace hub

OnnxModel read_model(const std::string& name, const ModelOptions& options) {
  std::error_code ignored;
  const bool is_folder = std::filesystem::is_directory(name, ignored);
  if (!is_folder && (std::filesystem::exists(name, ignored) || !is_repository_name(name))) {
    return read_onnx(name, options.onnx);
  }
  const auto repository = is_folder ? hub::open_folder(name) : hub::open_on_hub(name, options);
  try {
    return working_on(name, [&] { return hub::read_repository(*repository, options); });
  } catch (const nlohmann::json::exception& error) {
    fail(name, "its config makes no sense: {}", excerpt(error.what(), 200));
  } catch (const InvalidArgument& error) {
    fail(name, "{}", error.what());
  } catch (const Unsupported& error) {
    fail<Unsupported>(name, "{}", error.what());
  }
}

}  // namespace gradine::io
