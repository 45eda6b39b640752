#include "ops/indexing/gpu/kernels.h"

#include "gpu/kernels/for_each-inl.h"

namespace gradine::gpu {

GRADINE_DEVICE void LocateRows::operator()(const Thread& thread) const {
  if (thread.global() >= loop.origins.count) return;
  Index bad_position = -1;
  int bad_part = 0;
  loop(thread.global(), [&](Index position, int part) {
    bad_position = position;
    bad_part = part;
  });
  if (bad_position >= 0) bad_index[bad_part](thread, bad_position, loop.indices[bad_position]);
}

KernelTable indexing_kernels() {
  using namespace indexing;
  return kernels<LocateRows>() +
         for_each_kernels<MoveRows, CombineRows<float>, CombineRows<double>, CombineRows<Index>,
                          ShareGradients<float>, ShareGradients<double>>();
}

}  // namespace gradine::gpu
