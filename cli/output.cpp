#include "output.h"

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
  print_line(object.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
}

void print_heading(const Common& common, const std::string& line) {
  if (!common.json) print_line(line);
}

void print_error(const char* message) noexcept {
  std::fputs("gradine: ", stderr);
  for (const char letter : std::string_view(message)) {
    const auto code = static_cast<unsigned char>(letter);
    code < 0x20 || code == 0x7f ? std::fprintf(stderr, "\\x%02x", code) : std::fputc(code, stderr);
  }
  std::fputc('\n', stderr);
}

}  // namespace gradine::cli
