#include "output.h"

#include <fmt/format.h>
#include <gradine/io/text.h>

#include <cstdio>
#include <nlohmann/json.hpp>
#include <system_error>

#include "commands.h"

namespace gradine::cli {
namespace {

void print_line(const std::string& line) {
  if (std::puts(line.c_str()) < 0 || std::fflush(stdout) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot write to standard output");
  }
}

}  // namespace

void print_result(const Common& common, const std::string& line,
                  const std::vector<Member>& members) {
  if (!common.json) return print_line(line);
  nlohmann::ordered_json object;
  for (const Member& member : members) {
    std::visit([&](const auto& value) { object[member.name] = value; }, member.value);
  }
  print_line(io::printable(object.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace)));
}

void print_heading(const Common& common, const std::string& line) {
  if (!common.json) print_line(line);
}

void print_message(std::string_view message) {
  std::fputs(("gradine: " + io::printable(message) + '\n').c_str(), stderr);
}

std::string as_size(double bytes) {
  constexpr std::array kUnits{"kB", "MB", "GB", "TB", "PB"};
  std::size_t unit = 0;
  for (bytes /= 1000; bytes >= 1000 && unit + 1 < kUnits.size(); ++unit) bytes /= 1000;
  return fmt::format("{:.1f} {}", bytes, kUnits[unit]);
}

}  // namespace gradine::cli
