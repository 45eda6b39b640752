#include <gradine/ops/sampling.h>

#include "graph/apply.h"

namespace gradine {

Var grid_sample(const Var& x, const Var& grid, const GridSampleOptions& options) {
  return graph::apply("grid_sample", {x, grid}, options);
}

Var ms_deform_attn(const Var& value, const Var& spatial_shapes, const Var& level_start_index,
                   const Var& sampling_locations, const Var& attention_weights) {
  return graph::apply("ms_deform_attn", {value, spatial_shapes, level_start_index,
                                         sampling_locations, attention_weights});
}

}  // namespace gradine
