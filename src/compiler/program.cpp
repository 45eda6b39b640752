#include <gradine/program.h>

#include "compiler/arena.h"
#include "compiler/passes.h"
#include "core/geometry.h"
#include "core/memory.h"
#include "graph/evaluate.h"

namespace gradine {
namespace graph {
namespace {

Code compile(const std::vector<Var>& outputs) {
  Code code = lower(outputs);
  for (const auto pass :
       {fold_norms, fuse_norm_gradients, fuse_norms, fuse_convolutions, fuse_chains, recompute}) {
    prune(code);
    pass(code);
  }
  prune(code);
  return code;
}

/// A call, ready to run.
struct Instruction {
  Plan plan;
  std::vector<Tensor> inputs{};
  std::vector<Tensor> outputs{};
  std::span<std::byte> scratch{};
  /// The program's outputs with which it is the last to deal.
  std::vector<std::size_t> finished{};
};

/// A program at one set of shapes.
class Executable {
 public:
  explicit Executable(const std::vector<Var>& outputs)
      : code_(compile(outputs)), outputs_(outputs.size()) {
    for (const Call& call : code_.calls) {
      const Plan& plan =
          instructions_.emplace_back(Plan(code_.problem(call), call.run_context())).plan;
      scratch_.push_back({static_cast<Index>(plan.scratch_bytes()), plan.device()});
    }
    arena_.emplace(code_, scratch_);

    const Uses uses(code_);
    for (std::size_t i = 0; const ValueId id : code_.outputs) {
      const std::vector<int>& readers = uses.readers(id);
      const int last = readers.size() > 1 ? readers[readers.size() - 2] : uses.producer(id);
      instructions_[last].finished.push_back(i++);
    }
    for (ValueId id = 0; id < std::ssize(code_.values); ++id) {
      if (!code_.values[id].source) continue;
      if (!uses.readers(id).empty()) read_.push_back(id);
      if (node_of(code_.values[id].source).is_leaf()) leaves_.push_back(id);
    }
    sources_.resize(code_.values.size());
  }

  bool is_current() const {
    return std::ranges::all_of(leaves_, [&](ValueId id) {
      return current_spec(code_.values[id].source) == code_.spec(id);
    });
  }

  void run(const std::function<void(std::size_t)>& ready) {
    bool moved = !is_bound_;
    for (const ValueId id : read_) {
      const Tensor& tensor = current_value(code_.values[id].source);
      moved |= tensor.data() != sources_[id].data();
      sources_[id] = tensor;
    }
    if (moved) bind();
    try {
      for (const Instruction& instruction : instructions_) {
        instruction.plan.run(instruction.inputs, instruction.outputs, instruction.scratch);
        if (ready) std::ranges::for_each(instruction.finished, std::cref(ready));
      }
    } catch (...) {
      is_bound_ = false;  // The outputs are half made.
      throw;
    }
  }

  void release() {
    for (Instruction& instruction : instructions_) instruction.inputs = instruction.outputs = {};
    std::ranges::fill(outputs_, Tensor());
    memory_ = {};
    is_bound_ = false;
  }

  const Tensor& output(std::size_t number) const {
    require(number < outputs_.size(), "the program has {} outputs, and no number {}",
            outputs_.size(), number);
    require(is_bound_,
            "the program has not run since it was compiled or released, or its last run failed");
    return outputs_[number];
  }

  std::vector<Program::Kernel> kernels() const {
    std::vector<Program::Kernel> list;
    list.reserve(instructions_.size());
    for (const Instruction& instruction : instructions_) {
      list.push_back({instruction.plan.to_string(), instruction.plan.implementation(),
                      code_.flops(code_.calls[list.size()])});
    }
    return list;
  }

  Index bytes() const { return arena_->bytes[0] + arena_->bytes[1]; }

 private:
  const std::shared_ptr<std::byte>& memory(Device device) const {
    return memory_[static_cast<std::size_t>(device)];
  }

  Tensor tensor(ValueId id) const {
    if (id == kNoValue) return {};
    const Spec& spec = code_.spec(id);
    const ValueId owner = code_.owner(id);
    if (!code_.is_in_arena(id)) return Tensor::wrap(sources_[owner].data(), spec);
    const auto& block = memory(spec.device());
    const Index offset = arena_->value_offsets[owner] - lowest_offset(spec) * size_of(spec.dtype());
    return Tensor::wrap(static_cast<void*>(block.get() + offset), spec, block);
  }

  void bind() {
    is_bound_ = false;
    for (const Device device : kAllDevices) {
      const auto slot = static_cast<std::size_t>(device);
      if (!memory_[slot])
        memory_[slot] = allocate(arena_->bytes[slot], code_.calls.back().run_context(), device);
    }
    const auto fill = [&](std::vector<Tensor>& tensors, const std::vector<ValueId>& ids) {
      tensors.resize(ids.size());
      std::ranges::transform(ids, tensors.begin(), [&](ValueId id) { return tensor(id); });
    };
    for (std::size_t i = 0; i < instructions_.size(); ++i) {
      fill(instructions_[i].inputs, code_.calls[i].inputs);
      fill(instructions_[i].outputs, code_.calls[i].outputs);
      instructions_[i].scratch = {memory(scratch_[i].device).get() + arena_->scratch_offsets[i],
                                  static_cast<std::size_t>(scratch_[i].bytes)};
    }
    fill(outputs_, code_.outputs);
    is_bound_ = true;
  }

  Code code_;
  std::vector<Instruction> instructions_;
  std::vector<Scratch> scratch_;
  std::optional<ArenaPlan> arena_;
  PerDevice<std::shared_ptr<std::byte>> memory_;
  /// The sources whose values are read, and the leaves on whose specs the code depends.
  std::vector<ValueId> read_;
  std::vector<ValueId> leaves_;
  /// By value.
  std::vector<Tensor> sources_;
  std::vector<Tensor> outputs_;
  bool is_bound_ = false;
};

}  // namespace
}  // namespace graph

class Program::State {
 public:
  explicit State(std::vector<Var> outputs) : outputs_(std::move(outputs)) {
    require(!outputs_.empty(), "a program needs at least one output");
    current();
  }

  /// The old arena goes before the new one is planned.
  graph::Executable& current() {
    if (!executable_ || !executable_->is_current()) executable_.emplace(outputs_);
    return *executable_;
  }
  graph::Executable& latest() { return executable_ ? *executable_ : current(); }

 private:
  std::vector<Var> outputs_;
  std::optional<graph::Executable> executable_;
};

Program::Program(std::vector<Var> outputs) : state_(std::make_shared<State>(std::move(outputs))) {}

void Program::run(const std::function<void(std::size_t)>& ready) const {
  state_->current().run(ready);
}
Tensor Program::output(std::size_t number) const { return state_->latest().output(number); }
void Program::release() const { state_->latest().release(); }
std::vector<Program::Kernel> Program::kernels() const { return state_->current().kernels(); }
std::size_t Program::planned_bytes() const { return state_->current().bytes(); }

}  // namespace gradine
