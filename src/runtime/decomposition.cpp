// Plans an operator as a part of another's plan.
#include "core/device.h"
#include "runtime/choice.h"
#include "runtime/family.h"
#include "runtime/placement.h"
#include "runtime/planner.h"

namespace gradine {

void Planner::call(std::string_view op, std::vector<Buffer> inputs, std::vector<Buffer> outputs,
                   std::any options) {
  if (std::ranges::all_of(outputs, [](const Buffer& output) { return output.count() == 0; }))
    return;
  const auto placed_spec = [device = device_of(signature_)](const Buffer& buffer) {
    return buffer ? on_device(buffer, device) : Spec();
  };
  Problem problem{.op = std::string(op), .options = std::move(options)};
  for (const Buffer& input : inputs) problem.inputs.push_back(placed_spec(input));
  for (const Buffer& output : outputs) {
    problem.outputs.emplace_back(placed_spec(output)).accumulate = output.accumulates();
  }
  const auto signature = std::make_shared<const Signature>(
      resolve(signature_.op->family->find(op), problem, signature_.precision));

  Planner part(*signature, isa_, threads_);
  inputs.resize(signature->inputs.size());
  outputs.resize(signature->outputs.size());
  part.ports_ = {std::move(inputs), std::move(outputs)};
  part.scratch_bytes_ = scratch_bytes_;
  choose(*signature, {}).implementation->plan(part);
  Result planned = std::move(part).finish();
  peak_bytes_ = std::max(peak_bytes_, planned.scratch_bytes);
  // Steps may refer to their signature, so it lives as long as they do.
  step([signature, steps = std::move(planned.steps)](const Run& run) {
    for (const Step& each : steps) each(run);
  });
}

}  // namespace gradine
