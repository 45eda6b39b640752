// The operators' schemas, from which python/generate.py and gradine.torch make their functions.
#include <gradine/schema.h>

#include "binding.h"

namespace gradine::python {

void bind_schemas(nb::module_& module) {
  nb::class_<Port>(module, "Port", "An input or an output, as gradine/schema.h explains.")
      .def_ro("name", &Port::name)
      .def_ro("optional", &Port::optional)
      .def_ro("takes_number", &Port::takes_number)
      .def_ro("default_number", &Port::default_number)
      .def_ro("needs_shape", &Port::needs_shape)
      .def_ro("made_by_default", &Port::made_by_default);

  static constexpr std::array kTypes{"boolean", "integer", "real",    "choice", "ints",
                                     "dims",    "scales",  "padding", "other",  "text"};
  nb::class_<OptionSchema>(module, "Option", "A member of an options struct.")
      .def_ro("name", &OptionSchema::name)
      .def_prop_ro(
          "type",
          [](const OptionSchema& option) { return kTypes.at(static_cast<int>(option.type)); })
      .def_ro("default_value", &OptionSchema::default_value)
      .def_ro("choices", &OptionSchema::choices)
      .def_ro("positional", &OptionSchema::positional)
      .def_ro("required", &OptionSchema::required);

  nb::class_<GradientCall>(module, "GradientCall", "One kernel call of a backward pass.")
      .def_ro("op", &GradientCall::op)
      .def_ro("inputs", &GradientCall::inputs)
      .def_ro("outputs", &GradientCall::outputs)
      .def_ro("shares_options", &GradientCall::shares_options);

  nb::class_<Schema>(module, "Schema", "What an operator takes and gives.")
      .def_ro("name", &Schema::name)
      .def_ro("backward_of", &Schema::backward_of)
      .def_prop_ro("kernel_doc", [](const Schema& schema) { return schema.doc.kernel; })
      .def_prop_ro("expression_doc", [](const Schema& schema) { return schema.doc.expression; })
      .def_ro("results", &Schema::results)
      .def_ro("inputs", &Schema::inputs)
      .def_ro("outputs", &Schema::outputs)
      .def_ro("options", &Schema::options)
      .def_ro("gradient", &Schema::gradient)
      .def_ro("elementwise", &Schema::elementwise);
  module.def("schema_of", &schema_of, "op"_a, nb::rv_policy::reference);
}

}  // namespace gradine::python
