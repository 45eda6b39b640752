// Exporters spell out what their opset lacks. These functions look at the expression that a node
// has just given, and put one operator in its place. The parts are then never computed, unless
// something else reads them.
#include <cmath>
#include <numbers>

#include "io/onnx/importer.h"

namespace gradine::io::onnx {
namespace {

/// The operands of `y` if `op` makes it, and otherwise none.
std::vector<Var> operands_of(const Var& y, std::string_view op) {
  if (!y) return {};
  Operation operation = operation_of(y);
  return operation.op == op ? std::move(operation.operands) : std::vector<Var>();
}

/// x, where y = op(x, ...).
Var argument_of(const Var& y, std::string_view op) {
  const std::vector<Var> operands = operands_of(y, op);
  return operands.empty() ? Var() : operands[0];
}

/// Both orders of the operands of a sum or a product.
std::vector<std::pair<Var, Var>> orders_of(const Var& y, std::string_view op) {
  const std::vector<Var> both = operands_of(y, op);
  if (both.empty()) return {};
  return {{both[0], both[1]}, {both[1], both[0]}};
}

std::optional<double> number_in(const Var& y) {
  if (operation_of(y).op != "constant" || y.spec().count() != 1) return {};
  return y.read<double>()[0];
}

/// As near as a few roundings to f32 leave it.
bool is_near(std::optional<double> given, double exact) {
  return given && std::abs(*given - exact) <= 1e-6 * exact;
}

/// x, where y = x + number.
Var without_term(const Var& y, double number) {
  for (const auto& [x, term] : orders_of(y, "add")) {
    if (is_near(number_in(term), number)) return x;
  }
  return {};
}

struct Scaled {
  Var x;
  double factor = 1;
};

/// Takes off one multiplication or division by a number.
Scaled unscaled(const Var& y) {
  for (const auto& [x, factor] : orders_of(y, "mul")) {
    if (const std::optional<double> number = number_in(factor)) return {x, *number};
  }
  const std::vector<Var> quotient = operands_of(y, "div");
  if (quotient.empty() || !number_in(quotient[1])) return {y};
  return {quotient[0], 1 / *number_in(quotient[1])};
}

/// x, where y = x·number.
Var without_factor(const Var& y, double number) {
  const Scaled scaled = unscaled(y);
  return is_near(scaled.factor, number) ? scaled.x : Var();
}

bool is_power(const Var& y, const Var& x, int exponent) {
  if (exponent == 1) return y == x;
  const std::vector<Var> power = operands_of(y, "pow");
  if (!power.empty()) return power[0] == x && number_in(power[1]) == exponent;
  return std::ranges::any_of(orders_of(y, "mul"), [&](const auto& factors) {
    return factors.first == x && is_power(factors.second, x, exponent - 1);
  });
}

/// Whether y = √(2/π)·(x + 0.044715·x³).
bool is_gelu_cubic(const Var& y, const Var& x) {
  const Var sum = without_factor(y, std::sqrt(2 / std::numbers::pi));
  return std::ranges::any_of(orders_of(sum, "add"), [&](const auto& terms) {
    return terms.first == x && is_power(without_factor(terms.second, 0.044715), x, 3);
  });
}

/// factor·x·gate, if that is an activation of x.
Var as_gated(double factor, const Var& x, const Var& gate) {
  if (is_near(factor, 1) && argument_of(gate, "sigmoid") == x) return silu(x);
  if (is_near(factor, 1) && argument_of(gate, "hard_sigmoid") == x) return hard_swish(x);
  if (is_near(factor, 1.0 / 6) && without_term(argument_of(gate, "relu6"), 3) == x) {
    return hard_swish(x);
  }
  if (!is_near(factor, 0.5)) return {};
  const Var odd = without_term(gate, 1);
  if (without_factor(argument_of(odd, "erf"), 1 / std::numbers::sqrt2) == x) return gelu(x);
  return is_gelu_cubic(argument_of(odd, "tanh"), x) ? gelu(x, {GeluForm::tanh}) : Var();
}

Var as_activation(const Var& y) {
  const Scaled whole = unscaled(y);
  const Var shifted = without_term(argument_of(whole.x, "relu6"), 3);
  if (shifted && is_near(whole.factor, 1.0 / 6)) return hard_sigmoid(shifted);
  for (const auto& [left, right] : orders_of(whole.x, "mul")) {
    const Scaled gate = unscaled(right);
    for (const Scaled& x : {Scaled{left}, unscaled(left)}) {
      if (Var found = as_gated(whole.factor * x.factor * gate.factor, x.x, gate.x)) return found;
    }
  }
  return {};
}

/// The number of axes, if `y` is a mean that keeps them, and they are the last.
int last_axes_of_mean(const Var& y) {
  if (!argument_of(y, "mean")) return 0;
  const auto options = std::any_cast<ReduceOptions>(operation_of(y).options);
  const auto is_last = [&](Index axis) { return axis >= y.spec().rank() - options.axes.size(); };
  return options.keep_dims && std::ranges::all_of(options.axes, is_last) ? options.axes.size() : 0;
}

/// a and b, where y = a / b or a·(1 / b). Otherwise none.
std::vector<Var> quotient_of(const Var& y) {
  for (const auto& [a, factor] : orders_of(y, "mul")) {
    const std::vector<Var> inverse = operands_of(factor, "div");
    if (!inverse.empty() && number_in(inverse[0]) == 1) return {a, inverse[1]};
  }
  return operands_of(y, "div");
}

/// x / sqrt(mean(x²) + epsilon) is RMS norm, or layer norm if x is some z − mean(z).
Var as_norm(const Var& y) {
  const std::vector<Var> quotient = quotient_of(y);
  if (quotient.empty()) return {};
  const Var& x = quotient[0];
  for (const auto& [square, term] : orders_of(argument_of(quotient[1], "sqrt"), "add")) {
    const int axes = last_axes_of_mean(square);
    const LayerNormOptions options{.axis = -axes, .epsilon = number_in(term).value_or(0)};
    if (axes == 0 || !(options.epsilon > 0) || !is_power(argument_of(square, "mean"), x, 2))
      continue;
    const std::vector<Var> centred = operands_of(x, "sub");
    const bool is_centred = !centred.empty() && argument_of(centred[1], "mean") == centred[0] &&
                            last_axes_of_mean(centred[1]) == axes;
    return is_centred ? layer_norm(centred[0], {}, {}, options) : rms_norm(x, {}, options);
  }
  return {};
}

bool has_last_extents(const Var& part, const Var& whole, Index count) {
  const Shape extents = part.shape();
  const Shape all = whole.shape();
  return extents.size() == count && count <= all.size() &&
         std::equal(extents.begin(), extents.end(), all.end() - count);
}

/// Gives a layer norm the scale or the bias that follows it.
Var as_affine_norm(const Var& y) {
  for (const auto& [op, position] : {std::pair("mul", 1), std::pair("add", 2)}) {
    for (const auto& [norm, weight] : orders_of(y, op)) {
      std::vector<Var> operands = operands_of(norm, "layer_norm");
      if (operands.empty() || operands[position] || operands[2]) continue;
      const auto options = std::any_cast<LayerNormOptions>(operation_of(norm).options);
      if (!has_last_extents(weight, norm, -options.axis)) continue;
      operands[position] = weight;
      return layer_norm(operands[0], operands[1], operands[2], options);
    }
  }
  return {};
}

Var as_scaled_rms_norm(const Var& y) {
  for (const auto& [norm, scale] : orders_of(y, "mul")) {
    const std::vector<Var> operands = operands_of(norm, "rms_norm");
    if (operands.empty() || operands[1]) continue;
    const auto options = std::any_cast<LayerNormOptions>(operation_of(norm).options);
    if (has_last_extents(scale, norm, -options.axis)) return rms_norm(operands[0], scale, options);
  }
  return {};
}

Var as_linear(const Var& y) {
  // A product with a transposed matrix is `linear` on the matrix itself.
  std::vector<Var> operands = operands_of(y, "matmul");
  if (!operands.empty() && operands[1].spec().rank() == 2) {
    const Var w = argument_of(operands[1], "permute");
    if (w && std::any_cast<PermuteOptions>(operation_of(operands[1]).options).order == Dims{1, 0}) {
      return linear(operands[0], w);
    }
  }
  for (const auto& [product, bias] : orders_of(y, "add")) {
    if (!has_last_extents(bias, product, 1)) continue;
    operands = operands_of(product, "linear");
    if (!operands.empty() && !operands[2]) return linear(operands[0], operands[1], bias);
    operands = operands_of(product, "matmul");
    if (!operands.empty() && operands[1].spec().rank() == 2) {
      return linear(operands[0], permute(operands[1], {1, 0}), bias);
    }
  }
  return {};
}

/// The scores, where `weights` is their softmax along the last axis with 0 in place of NaN.
Var guarded_scores(const Var& weights) {
  const std::vector<Var> choice = operands_of(weights, "where");
  if (choice.empty() || argument_of(choice[0], "is_nan") != choice[2] || number_in(choice[1]) != 0)
    return {};
  const Var scores = argument_of(choice[2], "softmax");
  if (!scores) return {};
  const Index axis = std::any_cast<SoftmaxOptions>(operation_of(choice[2]).options).axis;
  return axis == -1 || axis == scores.spec().rank() - 1 ? scores : Var();
}

/// PyTorch's exporters write attention with a boolean mask so, for the rows that see no key. Other
/// spellings are left to the compiler.
Var as_attention(const Var& y) {
  const std::vector<Var> output = operands_of(y, "matmul");
  const Var scores = output.empty() ? Var() : guarded_scores(output[0]);
  for (const auto& [product, mask] : orders_of(scores, "add")) {
    const std::vector<Var> factors = operands_of(product, "matmul");
    if (factors.empty() || product.shape() != scores.shape() || !is_floating(mask.dtype()))
      continue;
    const auto [q, q_scale] = unscaled(factors[0]);
    const auto [k, k_scale] = unscaled(factors[1]);
    const auto is_stack = [](const Var& x) {
      return x.spec().rank() >= 2 && x.spec().rank() < kMaxRank;
    };
    if (!is_stack(q) || !is_stack(k) || !is_stack(output[1]) || !std::isfinite(q_scale * k_scale))
      continue;
    Dims order(counting(k.spec().rank()));
    std::reverse(order.end() - 2, order.end());
    return scaled_dot_product_attention(q, permute(k, order), output[1], mask,
                                        {.scale = q_scale * k_scale});
  }
  return {};
}

}  // namespace

Var recognized(const Var& y) {
  for (const auto pattern :
       {as_activation, as_norm, as_affine_norm, as_scaled_rms_norm, as_linear, as_attention}) {
    // A number with many axes broadcasts, which the one operator would not do.
    if (Var found = pattern(y); found && found.shape() == y.shape()) return found;
  }
  return y;
}

}  // namespace gradine::io::onnx
