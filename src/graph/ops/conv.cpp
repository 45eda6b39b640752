#include <gradine/ops/conv.h>

#include "graph/rule.h"

namespace gradine {
namespace {

graph::Request channels_last(const Var& x) { return make(Layout::channels_last(x.spec().rank())); }

}  // namespace

Var conv(const Var& x, const Var& w, const Var& bias, const ConvOptions& options) {
  return graph::apply("conv", {x, w, bias}, options, {channels_last(x)});
}

Var conv_transpose(const Var& x, const Var& w, const Var& bias,
                   const ConvTransposeOptions& options) {
  return graph::apply("conv_transpose", {x, w, bias}, options, {channels_last(x)});
}

std::vector<graph::Rule> graph::conv_rules() {
  return {{.op = "conv",
           .expression =
               [](const std::vector<Var>& in, const std::any& options) {
                 return conv(in[0], in[1], in[2], std::any_cast<const ConvOptions&>(options));
               }},
          {.op = "conv_transpose",
           .expression = [](const std::vector<Var>& in, const std::any& options) {
             return conv_transpose(in[0], in[1], in[2],
                                   std::any_cast<const ConvTransposeOptions&>(options));
           }}};
}

}  // namespace gradine
