#include <gradine/schema.h>

#include "c/call.h"
#include "c/tensor.h"

namespace c = gradine::c;

struct gradine_plan {
  gradine::Plan value;
};

gradine_status gradine_plan_create(const char* op, const gradine_spec* const* inputs,
                                   size_t input_count, const gradine_spec* const* outputs,
                                   size_t output_count, gradine_mode mode, const char* options,
                                   const gradine_context* context, gradine_plan** plan) {
  return c::guarded([&] {
    c::pointee(plan, "plan") = nullptr;
    const gradine::Schema& schema = c::named_schema(op);
    gradine::Problem problem{.op = std::string(schema.name),
                             .options = c::read_words(schema, options)};
    gradine::Context settings;
    c::in_name_of(schema.name, [&] {
      problem.inputs = c::specs_of(c::list_of(inputs, input_count, "inputs"));
      c::check_outputs(output_count, mode, schema);
      for (const gradine::Spec& spec : c::specs_of(c::list_of(outputs, output_count, "outputs"))) {
        const bool accumulates = (mode & GRADINE_ACCUMULATE_OUTPUT(problem.outputs.size())) != 0;
        problem.outputs.push_back(spec ? gradine::Output(spec) : gradine::Output());
        problem.outputs.back().accumulate = spec && accumulates;
      }
      settings = c::to_context(context);
    });
    *plan = new gradine_plan{gradine::Plan(problem, settings)};
  });
}

void gradine_plan_destroy(gradine_plan* plan) { delete plan; }

gradine_status gradine_plan_scratch_bytes(const gradine_plan* plan, size_t* bytes) {
  return c::guarded(
      [&] { c::pointee(bytes, "bytes") = c::pointee(plan, "plan").value.scratch_bytes(); });
}

gradine_status gradine_plan_run(const gradine_plan* plan, const gradine_tensor* const* inputs,
                                size_t input_count, gradine_tensor* const* outputs,
                                size_t output_count, void* scratch, size_t scratch_bytes) {
  return c::guarded([&] {
    const gradine::Plan& own = c::pointee(plan, "plan").value;
    const auto sources = c::values_of(c::list_of(inputs, input_count, "inputs"), "an input");
    const auto targets = c::values_of(c::list_of(outputs, output_count, "outputs"), "an output");
    if (scratch == nullptr) return own.run(sources, targets);
    own.run(sources, targets, {static_cast<std::byte*>(scratch), scratch_bytes});
  });
}
