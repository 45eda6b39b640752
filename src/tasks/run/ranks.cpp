#include "tasks/run/ranks.h"

#include <fmt/format.h>
#include <gradine/error.h>
#include <gradine/launcher.h>
#include <gradine/ops/layout.h>

#include <cstdlib>

#include "platform/library.h"

namespace gradine::tasks {

Ranks::Ranks() {
  const std::optional<Launcher> launcher = find_launcher();
  if (!launcher) return;
  void* join = nullptr;
  try {
    // MPI's own plug-ins look for its symbols among the global ones.
    join =
        platform::load_symbol(GRADINE_MPI_LIBRARY, "gradine_mpi_join", platform::Symbols::global);
  } catch (const Unsupported& error) {
    throw Unsupported(fmt::format(
        "under mpirun or srun ({}) this needs a build from source with MPI (libopenmpi-dev): {}",
        launcher->evidence, error.what()));
  }
  job_.reset(reinterpret_cast<decltype(&mpi::gradine_mpi_join)>(join)());
}

int Ranks::threads() const {
  return job_ && std::getenv("OMP_NUM_THREADS") == nullptr ? job_->threads() : 0;
}

void Ranks::connect(Optimizer& optimizer) const {
  if (job_) optimizer.set_exchange(job_->exchange());
}

void Ranks::sum(std::span<double> values) const {
  if (job_) job_->sum(values);
}

std::vector<std::int64_t> Ranks::gather(std::int64_t value) const {
  std::vector<double> all(size());
  all[rank()] = static_cast<double>(value);
  sum(all);
  return {all.begin(), all.end()};
}

void Ranks::share(const Tensor& tensor) const {
  if (!job_) return;
  const Context context{.threads = 1, .device = tensor.device()};
  const Tensor dense = Tensor::empty(Spec(tensor.shape(), tensor.dtype()));
  if (leads()) ops::reorder(tensor, dense, context);
  job_->broadcast({static_cast<std::byte*>(dense.mutable_data()),
                   static_cast<std::size_t>(dense.size_bytes())});
  if (!leads()) ops::reorder(dense, tensor, context);
}

std::vector<std::vector<double>> Ranks::gather(const std::vector<double>& values) const {
  std::vector<std::vector<double>> all;
  for (const std::int64_t count : gather(std::ssize(values))) {
    all.push_back(std::ssize(all) == rank() ? values : std::vector<double>(count));
    sum(all.back());
  }
  return all;
}

}  // namespace gradine::tasks
