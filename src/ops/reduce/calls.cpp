#include <gradine/ops/reduce.h>

#include "ops/families.h"
#include "runtime/call.h"

namespace gradine {

Tensor ops::sum(const Tensor& x, const Output& y, const ReduceOptions& options,
                const Context& context) {
  return call(families::reduce, "sum", {x}, {y}, options, context)[0];
}

Tensor ops::sum_backward(const Tensor& dy, const Output& dx, const ReduceOptions& options,
                         const Context& context) {
  return call(families::reduce, "sum_backward", {dy}, {dx}, options, context)[0];
}

Tensor ops::mean(const Tensor& x, const Output& y, const ReduceOptions& options,
                 const Context& context) {
  return call(families::reduce, "mean", {x}, {y}, options, context)[0];
}

Tensor ops::mean_backward(const Tensor& dy, const Output& dx, const ReduceOptions& options,
                          const Context& context) {
  return call(families::reduce, "mean_backward", {dy}, {dx}, options, context)[0];
}

Tensor ops::max(const Tensor& x, const Output& y, const ReduceOptions& options,
                const Context& context) {
  return call(families::reduce, "max", {x}, {y}, options, context)[0];
}

Tensor ops::max_backward(const Tensor& x, const Tensor& dy, const Output& dx,
                         const ReduceOptions& options, const Context& context) {
  return call(families::reduce, "max_backward", {x, dy}, {dx}, options, context)[0];
}

Tensor ops::min(const Tensor& x, const Output& y, const ReduceOptions& options,
                const Context& context) {
  return call(families::reduce, "min", {x}, {y}, options, context)[0];
}

Tensor ops::min_backward(const Tensor& x, const Tensor& dy, const Output& dx,
                         const ReduceOptions& options, const Context& context) {
  return call(families::reduce, "min_backward", {x, dy}, {dx}, options, context)[0];
}

Tensor ops::any(const Tensor& x, const Output& y, const ReduceOptions& options,
                const Context& context) {
  return call(families::reduce, "any", {x}, {y}, options, context)[0];
}

Tensor ops::all(const Tensor& x, const Output& y, const ReduceOptions& options,
                const Context& context) {
  return call(families::reduce, "all", {x}, {y}, options, context)[0];
}

Tensor ops::cumsum(const Tensor& x, const Output& y, const CumsumOptions& options,
                   const Context& context) {
  return call(families::reduce, "cumsum", {x}, {y}, options, context)[0];
}

Tensor ops::cumsum_backward(const Tensor& dy, const Output& dx, const CumsumOptions& options,
                            const Context& context) {
  return call(families::reduce, "cumsum_backward", {dy}, {dx}, options, context)[0];
}

Tensor ops::sum_to(const Tensor& x, const Output& y, const Context& context) {
  return call(families::reduce, "sum_to", {x}, {y}, {}, context)[0];
}

}  // namespace gradine
