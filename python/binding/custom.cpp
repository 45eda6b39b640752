// Operators and gradients that Python functions compute. The graph may call these functions, and
// drop them, on a thread that has released the GIL.
#include <gradine/operation.h>
#include <unistd.h>

#include "binding.h"

namespace gradine::python {
namespace {

/// Calls into Python's C interface, which throws nothing, but ends a daemon thread at exit by
/// unwinding it. As in `~WithoutGil`, the thread sleeps instead.
template <class Call>
auto unless_exiting(const Call& call) {
  try {
    return call();
  } catch (...) {
    for (;;) pause();
  }
}

/// Holds the GIL while it lives.
class WithGil {
 public:
  WithGil() = default;
  WithGil(const WithGil&) = delete;
  WithGil& operator=(const WithGil&) = delete;
  ~WithGil() { PyGILState_Release(state_); }

 private:
  PyGILState_STATE state_ = unless_exiting(PyGILState_Ensure);
};

/// A Python function that may be called, copied and destroyed with or without the GIL.
template <class Result>
class Callback {
 public:
  explicit Callback(nb::callable function)
      : function_(function.release().ptr(), [](PyObject* object) {
          if (!nb::is_alive()) return;
          const WithGil gil;
          unless_exiting([object] { Py_DECREF(object); });
        }) {}

  /// Throws `nb::python_error` if it raises.
  template <class... Args>
  Result operator()(Args... args) const {
    const WithGil gil;
    const nb::tuple packed = nb::make_tuple(std::move(args)...);
    const nb::object result = nb::steal(
        unless_exiting([&] { return PyObject_CallObject(function_.get(), packed.ptr()); }));
    if (!result.is_valid()) throw nb::python_error();
    return nb::cast<Result>(result);
  }

 private:
  std::shared_ptr<PyObject> function_;
};

using MaybeVars = std::vector<std::optional<Var>>;

MaybeVars none_if_empty(const std::vector<Var>& vars) {
  MaybeVars result;
  for (const Var& var : vars) result.push_back(var ? std::optional(var) : std::nullopt);
  return result;
}

std::vector<Var> empty_if_none(const MaybeVars& vars) {
  std::vector<Var> result;
  for (const std::optional<Var>& var : vars) result.push_back(var.value_or(Var()));
  return result;
}

CustomGradient to_gradient(nb::callable gradient) {
  return [call = Callback<MaybeVars>(std::move(gradient))](auto& xs, auto& ys, auto& dys) {
    return empty_if_none(call(xs, ys, none_if_empty(dys)));
  };
}

std::vector<Var> apply_custom(std::string name, const std::vector<Var>& xs, nb::callable forward,
                              std::optional<nb::callable> gradient,
                              std::optional<nb::callable> infer) {
  CustomOperator op{.name = std::move(name), .forward = {}};
  // Python may keep an array for any time, so it gets copies and never sees the graph's memory.
  op.forward = [call = Callback<std::vector<Tensor>>(std::move(forward))](
                   std::span<const Tensor> inputs, std::span<const Tensor> outputs,
                   const Context& context) {
    std::vector<Tensor> copies;
    for (const Tensor& x : inputs) copies.push_back(ops::reorder(x, {}, context));
    const auto results = call(std::move(copies), std::vector<Spec>(outputs.begin(), outputs.end()));
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      ops::reorder(results.at(i), outputs[i], context);
    }
  };
  if (gradient) op.gradient = to_gradient(std::move(*gradient));
  if (infer) {
    op.infer = [call =
                    Callback<std::vector<Spec>>(std::move(*infer))](std::span<const Spec> specs) {
      return call(std::vector(specs.begin(), specs.end()));
    };
  }
  return op(xs);
}

}  // namespace

void bind_custom(nb::module_& module) {
  module.def("apply_custom", &apply_custom, "name"_a, "xs"_a, "forward"_a, "gradient"_a.none(),
             "infer"_a.none());
  module.def(
      "with_gradient",
      [](const Var& y, const std::vector<Var>& xs, nb::callable gradient) {
        return with_gradient(y, xs, to_gradient(std::move(gradient)));
      },
      "y"_a, "xs"_a, "gradient"_a);
  module.def(
      "apply_kernel",
      [](const std::string& op, const MaybeVars& operands, const Arrays& requests,
         const OptionsArgument& options) {
        const std::vector<Output> outputs = to_outputs(requests);
        return none_if_empty(
            make_expression(op, empty_if_none(operands), to_options(op, options), outputs));
      },
      "op"_a, "operands"_a, "outputs"_a, "options"_a, "A kernel call as an expression.");
}

}  // namespace gradine::python
