#include "backends/opencl/program_cache.h"

#include <fmt/format.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <fstream>
#include <random>
#include <sstream>

#include "platform/environment.h"

namespace gradine::gpu {
namespace {

using Path = std::filesystem::path;

constexpr std::size_t kHashDigits = 16;

std::string hash_of(const void* data, std::size_t bytes) {
  return fmt::format("{:0{}x}", XXH3_64bits(data, bytes), kHashDigits);
}

std::string hash_of(std::string_view text) { return hash_of(text.data(), text.size()); }

/// Empty if the user has no home.
Path cache_folder() {
  if (Path own = platform::environment("GRADINE_OPENCL_CACHE"); !own.empty()) return own;
  if (const Path cache = platform::environment("XDG_CACHE_HOME"); !cache.empty())
    return cache / "gradine/opencl";
  const Path home = platform::environment("HOME");
  return home.empty() ? home : home / ".cache/gradine/opencl";
}

}  // namespace

CachedProgram::CachedProgram(const std::string& compiler, const char* name, Spirv module)
    : file_(cache_folder()) {
  if (file_.empty()) return;
  file_ /=
      fmt::format("{}/{}-{}", hash_of(compiler), name, hash_of(module.data(), module.size_bytes()));
}

// A file is the binary's hash and then the binary, since a driver may crash on a damaged one.
std::string CachedProgram::read() const {
  std::ostringstream stream;
  stream << std::ifstream(file_, std::ios::binary).rdbuf();
  const std::string all = stream.str();
  const std::string binary = all.substr(std::min(kHashDigits, all.size()));
  return all.starts_with(hash_of(binary)) ? binary : "";
}

void CachedProgram::write(const std::string& binary) const {
  if (file_.empty() || binary.empty()) return;
  std::error_code ignored;
  std::filesystem::create_directories(file_.parent_path(), ignored);
  const Path draft = fmt::format("{}.{:x}", file_.string(), std::random_device()());
  std::ofstream(draft, std::ios::binary) << hash_of(binary) << binary;
  std::filesystem::rename(draft, file_, ignored);
}

}  // namespace gradine::gpu
