// Trains through an operator that this file computes, and through a rounding.
#include <gradine/gradine.h>

#include <cmath>
#include <cstdio>

namespace gr = gradine;
using Vars = std::vector<gr::Var>;

namespace {

void compute_softplus(std::span<const gr::Tensor> xs, std::span<const gr::Tensor> ys,
                      const gr::Context&) {
  const float* const x = xs[0].data<float>();
  float* const y = ys[0].mutable_data<float>();
  for (std::int64_t i = 0; i < xs[0].count(); ++i) {
    y[i] = std::max(x[i], 0.0F) + std::log1p(std::exp(-std::abs(x[i])));
  }
}

const gr::CustomOperator softplus{.name = "softplus",
                                  .forward = compute_softplus,
                                  .gradient = [](const Vars& xs, const Vars&, const Vars& dys) {
                                    return Vars{dys[0] * gr::sigmoid(xs[0])};
                                  }};

/// Rounds, and hands the gradient on as if it had not.
gr::Var quantize(const gr::Var& x) {
  return gr::with_gradient(gr::round(x), {x},
                           [](const Vars&, const Vars&, const Vars& dys) { return dys; });
}

}  // namespace

int main() {
  const gr::Var w = gr::parameter(gr::Tensor::zeros(gr::Spec({3})));
  const gr::Var target = gr::constant(gr::Tensor::from_values(gr::Spec({3}), {2, 0, 5}));
  const gr::Var loss = gr::mse_loss(quantize(softplus({w})[0]), target);

  gr::Optimizer optimizer = gr::Optimizer::sgd({w}, 0.5);
  for (int step = 0; step < 50; ++step) optimizer.step(loss);

  std::printf("the loss is %g\n", loss.read<float>()[0]);
  return loss.read<float>()[0] == 0 ? 0 : 1;
}
