// What a launcher of parallel jobs, such as mpirun or srun, has told this process.
#pragma once

#include <gradine/standard_library.h>

#include <optional>
#include <string>

namespace gradine {

struct Launcher {
  /// The variable that gives it away, as in "PMI_SIZE=4".
  std::string evidence;
  /// The processes that it started. Where it does not tell, the fewest that there can be.
  int processes = 1;
  /// It offers PMI or PMIx, without which no MPI can join the processes.
  bool connects = false;
};

/// Reads the environment. Nothing if the process is known to be alone, as in a batch script.
GRADINE_API std::optional<Launcher> find_launcher();

}  // namespace gradine
