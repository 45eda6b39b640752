#include <gradine/program.h>

#include <list>

#include "compiler/executable.h"

namespace gradine {

/// A cache of executables by the specs of the leaves, and what they share.
class Program::State {
 public:
  explicit State(std::vector<Var> outputs) : outputs_(std::move(outputs)) {
    require(!outputs_.empty(), "a program needs at least one output");
    cache_.emplace_front(outputs_, folded_);
  }

  std::size_t output_count() const { return outputs_.size(); }

  graph::Executable& latest() { return cache_.front(); }

  /// The executable for the present specs of the leaves.
  graph::Executable& current() {
    if (latest().is_current()) return latest();
    latest().unbind();
    const auto found = std::ranges::find_if(cache_, &graph::Executable::is_current);
    if (found != cache_.end()) {
      cache_.splice(cache_.begin(), cache_, found);
    } else {
      cache_.emplace_front(outputs_, folded_);
      if (cache_.size() > kMostCached) cache_.pop_back();
    }
    return latest();
  }

  void run(std::span<const Tensor> destinations, const std::function<void(std::size_t)>& ready) {
    current().run(arena_, destinations, ready);
  }

  void release() {
    latest().unbind();
    arena_.release();
  }

 private:
  /// Multi-scale training draws from about a dozen sizes.
  static constexpr std::size_t kMostCached = 16;

  std::vector<Var> outputs_;
  graph::FoldedWeights folded_;
  graph::Arena arena_;
  /// The most recently used first. Only that one is bound to the arena.
  std::list<graph::Executable> cache_;
};

Program::Program(std::vector<Var> outputs) : state_(std::make_shared<State>(std::move(outputs))) {}

void Program::run(const std::function<void(std::size_t)>& ready) const { state_->run({}, ready); }

void Program::run_into(std::span<const Tensor> outputs) const {
  require(outputs.size() == state_->output_count(),
          "the program has {} outputs, but got {} tensors", state_->output_count(), outputs.size());
  state_->run(outputs, {});
}

Tensor Program::output(std::size_t number) const { return state_->latest().output(number); }
void Program::release() const { state_->release(); }
std::vector<Program::Kernel> Program::kernels() const { return state_->current().kernels(); }
std::size_t Program::planned_bytes() const { return state_->current().arena_bytes(); }

}  // namespace gradine
