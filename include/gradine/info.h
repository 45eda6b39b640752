#pragma once

#include <gradine/api.h>

#include <string>
#include <vector>

namespace gradine {

/// What this build of the library can do on this machine.
struct Info {
  std::string version;
  /// The instruction sets that kernels can use here, from "avx512", "avx2", "neon" and "scalar".
  /// The first is used. The environment variable `GRADINE_MAX_ISA` names the best one to allow.
  std::vector<std::string> instruction_sets;
  /// The threads that a default `Context` uses.
  int threads = 1;
  bool openmp = false;
  /// "cpu", and "cuda" if its back end is there. `cuda::describe` says whether a GPU is.
  std::vector<std::string> devices;
  std::vector<std::string> operators;
};

GRADINE_API Info info();

}  // namespace gradine
