// Built programs on disk, in GRADINE_OPENCL_CACHE, or else in the user's cache folder.
#pragma once

#include <filesystem>
#include <string>

#include "backends/opencl/modules.h"

namespace gradine::gpu {

/// The cache only saves time, so a file that is missing, damaged or unwritable is no error.
class CachedProgram {
 public:
  /// `compiler` is all that the binary depends on besides the module.
  CachedProgram(const std::string& compiler, const char* name, Spirv module);

  /// Empty if there is none.
  std::string read() const;
  void write(const std::string& binary) const;

 private:
  std::filesystem::path file_;
};

}  // namespace gradine::gpu
