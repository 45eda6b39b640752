#include "ops/layout/reference.h"

#include <gradine/ops/layout.h>

namespace gradine::reference {

void copy(const Arrays& arrays) {
  std::ranges::copy(arrays.inputs[0].values, arrays.outputs[0].values.begin());
}

void permute(const Arrays& arrays) {
  const Array& x = arrays.inputs[0];
  const Dims order = resolve_axes(arrays.options<PermuteOptions>().order, x.shape.size());
  for_each_index(x.shape, [&](const Dims& index) {
    arrays.outputs[0].at(permuted(index, order)) = x.at(index);
  });
}

void broadcast(const Arrays& arrays) {
  const Array& y = arrays.outputs[0];
  for_each_index(y.shape,
                 [&](const Dims& index) { y.at(index) = arrays.inputs[0].broadcast_at(index); });
}

}  // namespace gradine::reference
