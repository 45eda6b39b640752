#pragma once

#include <gradine/mpi.h>

namespace gradine::tasks {

/// The processes that train together: those of a launcher such as `mpirun`, or this one alone.
class Ranks {
 public:
  /// Under a launcher of two or more, it loads gradine::mpi and joins them, or throws
  /// `Unsupported`.
  Ranks();

  int rank() const { return job_ ? job_->rank() : 0; }
  int size() const { return job_ ? job_->size() : 1; }
  int on_this_machine() const { return job_ ? job_->ranks_here() : 1; }
  /// Only rank 0 writes, and reports.
  bool leads() const { return rank() == 0; }
  /// For `Context::threads`.
  int threads() const;

  void connect(Optimizer& optimizer) const;
  void sum(std::span<double> values) const;
  /// Each rank's value, in their order. It must be exact as a double.
  std::vector<std::int64_t> gather(std::int64_t value) const;
  /// The same for lists of any length.
  std::vector<std::vector<double>> gather(const std::vector<double>& values) const;
  /// Gives every rank the values that rank 0 has.
  void share(const Tensor& tensor) const;

 private:
  std::unique_ptr<mpi::Job> job_;
};

}  // namespace gradine::tasks
