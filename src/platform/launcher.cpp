#include <gradine/launcher.h>

#include <algorithm>
#include <array>
#include <limits>

#include "platform/environment.h"

namespace gradine {
namespace {

using platform::count_in;

/// The variables that hold the number of processes. A launcher comes before those that may have
/// started it: mpirun runs its daemons through srun.
constexpr std::array kSizes{
    "OMPI_COMM_WORLD_SIZE",  // Open MPI
    "PMI_SIZE",              // MPICH, Intel MPI, srun --mpi=pmi2
    "MV2_COMM_WORLD_SIZE",   // MVAPICH
    "FLUX_JOB_SIZE",         // Flux
    "SLURM_STEP_NUM_TASKS",  // srun
    "SLURM_NTASKS",          // srun, but also sbatch and salloc
};
/// These launchers tell the number of processes only when MPI asks them.
constexpr std::array kRanksWithoutSize{"PMIX_RANK", "PMI_RANK", "PMI_ID", "PALS_RANKID",
                                       "ALPS_APP_PE"};
constexpr std::array kSignsOfPmi{
    "OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE", "PMIX_RANK", "PMI_FD", "PMI_PORT",
    "PMI_CONTROL_PORT"};

/// A batch script and an allocation's shell have Slurm's variables too, with the rank 0. They are
/// in no step, or in one whose number is near 2³².
bool is_slurm_task() {
  return count_in("SLURM_STEP_ID") || count_in("SLURM_STEPID") || count_in("SLURM_PROCID") > 0;
}

Launcher told_by(const char* variable, int processes) {
  const auto is_set = [](const char* name) { return !platform::environment(name).empty(); };
  return {variable + ("=" + std::to_string(*count_in(variable))), processes,
          std::ranges::any_of(kSignsOfPmi, is_set)};
}

}  // namespace

std::optional<Launcher> find_launcher() {
  for (const char* const size : kSizes) {
    const std::optional<int> processes = count_in(size);
    if (!processes || (std::string_view(size) == "SLURM_NTASKS" && !is_slurm_task())) continue;
    return *processes > 1 ? std::optional(told_by(size, *processes)) : std::nullopt;
  }
  for (const char* const variable : kRanksWithoutSize) {
    const std::optional<int> rank = count_in(variable);
    if (rank && *rank < std::numeric_limits<int>::max()) return told_by(variable, *rank + 1);
  }
  return {};
}

}  // namespace gradine
