#include "compiler/executable.h"

#include <gradine/ops/layout.h>

#include "core/geometry.h"
#include "graph/evaluate.h"

namespace gradine::graph {
namespace {

/// Covers the broadcasts that `lower` folds into constants.
constexpr Index kMostCopiedBytes = 1 << 16;

void optimize(Ir& ir, FoldedWeights& folded) {
  prune(ir);
  fuse_attention(ir);
  prune(ir);
  fold_norms(ir, folded);
  for (const auto pass :
       {fuse_norm_gradients, fuse_norms, fuse_convolutions, defer_broadcasts, fuse_chains,
        recompute, fuse_linears, read_through_copies, write_into_concats}) {
    prune(ir);
    pass(ir);
  }
}

}  // namespace

Executable::Executable(const std::vector<Var>& outputs, FoldedWeights& folded)
    : ir_(lower(outputs)) {
  // The sources so far are leaves and constants. Those that the passes add follow the parameters.
  const auto lowered = static_cast<ValueId>(ir_.values.size());
  optimize(ir_, folded);
  hoisted_ = hoist_weights(ir_);
  plan_calls();

  const Uses uses(ir_);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    // An output's last reader is the caller.
    const std::vector<int>& readers = uses.readers(ir_.outputs[i]);
    const int last =
        readers.size() > 1 ? readers[readers.size() - 2] : uses.producer(ir_.outputs[i]);
    instructions_[last].finished.push_back(i);
    results_.push_back({&node_of(outputs[i]).run_context()});
  }
  for (ValueId id = 0; id < std::ssize(ir_.values); ++id) {
    if (!ir_.values[id].source) continue;
    const bool is_leaf = node_of(ir_.values[id].source).is_leaf();
    if (is_leaf) leaves_.push_back(id);
    if (uses.readers(id).empty()) continue;
    const bool is_constant = !is_leaf && id < lowered;
    sources_.push_back({id, is_constant && ir_.spec(id).size_bytes() <= kMostCopiedBytes});
  }
  source_tensors_.resize(ir_.values.size());
  direct_addresses_.resize(ir_.values.size());
}

void Executable::plan_calls() {
  std::vector<Device> devices;
  for (const Call& call : ir_.calls) {
    const Plan plan(ir_.problem(call), call.run_context());
    instructions_.push_back({plan});
    scratch_.push_back({static_cast<Index>(plan.scratch_bytes()), plan.device()});
    devices.push_back(plan.device());
  }
  replay_ = Replay(ir_, devices);
  is_outside_.resize(ir_.values.size());
  arena_plan_.emplace(ir_, scratch_, is_outside_);
  for (const auto& [device, bytes] : arena_plan_->bytes) arena_bytes_ += bytes;
}

bool Executable::is_current() const {
  return std::ranges::all_of(
      leaves_, [&](ValueId id) { return current_spec(ir_.values[id].source) == ir_.spec(id); });
}

void Executable::run(Arena& arena, std::span<const Tensor> destinations,
                     const std::function<void(std::size_t)>& ready) {
  try {
    if (fetch_sources() || !is_bound_ || !destinations.empty()) bind(arena, destinations);
    if (ready || !replay_.run([&] { run_instructions({}); })) run_instructions(ready);
    deliver(destinations);
  } catch (...) {
    unbind();  // The outputs are half made.
    throw;
  }
}

void Executable::run_instructions(const std::function<void(std::size_t)>& ready) {
  launches_.rewind();
  for (const Instruction& copy : std::span(instructions_).first(hoisted_)) {
    launches_.record([&] { copy.run(); });
  }
  launches_.flush(instructions_[0].plan.device(), ir_.calls[0].run_context());
  for (const Instruction& instruction : std::span(instructions_).subspan(hoisted_)) {
    instruction.run();
    if (ready) std::ranges::for_each(instruction.finished, std::cref(ready));
  }
}

bool Executable::fetch_sources() {
  bool moved = false;
  for (auto& [id, is_copied, copy] : sources_) {
    const Var& var = ir_.values[id].source;
    if (is_copied && !copy) {
      copy = ops::reorder(current_value(var), ir_.spec(id), node_of(var).run_context());
    }
    const Tensor& value = is_copied ? copy : current_value(var);
    moved |= value.data() != source_tensors_[id].data();
    source_tensors_[id] = value;
  }
  return moved;
}

/// A program whose first run gives all outputs to the caller will likely go on so. Its arena then
/// has no room for those that are written straight there, until a run needs it.
void Executable::plan_around_destinations(std::span<const Tensor> destinations) {
  const bool may_shrink = !has_run_ && std::ranges::all_of(destinations, &Tensor::operator bool);
  bool has_changed = false;
  for (const ValueId output : ir_.outputs) {
    const ValueId id = ir_.owner(output);
    const bool is_outside = direct_addresses_[id] != nullptr && (is_outside_[id] || may_shrink);
    has_changed |= is_outside != is_outside_[id];
    is_outside_[id] = is_outside;
  }
  if (has_changed) arena_plan_ = ArenaPlan(ir_, scratch_, is_outside_);
  has_run_ = true;
}

void Executable::bind(Arena& arena, std::span<const Tensor> destinations) {
  replay_.forget();
  destinations_.assign(ir_, destinations, source_tensors_);
  for (std::size_t i = 0; i < results_.size(); ++i) {
    direct_addresses_[ir_.owner(ir_.outputs[i])] = destinations_.direct(i);
  }
  plan_around_destinations(destinations);
  // An earlier run's output may have been bound to a leaf, or be given as a destination.
  const auto is_in_arena = [&](const Tensor& tensor) { return arena.holds(tensor); };
  if (std::ranges::any_of(source_tensors_, is_in_arena) ||
      std::ranges::any_of(destinations, is_in_arena)) {
    arena.set_aside();
  }
  arena.reserve(*arena_plan_, ir_.calls.back().run_context());

  const auto fill = [&](std::vector<Tensor>& tensors, const std::vector<ValueId>& ids) {
    tensors.resize(ids.size());
    std::ranges::transform(ids, tensors.begin(), [&](ValueId id) { return tensor(id, arena); });
  };
  for (std::size_t i = 0; i < instructions_.size(); ++i) {
    fill(instructions_[i].inputs, ir_.calls[i].inputs);
    fill(instructions_[i].outputs, ir_.calls[i].outputs);
    instructions_[i].scratch = {
        arena.memory(scratch_[i].device).get() + arena_plan_->scratch_offsets[i],
        static_cast<std::size_t>(scratch_[i].bytes)};
  }
  for (std::size_t i = 0; i < results_.size(); ++i) {
    results_[i].tensor = tensor(ir_.outputs[i], arena);
  }
  has_results_ = true;
  is_bound_ = destinations.empty();
}

Tensor Executable::tensor(ValueId id, const Arena& arena) const {
  if (id == kNoValue) return {};
  const Spec& spec = ir_.spec(id);
  const ValueId owner = ir_.owner(id);
  if (!ir_.is_in_arena(id)) return Tensor::wrap(source_tensors_[owner].data(), spec);
  const Index start = ir_.values[id].offset * size_of(spec.dtype());
  if (auto* const address = static_cast<std::byte*>(direct_addresses_[owner])) {
    return Tensor::wrap(static_cast<void*>(address + start), spec);
  }
  const auto& block = arena.memory(spec.device());
  const Index offset = arena_plan_->value_offsets[owner] + start -
                       lowest_offset(ir_.spec(owner)) * size_of(spec.dtype());
  return Tensor::wrap(static_cast<void*>(block.get() + offset), spec, block);
}

void Executable::deliver(std::span<const Tensor> destinations) {
  for (std::size_t i = 0; i < destinations.size(); ++i) {
    if (!destinations[i]) continue;
    auto& [context, result, copy_out] = results_[i];
    if (destinations_.direct(i) == nullptr) {
      copy_out.run("reorder", {}, {&result, 1}, destinations.subspan(i, 1), *context);
    }
    result = {};
  }
}

void Executable::unbind() {
  replay_.forget();
  for (Instruction& instruction : instructions_) {
    instruction.inputs.clear();
    instruction.outputs.clear();
  }
  for (const Source& source : sources_) source_tensors_[source.id] = {};
  for (Result& result : results_) result.tensor = {};
  has_results_ = is_bound_ = false;
}

const Tensor& Executable::output(std::size_t number) const {
  require(number < results_.size(), "the program has {} outputs, and no number {}", results_.size(),
          number);
  require(has_results_,
          "the program has not run since it was compiled or released, or its last run failed");
  require(static_cast<bool>(results_[number].tensor),
          "the last run wrote output {} into the caller's tensor", number);
  return results_[number].tensor;
}

std::vector<Program::Kernel> Executable::kernels() const {
  std::vector<Program::Kernel> list;
  list.reserve(instructions_.size());
  for (const Instruction& instruction : instructions_) {
    list.push_back({instruction.plan.to_string(), instruction.plan.implementation(),
                    ir_.flops(ir_.calls[list.size()])});
  }
  return list;
}

}  // namespace gradine::graph
