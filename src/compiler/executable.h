// A program at one set of shapes.
#pragma once

#include <gradine/program.h>

#include "compiler/arena.h"
#include "compiler/destinations.h"
#include "compiler/passes.h"
#include "compiler/replay.h"
#include "gpu/engines/launch_batch.h"

namespace gradine::graph {

/// Compiled code, with a plan for each call and a place in the arena for each value. Once unbound
/// it holds on to no memory of the arena or the leaves, so it is cheap to keep.
class Executable {
 public:
  /// Compiles for the present specs of the leaves.
  Executable(const std::vector<Var>& outputs, FoldedWeights& folded);

  /// True if the leaves have the specs that it was compiled for.
  bool is_current() const;

  /// `destinations` is empty, or as `Program::run_into` takes it.
  void run(Arena& arena, std::span<const Tensor> destinations,
           const std::function<void(std::size_t)>& ready);
  /// Must be called before anything else uses the arena.
  void unbind();

  const Tensor& output(std::size_t number) const;
  std::vector<Program::Kernel> kernels() const;
  /// With all outputs in the arena.
  Index arena_bytes() const { return arena_bytes_; }

 private:
  /// A call, ready to run.
  struct Instruction {
    Plan plan;
    std::vector<Tensor> inputs{};
    std::vector<Tensor> outputs{};
    std::span<std::byte> scratch{};
    /// The program's outputs that no later instruction writes or reads.
    std::vector<std::size_t> finished{};

    void run() const { plan.run(inputs, outputs, scratch); }
  };

  /// A value that is read from an expression.
  struct Source {
    ValueId id;
    /// A small constant is copied at the first run. It may depend on the shapes, and its expression
    /// would then be planned and computed again at each change of them.
    bool is_copied;
    Tensor copy{};
  };

  struct Result {
    /// Its expression's.
    const Context* context;
    /// `Tensor()` if the last run gave it to the caller.
    Tensor tensor{};
    CachedPlan copy_out{};
  };

  void plan_calls();
  /// Returns true if one lies elsewhere than at the last run.
  bool fetch_sources();
  void plan_around_destinations(std::span<const Tensor> destinations);
  void bind(Arena& arena, std::span<const Tensor> destinations);
  Tensor tensor(ValueId id, const Arena& arena) const;
  void run_instructions(const std::function<void(std::size_t)>& ready);
  void deliver(std::span<const Tensor> destinations);

  Ir ir_;
  std::vector<Instruction> instructions_;
  /// The first so many, which `hoist_weights` added, run as one batch.
  Index hoisted_ = 0;
  gpu::LaunchBatch launches_;
  std::vector<Scratch> scratch_;
  std::vector<bool> is_outside_;
  std::optional<ArenaPlan> arena_plan_;
  Index arena_bytes_ = 0;
  std::vector<ValueId> leaves_;
  std::vector<Source> sources_;
  std::vector<Result> results_;
  Destinations destinations_;
  Replay replay_;
  /// By value: the tensors of the sources, and the caller's memory for outputs.
  std::vector<Tensor> source_tensors_;
  std::vector<void*> direct_addresses_;
  bool has_run_ = false;
  bool has_results_ = false;
  /// The instructions' tensors are those of a run without destinations.
  bool is_bound_ = false;
};

}  // namespace gradine::graph
