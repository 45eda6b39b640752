#include <gradine/plan.h>

#include <cstdio>

#include "core/device.h"
#include "core/memory.h"
#include "core/stopwatch.h"
#include "platform/environment.h"
#include "runtime/binding.h"
#include "runtime/choice.h"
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

}  // namespace

struct Plan::State {
  Signature signature;
  Context context;
  Device device = Device::cpu;
  std::string implementation;
  Planner::Result planned;
  /// Empty unless somebody listens.
  std::string problem;

  void report(Event::Kind kind, double seconds) const {
    if (context.observer) context.observer({kind, problem, implementation, seconds});
    if (verbose() && kind == Event::Kind::run) {
      std::fprintf(stderr, "gradine: %9.3f ms  %-16s %s\n", seconds * 1e3, implementation.c_str(),
                   problem.c_str());
    }
  }
};

Plan::Plan(const Problem& problem, const Context& context, std::string_view implementation) {
  const Stopwatch stopwatch;
  require_back_end(context.device);
  const auto state = std::make_shared<State>();
  state->signature = resolve(problem, context.precision);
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
  state_ = state;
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

  // A GPU works behind the host's back: it may have met a fault, and it must be waited for before
  // a time is printed.
  const bool on_gpu = is_gpu(state.device);
  if (on_gpu) gpu::throw_if_faulted(state.device);
  const Stopwatch stopwatch;
  try {
    if (state.implementation == kReferenceName) run_reference(state.signature, inputs, outputs);
    void* start = scratch.data();
    std::size_t room = scratch.size();
    std::align(kCacheLine, state.planned.scratch_bytes, start, room);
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
