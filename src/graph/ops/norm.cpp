#include <gradine/ops/norm.h>

#include "graph/rule.h"
#include "ops/norm/ports.h"

namespace gradine {

Var batch_norm(const Var& x, const Var& scale, const Var& bias, const Var& running_mean,
               const Var& running_variance, const BatchNormOptions& options) {
  using namespace norm::forward;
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

Var rms_norm(const Var& x, const Var& scale, const LayerNormOptions& options) {
  return graph::apply("rms_norm", {x, scale}, options);
}

Var local_response_norm(const Var& x, const LocalResponseNormOptions& options) {
  return graph::apply("local_response_norm", {x}, options);
}

std::vector<graph::Rule> graph::norm_rules() {
  return {
      {.op = "batch_norm", .expression = [](const std::vector<Var>& in, const std::any& options) {
         return batch_norm(in[0], in[1], in[2], in[3], in[4],
                           std::any_cast<const BatchNormOptions&>(options));
       }}};
}

}  // namespace gradine
