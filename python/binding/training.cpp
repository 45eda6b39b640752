// Optimisers, schedules, and what Python's layers need.
#include <gradine/operation.h>
#include <nanobind/stl/function.h>

#include <bit>

#include "binding.h"

namespace gradine::python {
namespace {

void bind_initializer(nb::module_& module) {
  using nn::Initializer;
  nb::class_<Initializer>(module, "Initializer", "Draws the first values of parameters.")
      .def(
          "__init__",
          [](Initializer* self, std::uint64_t seed, std::string_view dtype) {
            new (self) Initializer(seed, to_dtype(dtype));
          },
          "seed"_a, "dtype"_a)
      .def("uniform", [](Initializer& self, const Integers& shape,
                         double bound) { return self.uniform(Dims(shape), bound); })
      .def("filled", [](const Initializer& self, const Integers& shape,
                        double value) { return self.filled(Dims(shape), value); })
      .def("dropout_state", [](Initializer& self) { return dropout_state(self.seed()); });
  module.def(
      "parameter_id",
      [](const Var& var) -> std::optional<std::uintptr_t> {
        const Operation operation = operation_of(var);
        if (operation.op != "parameter") return {};
        return std::bit_cast<std::uintptr_t>(operation.id);
      },
      "What tells a parameter from all others, or None for any other expression.");
}

void bind_optimizer(nb::module_& module) {
  const auto released = nb::call_guard<WithoutGil>();
  nb::class_<Optimizer>(module, "Optimizer", "Lowers a loss by changing parameters.")
      .def_static("sgd",
                  [](std::vector<Var> parameters, double rate, double momentum, double weight_decay,
                     bool nesterov) {
                    return Optimizer::sgd(std::move(parameters), rate,
                                          {momentum, weight_decay, nesterov});
                  })
      .def_static("adamw",
                  [](std::vector<Var> parameters, double rate, double beta1, double beta2,
                     double epsilon, double weight_decay) {
                    return Optimizer::adamw(std::move(parameters), rate,
                                            {beta1, beta2, epsilon, weight_decay});
                  })
      .def("step", &Optimizer::step, "loss"_a, released)
      .def("rate", &Optimizer::rate)
      .def("set_rate", &Optimizer::set_rate, "rate"_a)
      .def("set_rate_factor", &Optimizer::set_rate_factor, "parameters"_a, "factor"_a)
      .def("set_weight_decay", &Optimizer::set_weight_decay, "parameters"_a, "decay"_a)
      .def("options",
           [](const Optimizer& self) {
             const auto& [max_gradient_norm, accumulation, ema_decay] = self.options();
             return std::tuple(max_gradient_norm, accumulation, ema_decay);
           })
      .def("set_options",
           [](Optimizer& self, double max_gradient_norm, std::int64_t accumulation,
              double ema_decay) { self.set_options({max_gradient_norm, accumulation, ema_decay}); })
      .def("gradient_norm", &Optimizer::gradient_norm)
      .def("use_ema", &Optimizer::use_ema, "use"_a, released)
      .def("updates", [](const Optimizer& self) { return self.counters().steps; });
  module.def("cosine", &cosine, "peak"_a, "steps"_a);
  module.def("warm_up", &warm_up, "steps"_a, "then"_a);
}

}  // namespace

void bind_training(nb::module_& module) {
  bind_initializer(module);
  bind_optimizer(module);
}

}  // namespace gradine::python
