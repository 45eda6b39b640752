// Training on several machines, over MPI. It is the library gradine::mpi, which a build has only if
// it found MPI. docs/machines.md shows its use.
#pragma once

#include <gradine/optimizer.h>

namespace gradine::mpi {

/// The processes that `mpirun` started, as one of them sees them. All must make the same calls in
/// the same order. If one leaves by an exception, `mpirun` ends the others once it has exited.
/// Only `join` makes one: do not derive from it, since it may gain functions.
class Job {
 public:
  virtual ~Job() = default;

  /// This process's number, from 0 to `size() - 1`.
  virtual int rank() const = 0;
  /// The number of processes.
  virtual int size() const = 0;
  /// The ranks on this one's machine, with itself.
  virtual int ranks_here() const = 0;
  /// This rank's share of the cores that it may run on, which is at least 1.
  virtual int threads() const = 0;

  /// For one optimiser, which must not step once the job is gone.
  virtual GradientExchange exchange() = 0;
  /// Replaces each value with its sum over the ranks.
  virtual void sum(std::span<double> values) = 0;
  /// Gives all ranks the bytes that rank 0 has.
  virtual void broadcast(std::span<std::byte> bytes) = 0;
};

/// What `join` calls, under a name that a program can look up after `dlopen`.
extern "C" GRADINE_API Job* gradine_mpi_join();

/// Starts MPI, unless the program has done so, and ends what it started with the job. Call it
/// before the first kernel: it lets the calling thread, and those that it starts, use all cores
/// where Open MPI had bound it unasked. Throws `Unsupported` if a launcher has started several
/// processes that this MPI cannot join.
inline std::unique_ptr<Job> join() { return std::unique_ptr<Job>(gradine_mpi_join()); }

}  // namespace gradine::mpi
