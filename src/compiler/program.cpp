#include <gradine/program.h>

#include <list>

#include "compiler/executable.h"

namespace gradine {

/// A cache of executables by the specs of the leaves, and what they share.
class Program::State {
 public:
  /// Multi-scale training draws from about a dozen sizes.
  static constexpr std::size_t kMostCached = 16;

  /// The executable for the present specs of the leaves.
  graph::Executable& current() {
    if (cache.front().is_current()) return cache.front();
    cache.front().unbind();
    const auto found = std::ranges::find_if(cache, &graph::Executable::is_current);
    if (found != cache.end()) {
      cache.splice(cache.begin(), cache, found);
    } else {
      cache.emplace_front(outputs, folded);
      if (cache.size() > kMostCached) cache.pop_back();
    }
    return cache.front();
  }

  std::vector<Var> outputs;
  graph::FoldedWeights folded;
  graph::Arena arena;
  /// The most recently used first. Only that one is bound to the arena.
  std::list<graph::Executable> cache;
};

Program::Program(std::vector<Var> outputs) : state_(std::make_shared<State>()) {
  require(!outputs.empty(), "a program needs at least one output");
  state_->outputs = std::move(outputs);
  state_->cache.emplace_front(state_->outputs, state_->folded);
}

void Program::run(const std::function<void(std::size_t)>& ready) const {
  state_->current().run(state_->arena, {}, ready);
}

void Program::run_into(std::span<const Tensor> outputs) const {
  require(outputs.size() == state_->outputs.size(),
          "the program has {} outputs, but got {} tensors", state_->outputs.size(), outputs.size());
  state_->current().run(state_->arena, outputs, {});
}

void Program::release() const {
  state_->cache.front().unbind();
  state_->arena.release();
}

Tensor Program::output(std::size_t number) const { return state_->cache.front().output(number); }
std::vector<Program::Kernel> Program::kernels() const { return state_->current().kernels(); }
std::size_t Program::planned_bytes() const { return state_->current().arena_bytes(); }

}  // namespace gradine
