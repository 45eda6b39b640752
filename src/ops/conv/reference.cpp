#include "ops/conv/reference.h"

namespace gradine::reference {
namespace {

/// One weight meets one input and one output; these are their row-major positions.
struct Term {
  Index x;
  Index w;
  Index y;
};

/// The terms of one input channel, one output channel and one image.
std::vector<Term> spatial_terms(const Window& window) {
  std::vector<Term> terms;
  for_each_index(extents(window, &WindowAxis::out), [&](const Dims& output) {
    for_each_index(extents(window, &WindowAxis::kernel), [&](const Dims& tap) {
      Term term{0, 0, 0};
      for (int i = 0; i < kSpatialAxes; ++i) {
        const WindowAxis& axis = window[i];
        const Index input = output[i] * axis.stride + tap[i] * axis.dilation - axis.pad_begin;
        if (input < 0 || input >= axis.in) return;
        term = {term.x * axis.in + input, term.w * axis.kernel + tap[i],
                term.y * axis.out + output[i]};
      }
      terms.push_back(term);
    });
  });
  return terms;
}

template <class Visit>
void for_each_term(const ConvShape& shape, const Visit& visit) {
  const std::vector<Term> terms = spatial_terms(shape.window);
  const Index x_plane = extents(shape.window, &WindowAxis::in).product();
  const Index y_plane = extents(shape.window, &WindowAxis::out).product();
  const Index taps = shape.taps();
  const Shape planes{shape.batch, shape.groups, shape.out_channels, shape.in_channels};
  for_each_index(planes, [&](const Dims& index) {
    const Index n = index[0];
    const Index g = index[1];
    const Index o = index[2];
    const Index i = index[3];
    const Index x = ((n * shape.groups + g) * shape.in_channels + i) * x_plane;
    const Index w = ((g * shape.out_channels + o) * shape.in_channels + i) * taps;
    const Index y = ((n * shape.groups + g) * shape.out_channels + o) * y_plane;
    for (const Term& term : terms) visit(Term{x + term.x, w + term.w, y + term.y});
  });
}

void conv_backward_data(const ConvShape& shape, const Array& dy, const Array& w, const Array& dx) {
  for_each_term(shape, [&](const Term& at) { dx[at.x] += dy[at.y] * w[at.w]; });
}

void conv_backward_weights(const ConvProblem& problem, const Arrays& arrays) {
  const Array& x = arrays.inputs[problem.x_input()];
  const Array& dy = arrays.inputs[problem.dy_input()];
  const Array& dw = arrays.outputs[0];
  if (dw) for_each_term(problem.shape, [&](const Term& at) { dw[at.w] += dy[at.y] * x[at.x]; });
}

void bias_gradient(const Array& dy, const Array& dbias) {
  if (dbias) for_each_index(dy.shape, [&](const Dims& index) { dbias[index[1]] += dy.at(index); });
}

}  // namespace

void conv_forward(const ConvShape& shape, const Array& x, const Array& w, const Array& y) {
  for_each_term(shape, [&](const Term& at) { y[at.y] += x[at.x] * w[at.w]; });
}

void add_bias(const Array& bias, const Array& y) {
  if (bias) for_each_index(y.shape, [&](const Dims& index) { y.at(index) += bias[index[1]]; });
}

void convolution(const Arrays& arrays) {
  const ConvProblem problem(arrays.signature);
  if (problem.pass == ConvPass::backward_weights) {
    conv_backward_weights(problem, arrays);
    return bias_gradient(arrays.inputs[1], arrays.outputs[1]);
  }
  const Array& result = arrays.outputs[0];
  const auto pass = problem.pass == ConvPass::forward ? conv_forward : conv_backward_data;
  pass(problem.shape, arrays.inputs[0], arrays.inputs[1], result);
  if (arrays.inputs.size() > 2) add_bias(arrays.inputs[2], result);
}

}  // namespace gradine::reference
