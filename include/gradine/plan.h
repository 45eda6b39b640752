#pragma once

#include <gradine/output.h>

#include <any>

namespace gradine {

/// A kernel call without its data. `op` is the name of a function in `gradine::ops`; the inputs,
/// the outputs and the options are that function's, in its order. Trailing ones may be left out.
///
///     Problem{"conv", {x, w}, {y}, ConvOptions{.padding = 1}}
struct Problem {
  std::string op{};
  std::vector<Spec> inputs{};
  std::vector<Output> outputs{};
  std::any options{};
};

/// A problem that has been checked and given an implementation, to be run many times.
///
/// A plan holds no tensor data and never changes, so several threads may run it at once, each
/// with its own scratch. Copies are cheap.
class GRADINE_API Plan {
 public:
  /// Throws `InvalidArgument` or `Unsupported`. For tests, `implementation` forces a name from
  /// `implementations()`, or a part of one: "gemm:avx2", "gemm" or ":avx2".
  explicit Plan(const Problem& problem, const Context& context = {},
                std::string_view implementation = {});

  /// What each output must be. Those that are skipped are `Spec()`.
  const std::vector<Spec>& outputs() const;
  /// Where it runs, and where its scratch must be: on a GPU if any of its tensors is on one.
  Device device() const;

  /// The scratch that `run` needs, at any alignment. It depends on the context's thread count.
  std::size_t scratch_bytes() const;
  /// The implementation and the instruction set that will run. Names may change.
  const std::string& implementation() const;
  /// The problem string, with everything that was deduced.
  std::string to_string() const;

  /// Runs on tensors that have the planned specs, and allocates nothing. Throws `InvalidArgument`
  /// for other specs, too little scratch, or an overlap that the operator does not allow.
  void run(std::span<const Tensor> inputs, std::span<const Tensor> outputs,
           std::span<std::byte> scratch) const;
  /// The same, with scratch from the context's allocator.
  void run(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const;

 private:
  struct State;
  explicit Plan(std::shared_ptr<const State> state) : state_(std::move(state)) {}
  friend Plan plan_of(const struct Operator&, const Problem&, const Context&, std::string_view);

  std::shared_ptr<const State> state_;
};

/// An implementation, and why it declines a problem, if it does.
struct Candidate {
  std::string name;
  /// Empty if it takes the problem.
  std::string declined;
};

/// The problem's implementations in the order that a plan tries them, each for every instruction
/// set that this CPU runs, and then "reference". A plan may pass over one that takes the problem
/// but would be slow at it.
GRADINE_API std::vector<Candidate> implementations(const Problem& problem,
                                                   const Context& context = {});

}  // namespace gradine
