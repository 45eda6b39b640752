#include "runtime/placement.h"

#include "core/device.h"

namespace gradine {
namespace {

/// The device of the first tensor that is on a GPU, or else the CPU.
template <class Inputs, class Outputs, class DeviceOf>
Device first_gpu(const Inputs& inputs, const Outputs& outputs, DeviceOf device_of_output) {
  for (const Spec& input : inputs) {
    if (is_gpu(input.device())) return input.device();
  }
  for (const auto& output : outputs) {
    const Device device = std::invoke(device_of_output, output);
    if (is_gpu(device)) return device;
  }
  return Device::cpu;
}

}  // namespace

Device device_of(const Signature& signature) {
  // A concat's plan asks once for each of its many inputs. `check_placement` makes the repeats of a
  // port agree with the rest, so they need no look.
  const std::span inputs(signature.inputs.data(),
                         std::min(signature.inputs.size(), signature.op->inputs.size()));
  return first_gpu(inputs, signature.outputs, &Spec::device);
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
  const auto asked_for = [](const Output& output) { return output.device.value_or(Device::cpu); };
  if (!is_gpu(context.device) || is_gpu(first_gpu(problem.inputs, problem.outputs, asked_for))) {
    return problem;
  }
  for (Spec& input : problem.inputs) input = on_device(input, context.device);
  for (Output& output : problem.outputs) output.device.reset();
  return problem;
}

}  // namespace gradine
