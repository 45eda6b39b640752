#include <gradine/ops/logic.h>

#include "ops/elementwise/describe.h"
#include "ops/families.h"
#include "runtime/call.h"

namespace gradine {

void elementwise::add_logic(std::vector<Operator>& operators) {
  // Small integers are often equal, and often 0.
  constexpr std::string_view kFew = "integers:1";
  const auto binary = [&](std::string_view name, std::string_view doc) {
    add_operators(
        Binary{.name = name, .doc = {doc}, .types = Types::predicate, .a = kFew, .b = kFew},
        operators);
  };
  const auto unary = [&](std::string_view name, std::string_view doc, std::string_view data) {
    add_operators(Unary{.name = name, .doc = {doc}, .types = Types::predicate, .x = data},
                  operators);
  };
  binary("equal", "a == b.");
  binary("not_equal", "a != b. Of the comparisons, only this is true beside a NaN.");
  binary("less", "a < b.");
  binary("less_equal", "a <= b.");
  binary("greater", "a > b.");
  binary("greater_equal", "a >= b.");
  binary("logical_and", "True where both are other than 0.");
  binary("logical_or", "True where either is other than 0.");
  binary("logical_xor", "True where exactly one is other than 0.");
  unary("logical_not", "True where `x` is 0.", kFew);
  unary("is_nan", "True where `x` is NaN.", "outliers:9,nan");
  unary("is_inf", "True where `x` is an infinity of either sign.", "outliers:9,-inf");
  add_where(operators);
}

Tensor ops::equal(const Tensor& a, const Tensor& b, const Output& y, const Context& context) {
  return call(families::elementwise, "equal", {a, b}, {y}, {}, context)[0];
}

Tensor ops::not_equal(const Tensor& a, const Tensor& b, const Output& y, const Context& context) {
  return call(families::elementwise, "not_equal", {a, b}, {y}, {}, context)[0];
}

Tensor ops::less(const Tensor& a, const Tensor& b, const Output& y, const Context& context) {
  return call(families::elementwise, "less", {a, b}, {y}, {}, context)[0];
}

Tensor ops::less_equal(const Tensor& a, const Tensor& b, const Output& y, const Context& context) {
  return call(families::elementwise, "less_equal", {a, b}, {y}, {}, context)[0];
}

Tensor ops::greater(const Tensor& a, const Tensor& b, const Output& y, const Context& context) {
  return call(families::elementwise, "greater", {a, b}, {y}, {}, context)[0];
}

Tensor ops::greater_equal(const Tensor& a, const Tensor& b, const Output& y,
                          const Context& context) {
  return call(families::elementwise, "greater_equal", {a, b}, {y}, {}, context)[0];
}

Tensor ops::logical_and(const Tensor& a, const Tensor& b, const Output& y, const Context& context) {
  return call(families::elementwise, "logical_and", {a, b}, {y}, {}, context)[0];
}

Tensor ops::logical_or(const Tensor& a, const Tensor& b, const Output& y, const Context& context) {
  return call(families::elementwise, "logical_or", {a, b}, {y}, {}, context)[0];
}

Tensor ops::logical_xor(const Tensor& a, const Tensor& b, const Output& y, const Context& context) {
  return call(families::elementwise, "logical_xor", {a, b}, {y}, {}, context)[0];
}

Tensor ops::logical_not(const Tensor& x, const Output& y, const Context& context) {
  return call(families::elementwise, "logical_not", {x}, {y}, {}, context)[0];
}

Tensor ops::is_nan(const Tensor& x, const Output& y, const Context& context) {
  return call(families::elementwise, "is_nan", {x}, {y}, {}, context)[0];
}

Tensor ops::is_inf(const Tensor& x, const Output& y, const Context& context) {
  return call(families::elementwise, "is_inf", {x}, {y}, {}, context)[0];
}

Tensor ops::where(const Tensor& condition, const Tensor& a, const Tensor& b, const Output& y,
                  const Context& context) {
  return call(families::elementwise, "where", {condition, a, b}, {y}, {}, context)[0];
}

ops::BinaryGradients ops::where_backward(const Tensor& condition, const Tensor& dy,
                                         const Output& da, const Output& db,
                                         const Context& context) {
  const std::vector<Tensor> results =
      call(families::elementwise, "where_backward", {condition, dy}, {da, db}, {}, context);
  return {results[0], results[1]};
}

}  // namespace gradine
