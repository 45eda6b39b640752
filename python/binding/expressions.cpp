// Expressions. Nothing here is guarded against threads: gradine/_guard.py does that.
#include <gradine/operation.h>

#include <bit>

#include "binding.h"

namespace gradine::python {
namespace {

using Vars = std::vector<Var>;

Vars apply(const std::string& op, const std::vector<std::optional<Var>>& operands,
           const OptionsArgument& options) {
  Vars vars;
  vars.reserve(operands.size());
  for (const std::optional<Var>& operand : operands) vars.push_back(operand.value_or(Var()));
  return make_expression(op, std::move(vars), to_options(op, options));
}

/// Where the graph lets a number keep the type of the other operand.
template <class A, class B>
Var arithmetic(const std::string& op, A a, B b) {
  if (op == "add") return a + b;
  if (op == "sub") return a - b;
  if (op == "mul") return a * b;
  if (op == "div") return a / b;
  if (op == "pow") return gradine::pow(a, b);
  throw InvalidArgument(op + " takes no number");
}

void bind_leaves(nb::module_& module) {
  const auto released = nb::call_guard<WithoutGil>();
  nb::class_<Var>(module, "Var", "An expression.")
      .def("spec", &Var::spec)
      .def("storage", &Var::storage, released)
      .def("mutable_storage", &Var::mutable_storage, released)
      .def("bind", &Var::bind, "tensor"_a)
      .def(
          "resize", [](const Var& var, const Integers& shape) { var.resize(Dims(shape)); },
          "shape"_a);
  module.def(
      "input", [](const Spec& spec) { return input(spec.shape(), spec.dtype(), spec.layout()); },
      "spec"_a);
  module.def("constant", nb::overload_cast<const Tensor&>(&constant), "value"_a, released);
  module.def("parameter", &parameter, "initial"_a, released);
}

/// Those whose arguments are no operator's options.
void bind_irregular(nb::module_& module) {
  module.def("detach", &detach, "x"_a);
  module.def("concat", &concat, "xs"_a, "axis"_a);
  module.def("gather", &gather, "x"_a, "indices"_a, "axis"_a);
  module.def("flatten", &flatten, "x"_a, "axis"_a);
  module.def("number_right", &arithmetic<const Var&, double>, "op"_a, "a"_a, "b"_a);
  module.def("number_left", &arithmetic<double, const Var&>, "op"_a, "a"_a, "b"_a);
  module.def("to_layout",
             [](const Var& x, const std::string& tag) { return gradine::to_layout(x, tag); });
  module.def("cast", [](const Var& x, std::string_view dtype) { return cast(x, to_dtype(dtype)); });
  module.def("permute", [](const Var& x, const Integers& axes) { return permute(x, Dims(axes)); });
  module.def("reshape",
             [](const Var& x, const Integers& shape) { return reshape(x, Dims(shape)); });
  module.def("broadcast", [](const Var& x, const Integers& to) { return broadcast(x, Dims(to)); });
  module.def("split", [](const Var& x, std::int64_t axis, const Integers& sizes,
                         std::int64_t parts) { return split(x, {axis, sizes, parts}); });
  module.def("max_pool_with_positions", [](const Var& x, const OptionsArgument& options) {
    const auto [y, positions] =
        max_pool_with_positions(x, std::any_cast<MaxPoolOptions>(to_options("max_pool", options)));
    return Vars{y, positions};
  });
  module.def(
      "grad",
      [](const Var& y, const Vars& xs, const std::optional<Var>& dy) {
        return grad(y, xs, dy.value_or(Var()));
      },
      "y"_a, "xs"_a, "dy"_a.none());
}

}  // namespace

void bind_expressions(nb::module_& module) {
  bind_leaves(module);
  bind_irregular(module);
  module.def("apply", &apply, "op"_a, "operands"_a, "options"_a, "The operator's results.");
  module.def(
      "within",
      [](const nb::callable& build, int threads, std::string_view precision,
         std::string_view device, std::uintptr_t stream) {
        Context context = to_context(threads, precision, device);
        context.stream = std::bit_cast<void*>(stream);
        const Scope scope(context);
        return build();
      },
      "build"_a, "threads"_a, "precision"_a, "device"_a, "stream"_a = 0,
      nb::sig("def within(build: collections.abc.Callable[[], typing.Any], threads: int, "
              "precision: str, device: str, stream: int = 0) -> typing.Any"),
      "Calls `build`, whose expressions will run in this context.");
}

}  // namespace gradine::python
