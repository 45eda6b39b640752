// Plans, through which every kernel call goes.
#include <gradine/schema.h>

#include <bit>

#include "binding.h"

namespace gradine::python {
namespace {

using Addresses = std::vector<std::uintptr_t>;

/// A plan that can make its tensors of their addresses.
struct FullPlan : Plan {
  FullPlan(const Problem& problem, const Context& context)
      : Plan(problem, context), inputs(problem.inputs) {}

  std::vector<Spec> inputs;
};

std::string numbered(std::string_view kind, std::size_t position) {
  return std::string(kind) + " " + std::to_string(position);
}

Output to_output(nb::handle output, std::size_t position) {
  if (nb::isinstance<Output>(output)) return nb::cast<const Output&>(output);
  return to_spec(output, numbered("output", position));
}

std::vector<Tensor> to_tensors(const Arrays& arrays, std::string_view kind, Access access) {
  std::vector<Tensor> tensors;
  tensors.reserve(nb::len(arrays));
  for (const nb::handle array : arrays) {
    tensors.push_back(to_tensor(array, numbered(kind, tensors.size()), access));
  }
  return tensors;
}

Problem to_problem(const std::string& op, const Arrays& inputs, const Arrays& outputs,
                   const OptionsArgument& options) {
  Problem problem{.op = op, .options = to_options(op, options)};
  for (const nb::handle input : inputs) {
    problem.inputs.push_back(to_spec(input, numbered("input", problem.inputs.size())));
  }
  problem.outputs = to_outputs(outputs);
  return problem;
}

void make_plan(FullPlan* self, const std::string& op, const Arrays& inputs, const Arrays& outputs,
               const OptionsArgument& options, int threads, std::string_view precision,
               std::uintptr_t stream, std::string_view device) {
  const Problem problem = to_problem(op, inputs, outputs, options);
  Context context = to_context(threads, precision, device);
  context.stream = std::bit_cast<void*>(stream);
  const WithoutGil release;
  new (self) FullPlan(problem, context);
}

void run_plan(const FullPlan& plan, const Arrays& inputs, const Arrays& outputs) {
  const std::vector<Tensor> sources = to_tensors(inputs, "input", Access::read);
  const std::vector<Tensor> targets = to_tensors(outputs, "output", Access::write);
  const WithoutGil release;
  plan.run(sources, targets);
}

std::vector<Tensor> tensors_at(const Addresses& addresses, const std::vector<Spec>& specs) {
  std::vector<Tensor> tensors(addresses.size());
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    if (specs.at(i)) tensors[i] = Tensor::wrap(std::bit_cast<void*>(addresses[i]), specs[i]);
  }
  return tensors;
}

/// DLPack takes a microsecond for each array, which is much of a small call.
void run_at(const FullPlan& plan, const Addresses& inputs, const Addresses& outputs,
            std::uintptr_t scratch) {
  const std::vector<Tensor> sources = tensors_at(inputs, plan.inputs);
  const std::vector<Tensor> targets = tensors_at(outputs, plan.outputs());
  const WithoutGil release;
  if (scratch == 0) return plan.run(sources, targets);
  plan.run(sources, targets, {std::bit_cast<std::byte*>(scratch), plan.scratch_bytes()});
}

std::vector<std::optional<Spec>> none_if_skipped(const std::vector<Spec>& outputs) {
  std::vector<std::optional<Spec>> specs;
  specs.reserve(outputs.size());
  for (const Spec& spec : outputs) specs.push_back(spec ? std::optional(spec) : std::nullopt);
  return specs;
}

Output make_output(const std::optional<Integers>& shape, const std::optional<std::string>& dtype,
                   const std::optional<LayoutArgument>& layout,
                   const std::optional<std::string>& device) {
  Output output = make();
  if (shape) output.shape = Dims(*shape);
  if (dtype) output.dtype = to_dtype(*dtype);
  if (layout) output.layout = to_layout(layout);
  if (device) output.device = to_device(*device);
  return output;
}

}  // namespace

std::vector<Output> to_outputs(const Arrays& requests) {
  std::vector<Output> outputs;
  for (const nb::handle request : requests) outputs.push_back(to_output(request, outputs.size()));
  return outputs;
}

void bind_plans(nb::module_& module) {
  const nb::class_<Output> output(module, "Output", "What is asked of one of a plan's outputs.");
  module.def("make", &make_output, "shape"_a = nb::none(), "dtype"_a = nb::none(),
             "layout"_a = nb::none(), "device"_a = nb::none(),
             "Asks for an output, and leaves the rest to be deduced.");
  module.def(
      "accumulate", [](nb::handle array) { return accumulate(to_spec(array, "the sum")); },
      "array"_a, "Asks that a result be added to an array like this array or spec.");
  module.def(
      "split_tensor",
      [](const Tensor& x, std::int64_t axis, const Integers& sizes, std::int64_t parts, int threads,
         std::string_view precision, std::string_view device) {
        return ops::split(x, {}, {axis, sizes, parts}, to_context(threads, precision, device));
      },
      nb::call_guard<WithoutGil>(), "The one kernel call that has no plan of its own.");
  module.def(
      "infer_outputs",
      [](const std::string& op, const Arrays& inputs, const Arrays& outputs,
         const OptionsArgument& options) {
        return none_if_skipped(infer_outputs(to_problem(op, inputs, outputs, options)));
      },
      "op"_a, "inputs"_a, "outputs"_a, "options"_a, "What a plan's `outputs` would be.");

  nb::class_<FullPlan>(module, "Plan", "A kernel call without its data. Threads may share one.")
      .def("__init__", &make_plan, "op"_a, "inputs"_a, "outputs"_a, "options"_a, "threads"_a = 0,
           "precision"_a = "normal", "stream"_a = 0, "device"_a = "cpu")
      .def_prop_ro("outputs", [](const FullPlan& plan) { return none_if_skipped(plan.outputs()); })
      .def_prop_ro("scratch_bytes", &Plan::scratch_bytes)
      .def_prop_ro("implementation", &Plan::implementation)
      .def("run", &run_plan, "inputs"_a, "outputs"_a)
      .def("run_at", &run_at, "inputs"_a, "outputs"_a, "scratch"_a = 0,
           "Runs on the memory at these addresses, which must be as planned. Nothing checks that.")
      .def("__str__", &Plan::to_string);
}

}  // namespace gradine::python
