// Results go to standard output, and everything else to standard error.
#pragma once

#include <gradine/tasks/results.h>

#include <nlohmann/json.hpp>
#include <string>

namespace gradine::cli {

struct Common;

/// Keeps its members in the order in which they were added.
using JsonObject = nlohmann::ordered_json;

/// Prints a result: as `line`, or with --json as `object`. Names in `line` must have been made
/// `io::printable`.
void print_result(const Common& common, const std::string& line, const JsonObject& object);

void print_row(const Common& common, const tasks::Row& row);

/// Prints a line that only people want, such as a table's heading.
void print_heading(const Common& common, const std::string& line);

/// An error or a warning, as one line on standard error, whatever the message holds.
void print_message(std::string_view message);

/// From now on a closed or full standard output is reported once, and throws nothing.
void tolerate_lost_output();

}  // namespace gradine::cli
