#include "core/geometry.h"

#include <cstdlib>

namespace gradine {
namespace {

struct Interval {
  Index begin = 0;
  Index length = 0;
};

/// The addresses that the tensor covers if the axes whose step is a multiple of `period` bytes
/// stay at index 0. With a period of 0, no axis stays.
Interval footprint(const Tensor& tensor, Index period) {
  const Index element = size_of(tensor.dtype());
  Interval bytes{static_cast<Index>(reinterpret_cast<std::uintptr_t>(tensor.data())), element};
  if (is_blocked(tensor)) return {bytes.begin, tensor.size_bytes()};
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    if (tensor.shape()[axis] == 1) continue;
    const Index step = tensor.strides()[axis] * element;
    if (period != 0 && step % period == 0) continue;
    const Index reach = step * (tensor.shape()[axis] - 1);
    bytes.begin += std::min<Index>(reach, 0);
    bytes.length += std::abs(reach);
  }
  return bytes;
}

bool apart_modulo(const Tensor& a, const Tensor& b, Index period) {
  const Interval first = footprint(a, period);
  const Interval second = footprint(b, period);
  const Index gap = ((second.begin - first.begin) % period + period) % period;
  return gap >= first.length && period - gap >= second.length;
}

}  // namespace

AxisMap axis_map(const Spec& spec, int axis) {
  AxisMap map{.stride = spec.strides()[axis]};
  for (const Layout::Block& block : spec.layout().blocks()) {
    map.lane_stride *= block.size;
    if (block.axis == axis) map = {map.stride, block.size, 1};
  }
  return map;
}

Dims memory_order(const Spec& spec) {
  return spec.layout().order().empty() ? identity_order(spec.rank()) : spec.layout().order();
}

Shape padded_shape(const Spec& spec) {
  Shape shape = spec.shape();
  for (const Layout::Block& block : spec.layout().blocks()) {
    shape[block.axis] = round_up(shape[block.axis], block.size);
  }
  return shape;
}

Index lowest_offset(const Spec& spec) {
  if (spec.count() == 0) return 0;
  Index lowest = 0;
  for (int axis = 0; axis < spec.rank(); ++axis) {
    lowest += std::min<Index>(spec.strides()[axis], 0) * (spec.shape()[axis] - 1);
  }
  return lowest;
}

Spec permuted(const Spec& spec, const Dims& order) {
  const Shape shape = permuted(spec.shape(), order);
  if (spec.layout().strides()) {
    return Spec(shape, spec.dtype(), Layout::strided(permuted(spec.strides(), order)),
                spec.device());
  }
  const Dims renamed = inverse(order);
  std::vector<Layout::Block> blocks;
  for (const Layout::Block& block : spec.layout().blocks()) {
    blocks.push_back({static_cast<int>(renamed[block.axis]), block.size});
  }
  return Spec(shape, spec.dtype(), Layout::ordered(permuted(renamed, memory_order(spec)), blocks),
              spec.device());
}

Spec transposed(const Spec& matrices) {
  const int rank = matrices.rank();
  return permuted(matrices, joined(identity_order(rank - 2), {rank - 1, rank - 2}));
}

bool overlaps_itself(const Spec& spec) {
  if (!spec.layout().strides() || spec.count() == 0) return false;
  // From the innermost axis outwards, each stride must clear all that lies inside it.
  const Dims order = memory_order(spec);
  Index reach = 0;
  for (int position = spec.rank() - 1; position >= 0; --position) {
    const Index extent = spec.shape()[order[position]];
    const Index stride = std::abs(spec.strides()[order[position]]);
    if (extent > 1 && stride <= reach) return true;
    reach += stride * (extent - 1);
  }
  return false;
}

bool overlap(const Tensor& a, const Tensor& b) {
  if (a.count() == 0 || b.count() == 0) return false;
  const Interval first = footprint(a, 0);
  const Interval second = footprint(b, 0);
  if (second.begin - first.begin >= first.length || first.begin - second.begin >= second.length) {
    return false;
  }
  for (int axis = 0; axis < a.rank(); ++axis) {
    if (a.shape()[axis] == 1 || a.strides()[axis] == 0) continue;
    if (apart_modulo(a, b, std::abs(a.strides()[axis]) * size_of(a.dtype()))) return false;
  }
  return true;
}

}  // namespace gradine
