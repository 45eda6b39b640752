#include "c/call.h"

#include <gradine/schema.h>

#include "c/tensor.h"

namespace gradine::c {
namespace {

void require_at_most(std::size_t given, const Schema& schema) {
  require(given <= schema.outputs.size(), "got {} outputs, expected {}", given,
          schema.outputs.size());
}

Output output_of(const Call& call, std::size_t position, std::string_view name) {
  gradine_tensor* const tensor = call.outputs[position];
  if (tensor == nullptr) return {};
  require(std::ranges::count(call.outputs, tensor) == 1, "{} is also another output", name);
  if ((call.mode & GRADINE_ACCUMULATE_OUTPUT(position)) != 0)
    return accumulate(value_of(tensor, name));
  return tensor->value ? Output(tensor->value) : make();
}

std::vector<Output> outputs_of(const Call& call, const Schema& schema) {
  check_outputs(call.outputs.size(), call.mode, schema);
  std::vector<Output> outputs(call.outputs.size());
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    outputs[i] = output_of(call, i, schema.outputs[i].name);
  }
  return outputs;
}

/// The tensors for the plan to write: the caller's, and new ones for those that are deferred.
std::vector<Tensor> results_of(const Call& call, const Plan& plan, const Context& context) {
  std::vector<Tensor> results(plan.outputs().size());
  for (std::size_t i = 0; i < results.size(); ++i) {
    const Spec& spec = plan.outputs()[i];
    if (const gradine_tensor* const tensor = i < call.outputs.size() ? call.outputs[i] : nullptr) {
      results[i] = tensor->value ? tensor->value : Tensor::empty(spec, context);
    } else if (spec) {
      fail("{}: {} is null", call.op, schema_of(call.op).outputs[i].name);
    }
  }
  return results;
}

void infer(const Schema& schema, std::span<const gradine_spec* const> inputs,
           std::span<gradine_spec* const> outputs, const char* options,
           const gradine_context* context) {
  Problem problem{.op = std::string(schema.name), .options = read_words(schema, options)};
  Context settings;
  in_name_of(schema.name, [&] {
    require_at_most(outputs.size(), schema);
    problem.inputs = specs_of(inputs);
    problem.outputs.resize(outputs.size());
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i] == nullptr) continue;
      const Port& port = schema.outputs[i];
      const gradine_spec given = read_struct(outputs[i], port.name);
      problem.outputs[i] = port.needs_shape ? Output(to_dims(given.shape, port.name)) : make();
    }
    settings = to_context(context);
  });

  const std::vector<Spec> specs = infer_outputs(problem, settings);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i] != nullptr) write_struct(row_major(specs[i]), outputs[i], "spec");
  }
}

}  // namespace

const Schema& named_schema(const char* op) { return schema_of(&pointee(op, "op")); }

std::any read_words(const Schema& schema, const char* options) {
  return parse_options(schema.name, options != nullptr ? options : "");
}

void check_outputs(std::size_t count, gradine_mode mode, const Schema& schema) {
  require_at_most(count, schema);
  require(mode == GRADINE_ACCUMULATE || mode >> schema.outputs.size() == 0,
          "mode is {}, which names an output after the last, {}", mode, schema.outputs.back().name);
}

void execute(const Call& call, std::any options, const gradine_context* context) {
  const Schema& schema = schema_of(call.op);
  std::vector<Tensor> inputs;
  Problem problem{.op = std::string(call.op), .options = std::move(options)};
  Context settings;
  in_name_of(call.op, [&] {
    inputs = values_of(call.inputs, "an input");
    problem.inputs.assign(inputs.begin(), inputs.end());
    problem.outputs = outputs_of(call, schema);
    settings = to_context(context);
  });

  const Plan plan(problem, settings);
  const std::vector<Tensor> results = results_of(call, plan, settings);
  plan.run(inputs, results);
  fill_deferred(call.outputs, results);
}

}  // namespace gradine::c

namespace c = gradine::c;

gradine_status gradine_call(const char* op, const gradine_tensor* const* inputs, size_t input_count,
                            gradine_tensor* const* outputs, size_t output_count, gradine_mode mode,
                            const char* options, const gradine_context* context) {
  return c::guarded([&] {
    const gradine::Schema& schema = c::named_schema(op);
    c::execute({schema.name, c::list_of(inputs, input_count, "inputs"),
                c::list_of(outputs, output_count, "outputs"), mode},
               c::read_words(schema, options), context);
  });
}

gradine_status gradine_infer_outputs(const char* op, const gradine_spec* const* inputs,
                                     size_t input_count, gradine_spec* const* outputs,
                                     size_t output_count, const char* options,
                                     const gradine_context* context) {
  return c::guarded([&] {
    c::infer(c::named_schema(op), c::list_of(inputs, input_count, "inputs"),
             c::list_of(outputs, output_count, "outputs"), options, context);
  });
}
