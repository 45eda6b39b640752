#pragma once

#include <gradine/standard_library.h>

#include <cstdint>
#include <string>
#include <vector>

namespace gradine {

/// What this build of the library can do on this machine.
struct Info {
  /// Such as "0.1.0".
  std::string version;
  /// The instruction sets that kernels can use here, from "avx512", "avx2", "neon" and "scalar".
  /// The first is used. The environment variable `GRADINE_MAX_ISA` names the best one to allow.
  std::vector<std::string> instruction_sets;
  /// The threads that a default `Context` uses.
  int threads = 1;
  /// The build can share the OpenMP threads of PyTorch, or of the caller's parallel region.
  bool openmp = false;
  /// The most memory that the process may have: the machine's with its swap, or what a control
  /// group allows. The default allocator refuses more.
  std::int64_t memory_bytes = 0;
  /// "cpu", and each device whose back end is there. Its `describe` says whether a GPU is.
  std::vector<std::string> devices;
  /// The names that a `Problem` takes, sorted.
  std::vector<std::string> operators;
};

/// Starts no thread and no driver.
GRADINE_API Info info();

}  // namespace gradine
