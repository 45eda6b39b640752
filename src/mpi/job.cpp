// MPI's own handler ends the whole job at any error, so no call's result is looked at.
#include <gradine/error.h>
#include <gradine/launcher.h>
#include <gradine/mpi.h>
#include <sched.h>

#include <array>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "mpi/buckets.h"
#include "platform/limits.h"

namespace gradine::mpi {
namespace {

/// Unless it is told otherwise, Open MPI binds each of two ranks to a single core.
void leave_default_binding() {
  if (std::getenv("OMPI_MCA_orte_bound_at_launch") == nullptr) return;
  for (const char* const request :
       {"OMPI_MCA_hwloc_base_binding_policy", "OMPI_MCA_rmaps_base_mapping_policy",
        "OMPI_MCA_hwloc_base_cpu_list", "OMPI_MCA_hwloc_base_cpu_set", "OMPI_MCA_orte_rankfile"}) {
    if (std::getenv(request) != nullptr) return;
  }
  // The system keeps of these the cores that the process may have.
  cpu_set_t all;
  std::memset(&all, 0xff, sizeof(all));
  sched_setaffinity(0, sizeof(all), &all);
}

/// Each core counts in equal parts for the ranks that may run on it.
int share_of_cores(MPI_Comm machine) {
  cpu_set_t own{};
  sched_getaffinity(0, sizeof(own), &own);
  std::vector<int> users(CPU_SETSIZE);
  for (int core = 0; core < CPU_SETSIZE; ++core) users[core] = CPU_ISSET(core, &own) ? 1 : 0;
  MPI_Allreduce(MPI_IN_PLACE, users.data(), CPU_SETSIZE, MPI_INT, MPI_SUM, machine);
  double share = 0;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &own)) share += 1.0 / users[core];
  }
  // Ranks share a container's CPU quota as they share its cores.
  share *= 1.0 * platform::core_limit() / CPU_COUNT(&own);
  // Six thirds must make two, however they round.
  return std::max(static_cast<int>(share + 1e-6), 1);
}

/// Another MPI's launcher leaves each process in a world of its own, as rank 0.
[[noreturn]] void refuse(const Launcher& launcher) {
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> version{};
  int length = 0;
  MPI_Get_library_version(version.data(), &length);
  const std::string library(version.data(), std::strcspn(version.data(), ",\n"));
  throw Unsupported("this is one of several processes (" + launcher.evidence + "), but " + library +
                    " cannot join them: start them with its mpirun or with srun --mpi=pmix, or "
                    "start only one");
}

class World final : public Job {
 public:
  World() {
    int state = 0;
    MPI_Finalized(&state);
    if (state != 0) throw InvalidArgument("MPI has ended, and cannot start again in this process");
    MPI_Initialized(&state);
    owns_mpi_ = state == 0;
    const std::optional<Launcher> launcher = find_launcher();
    if (owns_mpi_ && launcher && launcher->processes > 1 && !launcher->connects) refuse(*launcher);
    leave_default_binding();
    if (owns_mpi_) MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &state);
    MPI_Comm_size(MPI_COMM_WORLD, &size_);
    if (launcher && size_ < launcher->processes) {
      if (owns_mpi_) MPI_Finalize();
      refuse(*launcher);
    }
    MPI_Comm_dup(MPI_COMM_WORLD, &ranks_);
    MPI_Comm_set_errhandler(ranks_, MPI_ERRORS_ARE_FATAL);
    MPI_Comm_rank(ranks_, &rank_);
    MPI_Comm machine = MPI_COMM_NULL;
    MPI_Comm_split_type(ranks_, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
    MPI_Comm_size(machine, &ranks_here_);
    threads_ = share_of_cores(machine);
    MPI_Comm_free(&machine);
  }
  World(const World&) = delete;
  World& operator=(const World&) = delete;

  ~World() override {
    // Both calls would wait for ranks that are waiting for this one.
    if (std::uncaught_exceptions() > exceptions_) return;
    MPI_Comm_free(&ranks_);
    if (owns_mpi_) MPI_Finalize();
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }
  int ranks_here() const override { return ranks_here_; }
  int threads() const override { return threads_; }

  GradientExchange exchange() override {
    const auto buckets = std::make_shared<Buckets>(ranks_, size_);
    return {.ready = [=](std::size_t, const Tensor& gradient) { buckets->add(gradient); },
            .finish = [=](double loss) { return buckets->finish(loss); },
            .worker = rank()};
  }

  void sum(std::span<double> values) override {
    MPI_Allreduce(MPI_IN_PLACE, values.data(), count_of(values), MPI_DOUBLE, MPI_SUM, ranks_);
  }

  void broadcast(std::span<std::byte> bytes) override {
    MPI_Bcast(bytes.data(), count_of(bytes), MPI_BYTE, 0, ranks_);
  }

 private:
  static int count_of(const auto& values) {
    if (std::in_range<int>(values.size())) return static_cast<int>(values.size());
    throw Unsupported(std::to_string(values.size()) + " values are more than MPI sends");
  }

  int exceptions_ = std::uncaught_exceptions();
  bool owns_mpi_ = false;
  MPI_Comm ranks_ = MPI_COMM_NULL;
  int rank_ = 0;
  int size_ = 1;
  int ranks_here_ = 1;
  int threads_ = 1;
};

}  // namespace

Job* gradine_mpi_join() { return new World; }

}  // namespace gradine::mpi
