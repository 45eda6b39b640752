#include "ops/elementwise/gpu/kernels.h"

#include "gpu/kernels/map-inl.h"
#include "ops/elementwise/gpu/formulas-inl.h"

namespace gradine::gpu {
namespace {

constexpr FormulaKey kWhere = key_of("where");

/// What `a` gets of `dy` if the greater of the two takes it.
template <class T>
constexpr T unless_less(T a, T b, T dy) {
  return a < b ? 0 : a == b ? dy / 2 : dy;
}

template <class T>
GRADINE_DEVICE T ternary(FormulaKey formula, bool of_second, T a, T b, T dy) {
  switch (formula) {
    case key_of("prelu_backward"): return of_second ? (a > 0 ? 0 : a * dy) : (a > 0 ? dy : dy * b);
    case key_of("mul_backward"): return dy * (of_second ? a : b);
    case key_of("div_backward"): return of_second ? -dy * (a / b / b) : dy / b;
    case key_of("remainder_backward"):
      return of_second ? -dy * elementwise::floored_quotient(a, b) : dy;
    case key_of("fmod_backward"):
      return of_second ? -dy * elementwise::truncated_quotient(a, b) : dy;
    case key_of("maximum_backward"):
      return of_second ? unless_less(b, a, dy) : unless_less(a, b, dy);
    case key_of("minimum_backward"):
      return of_second ? unless_less(a, b, dy) : unless_less(b, a, dy);
    case key_of("pow_backward"): break;
    default: return formulas::kNoFormula<T>;
  }
  const T power = std::pow(a, of_second ? b : b - 1);
  if (of_second) return dy * (a == 0 && b >= 0 ? 0 : power * std::log(a));
  return b == 0 ? 0 : dy * (b * power);
}

}  // namespace

template <class T>
GRADINE_DEVICE Float4<T> UnaryFormula<T>::operator()(const std::array<Float4<T>, 1>& inputs) const {
  return formulas::applied(formula, inputs[0]);
}

template <class T>
GRADINE_DEVICE Float4<T> BinaryFormula<T>::operator()(
    const std::array<Float4<T>, 2>& inputs) const {
  return formulas::applied(formula, inputs[0], inputs[1]);
}

template <class T>
GRADINE_DEVICE std::array<T, 1> TernaryFormula<T>::operator()(
    const std::array<T, 3>& inputs) const {
  if (formula == kWhere) return {inputs[0] != 0 ? inputs[1] : inputs[2]};
  return {ternary(formula, of_second, inputs[0], inputs[1], inputs[2])};
}

GRADINE_DEVICE WidePredicate::Outputs WidePredicate::operator()(const Inputs& inputs) const {
  const auto of_one = [&] {
    return formulas::predicate(formula, inputs[0], [] { return formulas::kNoFormula<double>; });
  };
  return {formulas::predicate(formula, inputs[0], inputs[1], of_one)};
}

KernelTable elementwise_kernels() {
  return map_kernels<UnaryFormula, BinaryFormula, TernaryFormula>() +
         kernels<Map<IntegerMap>, Map<WidePredicate>>();
}

}  // namespace gradine::gpu
