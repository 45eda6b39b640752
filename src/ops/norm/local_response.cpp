// Local response normalisation, as a decomposition whose window is a pooling along the channels.
#include <gradine/ops/norm.h>
#include <gradine/ops/pool.h>

#include "ops/common/term.h"
#include "ops/families.h"
#include "ops/norm/reference.h"
#include "ops/norm/uncentered.h"
#include "runtime/call.h"

namespace gradine {
namespace norm {
namespace {

/// Forward or backward.
void infer_local_response(Inference& call) {
  const auto& [size, alpha, beta, k] = call.options<LocalResponseNormOptions>();
  require(size >= 1, "size is {}, expected 1 or more", size);
  require_magnitude("alpha", alpha);
  require_magnitude("beta", beta);
  require_magnitude("k", k);
  call.expect_rank(0, 2, kMaxRank);
  const Spec& x = call.inputs[0];
  call.expect_shape(call.inputs.size() - 1, x.shape());
  call.deduce_like(0, x.shape(), x);
}

/// For each channel c, the sum of `x` over the channels from c − before to c + after.
Term window_sums(Planner& plan, const Term& x, Index before, Index after) {
  const Buffer terms = plan.converted(x.buffer(), x.buffer().dtype());
  const Buffer sums = plan.temporary(terms);
  const Index channels = terms.shape()[1];
  const Index positions = part_of(terms.shape(), 2).product();
  // To the pooling this is channels-last data, in which positions and channels have changed roles.
  const auto turned = [&](const Buffer& dense) {
    return dense.view({terms.shape()[0], positions, channels},
                      {channels * positions, 1, positions});
  };
  before = std::min(before, channels - 1);
  after = std::min(after, channels - 1);
  plan.call("avg_pool", {turned(terms)}, {turned(sums)},
            AvgPoolOptions{.kernel = before + 1 + after,
                           .stride = 1,
                           .padding = Padding::sides(before, after),
                           .divisor = 1});
  return {plan, sums};
}

/// d = k + alpha / size · Σ x², so that y = x·d^−beta.
Term response_base(Planner& plan, const Term& x) {
  const auto& [size, alpha, beta, k] = plan.options<LocalResponseNormOptions>();
  return window_sums(plan, x * x, size / 2, (size - 1) / 2) * (alpha / size) + k;
}

void decompose_local_response(Planner& plan) {
  const Term x(plan, plan.input(0));
  const Term y = x * response_base(plan, x).pow(-plan.options<LocalResponseNormOptions>().beta);
  plan.copy(y.buffer(), plan.output(0));
}

/// dx = dy·d^−beta − 2·beta·alpha / size · x · Σ dy·y / d, over the windows that hold x.
void decompose_local_response_backward(Planner& plan) {
  const auto& [size, alpha, beta, k] = plan.options<LocalResponseNormOptions>();
  const Term x(plan, plan.input(0));
  const Term base = response_base(plan, x);
  const Term direct = Term(plan, plan.input(1)) * base.pow(-beta);
  const Term through_windows = window_sums(plan, direct * x / base, (size - 1) / 2, size / 2);
  plan.copy((direct - through_windows * x * (2 * beta * alpha / size)).buffer(), plan.output(0));
}

}  // namespace

std::vector<Operator> local_response_operators() {
  const std::vector<Option> options{positional({"size", &LocalResponseNormOptions::size}),
                                    {"alpha", &LocalResponseNormOptions::alpha},
                                    {"beta", &LocalResponseNormOptions::beta},
                                    {"k", &LocalResponseNormOptions::k}};
  return {{.name = "local_response_norm",
           .doc = {"x / (k + alpha / size · Σ x²)^beta, over a window of `size` channels."},
           .inputs = {{"x"}},
           .outputs = {{"y"}},
           .options = options,
           .infer = infer_local_response,
           .decomposition = decompose_local_response,
           .reference = reference::local_response,
           .gradient = {{"local_response_norm_backward", {"x", "dy"}, {"dx"}}},
           .examples = {"x=2x7x3x5 alpha=2", "x=2x5x3x2:nhwc size=4 alpha=1 beta=0.5 k=2"}},
          {.name = "local_response_norm_backward",
           .backward_of = "local_response_norm",
           .doc = {"The gradient of `local_response_norm`."},
           .inputs = {{"x"}, {"dy"}},
           .outputs = {{"dx"}},
           .options = options,
           .infer = infer_local_response,
           .decomposition = decompose_local_response_backward,
           .reference = reference::local_response_backward,
           .examples = {"x=2x7x15 dy=2x7x15 size=4 alpha=2"}}};
}

}  // namespace norm

Tensor ops::local_response_norm(const Tensor& x, const Output& y,
                                const LocalResponseNormOptions& options, const Context& context) {
  return call(families::norm, "local_response_norm", {x}, {y}, options, context)[0];
}

Tensor ops::local_response_norm_backward(const Tensor& x, const Tensor& dy, const Output& dx,
                                         const LocalResponseNormOptions& options,
                                         const Context& context) {
  return call(families::norm, "local_response_norm_backward", {x, dy}, {dx}, options, context)[0];
}

}  // namespace gradine
