// Expressions. Nothing here is guarded against threads: gradine/_guard.py does that.
#include <map>

#include "binding.h"

namespace gradine::python {
namespace {

using Vars = std::vector<Var>;
using Builder = std::function<Vars(const Vars& operands, const std::any& options)>;

Vars to_vars(const Var& var) { return {var}; }
Vars to_vars(const Maxima<Var>& maxima) { return {maxima.y, maxima.positions}; }
Vars to_vars(const Survivors& survivors) { return {survivors.keep, survivors.count}; }

/// Feeds a function that takes operands and then, perhaps, its options.
template <class Result, class... Parameters>
Builder builder(Result (*function)(const Parameters&...)) {
  return [function](const Vars& operands, const std::any& options) {
    std::size_t next = 0;
    const auto take = [&]<class T>(const T*) -> const T& {
      if constexpr (std::is_same_v<T, Var>) {
        return operands.at(next++);
      } else {
        return std::any_cast<const T&>(options);
      }
    };
    // Braces evaluate from left to right.
    const std::tuple<const Parameters&...> arguments{take(static_cast<Parameters*>(nullptr))...};
    return to_vars(std::apply(function, arguments));
  };
}

/// Picks an overload.
Builder unary(Var (*function)(const Var&)) { return builder(function); }
Builder binary(Var (*function)(const Var&, const Var&)) { return builder(function); }

/// By the name of the operator whose options the expression takes.
const std::map<std::string, Builder>& builders() {
  static const std::map<std::string, Builder> table{
      {"abs", unary(gradine::abs)},
      {"add", binary(gradine::operator+)},
      {"avg_pool", builder(avg_pool)},
      {"batch_norm", builder(batch_norm)},
      {"batched_nms", builder(batched_nms)},
      {"binary_cross_entropy", builder(binary_cross_entropy)},
      {"binary_cross_entropy_with_logits", builder(binary_cross_entropy_with_logits)},
      {"clip", builder(clip)},
      {"conv", builder(conv)},
      {"conv_transpose", builder(conv_transpose)},
      {"cross_entropy", builder(cross_entropy)},
      {"deform_conv2d", builder(deform_conv2d)},
      {"deform_ps_roi_pool", builder(deform_ps_roi_pool)},
      {"deform_roi_pool", builder(deform_roi_pool)},
      {"div", binary(gradine::operator/)},
      {"dropout", builder(dropout)},
      {"erf", unary(gradine::erf)},
      {"exp", unary(gradine::exp)},
      {"gelu", builder(gelu)},
      {"group_norm", builder(group_norm)},
      {"hard_sigmoid", builder(hard_sigmoid)},
      {"hard_swish", builder(hard_swish)},
      {"layer_norm", builder(layer_norm)},
      {"leaky_relu", builder(leaky_relu)},
      {"linear", builder(linear)},
      {"log", unary(gradine::log)},
      {"log_softmax", builder(log_softmax)},
      {"matmul", builder(matmul)},
      {"max", builder(gradine::max)},
      {"max_pool", builder(max_pool)},
      {"maximum", builder(maximum)},
      {"mean", builder(mean)},
      {"minimum", builder(minimum)},
      {"mse_loss", builder(mse_loss)},
      {"mul", binary(gradine::operator*)},
      {"neg", unary(gradine::operator-)},
      {"nms", builder(nms)},
      {"pad", builder(pad)},
      {"pow", binary(gradine::pow)},
      {"prelu", builder(prelu)},
      {"ps_roi_align", builder(ps_roi_align)},
      {"ps_roi_pool", builder(ps_roi_pool)},
      {"relu", builder(relu)},
      {"relu6", builder(relu6)},
      {"resize", builder(resize)},
      {"roi_align", builder(roi_align)},
      {"roi_pool", builder(roi_pool)},
      {"sigmoid", builder(sigmoid)},
      {"silu", builder(silu)},
      {"slice", builder(slice)},
      {"smooth_l1_loss", builder(smooth_l1_loss)},
      {"softmax", builder(softmax)},
      {"sqrt", unary(gradine::sqrt)},
      {"sub", binary(gradine::operator-)},
      {"sum", builder(sum)},
      {"tanh", unary(gradine::tanh)},
  };
  return table;
}

Vars apply(const std::string& op, const std::vector<std::optional<Var>>& operands,
           const OptionsArgument& options) {
  Vars vars;
  vars.reserve(operands.size());
  for (const std::optional<Var>& operand : operands) vars.push_back(operand.value_or(Var()));
  return builders().at(op)(vars, to_options(op, options));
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
    return builder(max_pool_with_positions)({x}, to_options("max_pool", options));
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
         std::string_view device) {
        const Scope scope(to_context(threads, precision, device));
        return build();
      },
      nb::sig("def within(build: collections.abc.Callable[[], typing.Any], threads: int, "
              "precision: str, device: str, /) -> typing.Any"),
      "Calls `build`, whose expressions will run in this context.");
}

}  // namespace gradine::python
