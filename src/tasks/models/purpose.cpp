#include "tasks/models/purpose.h"

#include "tasks/rows.h"

namespace gradine::tasks {
namespace {

constexpr const char* kTaskKey = "gradine.task";
/// With no more than this, no text can nest deeply enough to do harm.
constexpr std::size_t kLongestPurpose = 4096;

Purpose parse_purpose(const std::string& text) {
  if (text.size() > kLongestPurpose) throw InvalidArgument("it is too long");
  const nlohmann::json fields = nlohmann::json::parse(text);
  Purpose purpose{.is_multi_label = fields.value("multi_label", false),
                  .has_no_object = fields.value("scores", "") == "softmax",
                  .threshold = fields.value("threshold", Purpose().threshold),
                  .features = fields.value("features", std::vector<std::string>())};
  if (fields.contains("grid")) {
    const nlohmann::json& grid = fields["grid"];
    if (!grid.at(0).is_number_integer() || !grid.at(1).is_number_integer())
      throw InvalidArgument("its grid is not whole");
    purpose.grid = Shape{grid[0], grid[1]};
  }
  for (const Task task : {Task::classify, Task::detect, Task::segment}) {
    purpose.task = task;
    if (fields.at("task").get<std::string>() == to_string(task)) return purpose;
  }
  throw InvalidArgument("its task is not classify, detect or segment");
}

}  // namespace

std::optional<Purpose> stored_purpose(const std::map<std::string, std::string>& metadata) {
  if (!metadata.contains(kTaskKey)) return {};
  try {
    return parse_purpose(metadata.at(kTaskKey));
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    throw InvalidArgument(std::string("the metadata's gradine.task makes no sense: ") +
                          error.what());
  }
}

void store_purpose(const Purpose& purpose, std::map<std::string, std::string>& metadata) {
  metadata.erase(kTaskKey);
  if (purpose.task == Task::classify && !purpose.is_multi_label) return;
  JsonObject fields{{"task", to_string(purpose.task)}};
  if (purpose.is_multi_label) fields["multi_label"] = true;
  if (purpose.task == Task::detect)
    fields["scores"] = purpose.has_no_object ? "softmax" : "sigmoid";
  if (purpose.task != Task::segment) fields["threshold"] = purpose.threshold;
  if (purpose.grid)
    fields.update(
        {{"nms", kSuppressedOverlap}, {"grid", {(*purpose.grid)[0], (*purpose.grid)[1]}}});
  if (!purpose.features.empty()) fields["features"] = purpose.features;
  metadata[kTaskKey] = make_row("", fields).json;
}

}  // namespace gradine::tasks
