// Results as the lines that the program prints.
#pragma once

#include <gradine/tasks/results.h>

#include <nlohmann/json.hpp>

namespace gradine::tasks {

/// Keeps its members in the order in which they were added.
using JsonObject = nlohmann::ordered_json;

/// Names in `text` must have been made `io::printable`.
Row make_row(std::string text, const JsonObject& object);

/// What people call a figure: "AP50" for "map50".
std::string title_of(const Figure& figure);
/// "91.25%", or a count.
std::string value_of(const Figure& figure);
/// "AP 55.10%, AP50 88.02%".
std::string describe_figures(const std::vector<Figure>& figures);

}  // namespace gradine::tasks
