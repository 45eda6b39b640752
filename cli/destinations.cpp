#include "destinations.h"

#include <fmt/format.h>
#include <gradine/error.h>
#include <gradine/io/checkpoint.h>
#include <gradine/io/files.h>

namespace gradine::cli {
namespace {

bool is_checkpoint(const std::string& file) {
  try {
    io::read_position(file);
    return true;
  } catch (const FileError&) {
    return false;
  }
}

}  // namespace

void check_out(const std::string& out, const std::string& model, bool overwrite) {
  io::require_writable(out);
  if (overwrite) return;
  const bool is_model = std::filesystem::exists(out) && io::same_file(out, model);
  if (!is_model && !is_checkpoint(out)) return;
  throw FileError(
      fmt::format("{}: is {}, which --out would replace; name another file, or add --overwrite",
                  out, is_model ? "the file of --model" : "a checkpoint"));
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
    std::error_code ignored;
    for (const auto& folder :
         {std::filesystem::path(), std::filesystem::temp_directory_path(ignored)}) {
      const std::string other = unused_name((folder / name).string());
      try {
        write(other);
      } catch (const FileError&) {
        continue;
      }
      throw io::Rescued(fmt::format("{}; it is kept as {}", error.what(), other));
    }
    throw;
  }
}

}  // namespace gradine::cli
