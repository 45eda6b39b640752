#pragma once

#include "support/testing.h"

namespace test {

/// All values of a forward and a backward pass through the main kernels.
inline Values network(const gr::Context& context) {
  const gr::Scope scope(context);
  const gr::Var x = gr::parameter(random(gr::Spec({8, 12, 30, 30})));
  const gr::Var w = gr::parameter(random(gr::Spec({24, 12, 3, 3})));
  const gr::Var dense = gr::parameter(random(gr::Spec({10, 1176})));
  gr::Var y = gr::batch_norm(gr::conv(x, w), {}, {}, {}, {}, {.training = true});
  y = gr::avg_pool(gr::max_pool(gr::relu(y), {.kernel = 2}), {.kernel = 2});
  const gr::Var labels = gr::constant(tensor({8}, ramp(8), {}, gr::DType::i64));
  const gr::Var loss = gr::cross_entropy(gr::linear(gr::flatten(y), dense), labels);
  Values all = values(loss);
  for (const gr::Var& gradient : gr::grad(loss, {x, w, dense})) {
    std::ranges::copy(values(gradient), std::back_inserter(all));
  }
  return all;
}

}  // namespace test
