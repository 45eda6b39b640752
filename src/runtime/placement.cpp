#include "runtime/placement.h"

#include "core/device.h"

namespace gradine {
namespace {

template <class Tensors, class DeviceOf>
bool any_on_gpu(const Tensors& tensors, DeviceOf device) {
  return std::ranges::count(tensors, Device::cuda, device) > 0;
}

}  // namespace

Device device_of(const Signature& signature) {
  // A concat's plan asks once for each of its many inputs. `check_placement` makes the repeats of a
  // port agree with the rest, so they need no look.
  const std::span inputs(signature.inputs.data(),
                         std::min(signature.inputs.size(), signature.op->inputs.size()));
  const bool on_gpu =
      any_on_gpu(inputs, &Spec::device) || any_on_gpu(signature.outputs, &Spec::device);
  return on_gpu ? Device::cuda : Device::cpu;
}

void check_placement(const Signature& signature) {
  const Operator& op = *signature.op;
  if (op.traits.crosses_devices) return;
  const Device device = device_of(signature);
  const auto check = [&](const Port& port, const Spec& spec) {
    require(!spec || spec.device() == device,
            "{} is on the {}, but other tensors are on {}; reorder copies between devices",
            port.name, spec.device(), device);
  };
  for (std::size_t i = 0; i < signature.inputs.size(); ++i) check(op.input(i), signature.inputs[i]);
  for (std::size_t i = 0; i < op.outputs.size(); ++i) check(op.outputs[i], signature.outputs[i]);
}

Problem placed(Problem problem, const Context& context) {
  if (context.device == Device::cpu || any_on_gpu(problem.inputs, &Spec::device) ||
      any_on_gpu(problem.outputs, &Output::device)) {
    return problem;
  }
  for (Spec& input : problem.inputs) input = on_device(input, context.device);
  for (Output& output : problem.outputs) output.device.reset();
  return problem;
}

}  // namespace gradine
