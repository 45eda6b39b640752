#include "output.h"

#include <gradine/io/text.h>

#include <cstdio>
#include <system_error>

#include "commands.h"
#include "platform/console.h"

namespace gradine::cli {
namespace {

enum class Output : std::uint8_t { needed, dispensable, lost };
Output standard_output = Output::needed;

void print_line(const std::string& line) {
  if (standard_output == Output::lost) return;
  if (std::puts(line.c_str()) >= 0 && std::fflush(stdout) == 0) return;
  const std::string cause =
      "cannot write to standard output: " + std::generic_category().message(errno);
  if (standard_output == Output::needed) throw std::runtime_error(cause);
  standard_output = Output::lost;
  print_message(cause + "; the run goes on without it");
}

}  // namespace

void tolerate_lost_output() {
  platform::survive_broken_pipes();
  standard_output = Output::dispensable;
}

void print_result(const Common& common, const std::string& line, const JsonObject& object) {
  if (!common.json) return print_line(line);
  print_line(io::printable(object.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace)));
}

void print_row(const Common& common, const tasks::Row& row) {
  if (!common.json || !row.json.empty()) print_line(common.json ? row.json : row.text);
}

void print_heading(const Common& common, const std::string& line) {
  if (!common.json) print_line(line);
}

void print_message(std::string_view message) {
  std::fputs(("gradine: " + io::printable(message) + '\n').c_str(), stderr);
}

}  // namespace gradine::cli
