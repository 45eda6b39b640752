#include <gradine/ops/conv.h>

#include "graph/rule.h"

namespace gradine {
namespace {

graph::Request channels_last(const Var& x) { return make(Layout::channels_last(x.spec().rank())); }

template <class Options>
graph::Rule rule(std::string_view op, std::string_view data, std::string_view weights) {
  return {op, [=](graph::Backward& b) {
            b.emit({0}, data, {b.dy(), b.input(1)}, b.options<Options>());
            b.emit({1, 2}, weights, {b.input(0), b.dy()}, b.options<Options>());
          }};
}

}  // namespace

Var conv(const Var& x, const Var& w, const Var& bias, const ConvOptions& options) {
  return graph::apply("conv", {x, w, bias}, options, {channels_last(x)});
}

Var conv_transpose(const Var& x, const Var& w, const Var& bias,
                   const ConvTransposeOptions& options) {
  return graph::apply("conv_transpose", {x, w, bias}, options, {channels_last(x)});
}

std::vector<graph::Rule> graph::conv_rules() {
  return {rule<ConvOptions>("conv", "conv_backward_data", "conv_backward_weights"),
          rule<ConvTransposeOptions>("conv_transpose", "conv_transpose_backward_data",
                                     "conv_transpose_backward_weights")};
}

}  // namespace gradine
