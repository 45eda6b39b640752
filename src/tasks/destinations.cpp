#include "tasks/destinations.h"

#include <fmt/format.h>
#include <gradine/error.h>
#include <gradine/io/checkpoint.h>
#include <gradine/io/files.h>

#include <fstream>
#include <random>

namespace gradine::tasks {
namespace {

bool is_checkpoint(const std::string& file) {
  try {
    io::read_position(file);
    return true;
  } catch (const FileError&) {
    return false;
  }
}

/// Neither empty, nor an ONNX file by its name or by its first field, the IR version.
bool is_something_else(const std::string& file) {
  const int first = std::ifstream(std::filesystem::path(file), std::ios::binary).get();
  return first != std::ifstream::traits_type::eof() && first != 8 && !file.ends_with(".onnx");
}

}  // namespace

void check_out(const std::string& out, const std::string& model, bool overwrite) {
  io::require_writable(out);
  if (overwrite) return;
  const bool is_model = std::filesystem::exists(out) && io::same_file(out, model);
  if (!is_model && !is_checkpoint(out) && !is_something_else(out)) return;
  throw FileError(fmt::format(
      "{}: is {}, which --out would replace; name another file, or add --overwrite", out,
      is_model             ? "the file of --model"
      : is_checkpoint(out) ? "a checkpoint"
                           : "some other file"));
}

void check_report(const std::string& report) {
  io::require_writable(report);
  if (!std::filesystem::exists(report) || report.ends_with(".html") || report.ends_with(".htm"))
    return;
  throw FileError(fmt::format(
      "{}: is no page, and --report would replace it; name a file that ends in .html", report));
}

std::string unused_name(const std::string& wanted) {
  const std::filesystem::path first(wanted);
  std::filesystem::path name = first;
  std::error_code ignored;
  for (int number = 2; exists(symlink_status(name, ignored)); ++number) {
    name.replace_filename(
        fmt::format("{}-{}{}", first.stem().string(), number, first.extension().string()));
  }
  return name.string();
}

void write_or_rescue(const std::string& file,
                     const std::function<void(const std::string&)>& write) {
  try {
    write(file);
  } catch (const io::Rescued&) {
    throw;
  } catch (const FileError& error) {
    const std::filesystem::path path(file);
    const std::string name = path.stem().string() + ".rescued" + path.extension().string();
    const auto keep_in = [&](const std::filesystem::path& folder) {
      const std::string other = unused_name((folder / name).string());
      try {
        write(other);
      } catch (const FileError&) {
        return;
      }
      throw io::Rescued(fmt::format("{}; it is kept as {}", error.what(), other));
    };
    keep_in("");
    // A folder of its own keeps it from other users.
    namespace fs = std::filesystem;
    std::error_code failure;
    const fs::path folder =
        fs::temp_directory_path(failure) / fmt::format("gradine-{:08x}", std::random_device()());
    if (create_directory(folder, failure)) {
      permissions(folder, fs::perms::owner_all, failure);
      if (!failure && fs::is_empty(folder, failure)) keep_in(folder);
      remove(folder, failure);
    }
    throw;
  }
}

}  // namespace gradine::tasks
