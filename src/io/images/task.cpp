// Class names and preprocessing: what makes them valid, and their form in a model's metadata.
#include <fmt/ranges.h>
#include <gradine/io/text.h>

#include <algorithm>
#include <cmath>

#include "io/images/picture.h"
#include "io/json.h"

namespace gradine::io {
namespace {

constexpr const char* kClassesKey = "gradine.classes";
constexpr const char* kPreprocessingKey = "gradine.preprocessing";
/// A mean over a deviation then stays finite in f32.
constexpr double kWidestScale = 1e18;

ImageTask parse_task(const std::string& classes, const std::string& preprocessing) {
  const auto fields = parse_json(preprocessing);
  const auto fit = fields.at("fit").get<std::string>();
  if (fit != "crop" && fit != "stretch") {
    throw InvalidArgument(fmt::format("the fit is '{}', expected crop or stretch", fit));
  }
  const nlohmann::json& shape = fields.at("shape");
  if (!std::ranges::all_of(shape, &nlohmann::json::is_number_integer)) {
    throw InvalidArgument("the shape is not a list of integers");
  }
  return {
      parse_json(classes).get<std::vector<std::string>>(),
      completed({Shape(shape.get<std::vector<std::int64_t>>()),
                 fit == "crop" ? Fit::crop : Fit::stretch, fields.at("mean"), fields.at("std")})};
}

}  // namespace

Preprocessing completed(Preprocessing preprocessing) {
  const Shape& shape = preprocessing.shape;
  if (shape.size() != 3 || (shape[0] != 1 && shape[0] != 3) || std::ranges::min(shape) < 1 ||
      shape[1] > kMostPixels / shape[2]) {
    throw InvalidArgument(
        fmt::format("pictures cannot have the shape {}, expected [3, H, W] or [1, H, W] of up to "
                    "{} pixels",
                    to_string(shape), kMostPixels));
  }
  if (preprocessing.mean.empty())
    preprocessing.mean = shape[0] == 1 ? std::vector{0.449} : std::vector{0.485, 0.456, 0.406};
  if (preprocessing.deviation.empty())
    preprocessing.deviation = shape[0] == 1 ? std::vector{0.226} : std::vector{0.229, 0.224, 0.225};
  const auto check = [&](const char* name, const std::vector<double>& values, bool divides) {
    const auto is_valid = [&](double value) {
      return std::abs(value) <= kWidestScale && (!divides || value >= 1 / kWidestScale);
    };
    const bool fits = values.size() == 1 || std::ssize(values) == shape[0];
    if (fits && std::ranges::all_of(values, is_valid)) return;
    throw InvalidArgument(fmt::format("the {} is [{}], expected {} from {:g} to {:g}", name,
                                      fmt::join(values, ", "),
                                      shape[0] == 1 ? "one number" : "one number or three",
                                      divides ? 1 / kWidestScale : -kWidestScale, kWidestScale));
  };
  check("mean", preprocessing.mean, false);
  check("deviation", preprocessing.deviation, true);
  return preprocessing;
}

void store_task(const ImageTask& task, std::map<std::string, std::string>& metadata) {
  const Preprocessing preprocessing = completed(task.preprocessing);
  auto classes = nlohmann::json::array();
  for (const std::string& name : task.classes) classes.push_back(as_utf8(name));
  metadata[kClassesKey] = classes.dump();
  metadata[kPreprocessingKey] = fmt::format(
      R"({{"shape":{},"fit":"{}","mean":[{}],"std":[{}]}})", to_string(preprocessing.shape),
      preprocessing.fit == Fit::crop ? "crop" : "stretch", fmt::join(preprocessing.mean, ", "),
      fmt::join(preprocessing.deviation, ", "));
}

std::optional<ImageTask> stored_task(const std::map<std::string, std::string>& metadata) {
  const std::size_t keys = metadata.count(kClassesKey) + metadata.count(kPreprocessingKey);
  if (keys == 0) return {};
  try {
    if (keys == 1) throw InvalidArgument("one of the two is missing");
    return parse_task(metadata.at(kClassesKey), metadata.at(kPreprocessingKey));
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    throw InvalidArgument(fmt::format("the metadata's {} and {} make no sense: {}", kClassesKey,
                                      kPreprocessingKey, excerpt(error.what(), 300)));
  }
}

}  // namespace gradine::io
