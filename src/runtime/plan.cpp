#include <gradine/plan.h>

#include <cstdio>

#include "core/device.h"
#include "core/geometry.h"
#include "core/memory.h"
#include "core/stopwatch.h"
#include "platform/environment.h"
#include "runtime/call.h"
#include "runtime/choice.h"
#include "runtime/custom_record.h"
#include "runtime/placement.h"
#include "runtime/planner.h"
#include "runtime/reference.h"

namespace gradine {
namespace {

bool verbose() {
  static const bool on = [] {
    const std::string_view value = platform::environment("GRADINE_VERBOSE");
    return !value.empty() && value != "0";
  }();
  return on;
}

template <class NameOf>
void check_specs(std::string_view op, const std::vector<Spec>& planned,
                 std::span<const Tensor> given, const NameOf& name_of_port) {
  static const Spec left_out;
  require(given.size() <= planned.size(), "{}: got {} tensors where the plan has {}", op,
          given.size(), planned.size());
  for (std::size_t i = 0; i < planned.size(); ++i) {
    const Spec& spec = i < given.size() ? given[i].spec() : left_out;
    require(spec == planned[i], "{}: {} is {}, but the plan is for {}", op, name_of_port(i), spec,
            planned[i]);
  }
}

bool touches(const Tensor& tensor, std::span<const std::byte> scratch) {
  if (tensor.count() == 0 || scratch.empty()) return false;
  const std::byte* const begin = static_cast<const std::byte*>(tensor.data()) +
                                 lowest_offset(tensor) * size_of(tensor.dtype());
  const std::less<> before;
  return before(begin, std::to_address(scratch.end())) &&
         before(scratch.data(), begin + tensor.size_bytes());
}

/// Throws `InvalidArgument` unless these tensors can be those of the signature: the planned specs,
/// outputs that can be written, and no overlap but what the operator allows.
void check_binding(const Signature& signature, std::span<const Tensor> inputs,
                   std::span<const Tensor> outputs, std::span<const std::byte> scratch) {
  const Operator& op = *signature.op;
  check_specs(op.name, signature.inputs, inputs, [&](std::size_t i) { return op.input(i).name; });
  check_specs(op.name, signature.outputs, outputs,
              [&](std::size_t i) { return op.outputs[i].name; });

  for (std::size_t i = 0; i < inputs.size(); ++i) {
    require(!touches(inputs[i], scratch), "{}: the scratch overlaps {}", op.name, op.input(i).name);
  }
  for (std::size_t o = 0; o < outputs.size(); ++o) {
    const Tensor& output = outputs[o];
    const Port& port = op.outputs[o];
    if (!output) continue;
    require(output.writable(), "{}: {} is an output, but wraps const memory", op.name, port.name);
    require(!touches(output, scratch), "{}: the scratch overlaps {}", op.name, port.name);
    for (std::size_t other = 0; other < o; ++other) {
      require(!overlap(output, outputs[other]), "{}: the outputs {} and {} overlap", op.name,
              op.outputs[other].name, port.name);
    }
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const bool may_replace = op.traits.in_place || port.advances == static_cast<int>(i);
      const bool same = output.data() == inputs[i].data() && output.spec() == inputs[i].spec();
      require((may_replace && same) || !overlap(output, inputs[i]),
              "{}: the output {} overlaps the input {}{}", op.name, port.name, op.input(i).name,
              may_replace ? " without being the same tensor" : "");
    }
  }
}

}  // namespace

struct Plan::State {
  Signature signature;
  Context context;
  Device device = Device::cpu;
  std::string implementation;
  Planner::Result planned;
  /// The problem string. Empty without an observer or GRADINE_VERBOSE.
  std::string problem;

  void report(Event::Kind kind, double seconds) const {
    if (context.observer) context.observer({kind, problem, implementation, seconds});
    if (verbose() && kind == Event::Kind::run) {
      std::fprintf(stderr, "gradine: %9.3f ms  %-16s %s\n", seconds * 1e3, implementation.c_str(),
                   problem.c_str());
    }
  }
};

Plan::Plan(const Problem& problem, const Context& context, std::string_view implementation)
    : Plan(plan_of(find_operator(problem.op, problem.options), problem, context, implementation)) {}

Plan plan_of(const Operator& op, const Problem& problem, const Context& context,
             std::string_view implementation) {
  const Stopwatch stopwatch;
  require_back_end(context.device);
  const auto state = std::make_shared<Plan::State>();
  state->signature = resolve(op, problem, context.precision);
  state->device = device_of(state->signature);
  require(context.device == Device::cpu || context.device == state->device,
          "{}: the context is for {}, but the tensors are on the {}; reorder copies them over",
          problem.op, context.device, state->device);
  state->context = context;
  state->context.threads = thread_count(context);

  const Choice choice = choose(state->signature, implementation);
  state->implementation = choice.name();
  if (choice.implementation != nullptr) {
    Planner planner(state->signature, choice.isa, state->context.threads);
    const auto has_elements = [](const Spec& spec) { return spec.count() > 0; };
    if (std::ranges::any_of(state->signature.outputs, has_elements)) {
      choice.implementation->plan(planner);
    }
    state->planned = std::move(planner).finish();
  }

  if (context.observer || verbose()) state->problem = gradine::to_string(state->signature);
  state->report(Event::Kind::plan, stopwatch.seconds());
  return Plan(state);
}

const std::vector<Spec>& Plan::outputs() const { return state_->signature.outputs; }

Device Plan::device() const { return state_->device; }

std::size_t Plan::scratch_bytes() const {
  const auto bytes = static_cast<std::size_t>(state_->planned.scratch_bytes);
  return bytes == 0 ? 0 : bytes + kCacheLine - 1;
}

const std::string& Plan::implementation() const { return state_->implementation; }

std::string Plan::to_string() const { return gradine::to_string(state_->signature); }

void Plan::run(std::span<const Tensor> inputs, std::span<const Tensor> outputs,
               std::span<std::byte> scratch) const {
  const State& state = *state_;
  require(scratch.size() >= scratch_bytes(), "{}: got {} bytes of scratch, but the plan needs {}",
          state.signature.op->name, scratch.size(), scratch_bytes());
  check_binding(state.signature, inputs, outputs, scratch.first(scratch_bytes()));

  // A GPU runs asynchronously: an earlier kernel may have met a fault, and this one must be waited
  // for before its time is printed.
  const bool on_gpu = is_gpu(state.device);
  if (on_gpu) gpu::throw_if_faulted(state.device);
  const Stopwatch stopwatch;
  try {
    if (state.implementation == kReferenceName) run_reference(state.signature, inputs, outputs);
    void* start = scratch.data();
    std::size_t space = scratch.size();
    std::align(kCacheLine, state.planned.scratch_bytes, start, space);
    const Run run(state.context, inputs, outputs, static_cast<std::byte*>(start));
    for (const Step& step : state.planned.steps) step(run);
  } catch (const InvalidArgument& error) {
    // Some faults, such as a label out of range, show only in the data. A GPU's are an earlier
    // kernel's, and name it.
    if (on_gpu) throw;
    fail("{}: {}", state.signature.op->name, error.what());
  }
  if (on_gpu && verbose()) gpu::synchronize(state.device, state.context.stream);
  state.report(Event::Kind::run, stopwatch.seconds());
}

void Plan::run(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const {
  const auto scratch =
      allocate(static_cast<Index>(scratch_bytes()), state_->context, state_->device);
  run(inputs, outputs, {scratch.get(), scratch_bytes()});
}

}  // namespace gradine
