#include <gradine/ops/norm.h>

#include "graph/rule.h"
#include "ops/norm/ports.h"

namespace gradine {
namespace {

using namespace norm::forward;

template <class Options>
graph::Rule norm_rule(std::string_view op, std::string_view backward) {
  return {op, [backward](graph::Backward& b) {
            b.emit(
                {kX, kScale, kBias}, backward,
                {b.input(kX), b.dy(), b.input(kScale), b.saved(kMean), b.saved(kInverseDeviation)},
                b.options<Options>());
          }};
}

}  // namespace

Var batch_norm(const Var& x, const Var& scale, const Var& bias, const Var& running_mean,
               const Var& running_variance, const BatchNormOptions& options) {
  std::vector<graph::Request> requests(kNextVariance + 1);
  if (options.training && running_mean) requests[kNextMean] = make();
  if (options.training && running_variance) requests[kNextVariance] = make();
  return graph::apply("batch_norm", {x, scale, bias, running_mean, running_variance}, options,
                      std::move(requests));
}

Var group_norm(const Var& x, const Var& scale, const Var& bias, const GroupNormOptions& options) {
  return graph::apply("group_norm", {x, scale, bias}, options);
}

Var layer_norm(const Var& x, const Var& scale, const Var& bias, const LayerNormOptions& options) {
  return graph::apply("layer_norm", {x, scale, bias}, options);
}

std::vector<graph::Rule> graph::norm_rules() {
  return {norm_rule<BatchNormOptions>("batch_norm", "batch_norm_backward"),
          norm_rule<GroupNormOptions>("group_norm", "group_norm_backward"),
          norm_rule<LayerNormOptions>("layer_norm", "layer_norm_backward")};
}

}  // namespace gradine
