// Expressions, compiled to be computed again and again.
#pragma once

#include <gradine/var.h>

namespace gradine {

/// Computes its outputs from the present values of the leaves behind them.
///
/// Where reading a `Var` keeps every intermediate result, a program keeps none: it shares and fuses
/// work, chooses layouts, and plans one arena for all. Results may therefore differ from those
/// that are read, by rounding. It compiles itself for each new set of input shapes, and keeps the
/// code of the 16 that it used last, which share the arena. Copies are one program, which only one
/// thread may use at a time.
class GRADINE_API Program {
 public:
  /// Compiles, but takes no memory for the arena until it runs.
  explicit Program(std::vector<Var> outputs);

  /// A run at shapes that it has kept allocates nothing, unless it has a custom operator or must
  /// fold a changed batch norm into weights again. It calls `ready` with the number of each output
  /// as soon as it is done with it, in an order that depends on the expressions alone.
  void run(const std::function<void(std::size_t output)>& ready = {}) const;

  /// Runs into the caller's tensors, one for each output, which later runs leave alone. `Tensor()`
  /// leaves that output to `output`. A tensor must have its expression's shape. It costs a copy if
  /// its type, layout or device differs, or if it overlaps a leaf, which it may.
  void run_into(std::span<const Tensor> outputs) const;

  /// The result of the last run, with its expression's spec. The next run overwrites it.
  /// Throws `InvalidArgument` if there has been none since it was compiled or released, if it
  /// threw, or if it wrote this output into the caller's tensor.
  Tensor output(std::size_t number) const;

  /// Gives back the arena, and with it the outputs, until the next run. The code is kept.
  void release() const;

  /// One call that a run makes. Fused ones have names that may change.
  struct Kernel {
    /// As `gradine check` and `gradine bench` take it.
    std::string problem;
    std::string implementation;
    /// Operations of the direct algorithm; 0 for a kernel that is bound by memory.
    double flops = 0;
  };
  /// In the order in which they run.
  std::vector<Kernel> kernels() const;
  /// The arena's size at the present shapes: results, outputs and scratch, but no leaves or folded
  /// weights.
  std::size_t planned_bytes() const;

 private:
  class State;
  std::shared_ptr<State> state_;
};

}  // namespace gradine
