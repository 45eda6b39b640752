#include "core/index.h"

#include "core/text.h"

namespace gradine {

Index checked_add(Index a, Index b) {
  Index sum = 0;
  require(!__builtin_add_overflow(a, b, &sum), "a size is too large: {} + {} exceeds 64 bits", a,
          b);
  return sum;
}

Index checked_mul(Index a, Index b) {
  Index product = 0;
  require(!__builtin_mul_overflow(a, b, &product), "a size is too large: {} x {} exceeds 64 bits",
          a, b);
  return product;
}

Dims part_of(const Dims& dims, int begin, int end) {
  Dims part;
  for (int axis = begin; axis < std::min(end, dims.size()); ++axis) part.push_back(dims[axis]);
  return part;
}

Dims joined(Dims head, const Dims& tail) {
  for (const Index value : tail) head.push_back(value);
  return head;
}

Dims permuted(const Dims& dims, const Dims& order) {
  Dims result;
  for (const Index axis : order) result.push_back(dims[axis]);
  return result;
}

Dims inverse(const Dims& order) {
  Dims result = order;
  for (int axis = 0; axis < order.size(); ++axis) result[order[axis]] = axis;
  return result;
}

Dims identity_order(int rank) {
  Dims order;
  for (int axis = 0; axis < rank; ++axis) order.push_back(axis);
  return order;
}

bool is_permutation(const Dims& order) {
  return std::is_permutation(order.begin(), order.end(), identity_order(order.size()).begin());
}

int resolve_axis(Index axis, int rank) {
  require(axis >= -rank && axis < rank, "axis {} is out of range for a tensor of rank {}", axis,
          rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Dims resolve_axes(const Dims& axes, int rank) {
  Dims resolved;
  for (const Index axis : axes) {
    resolved.push_back(resolve_axis(axis, rank));
    require(std::ranges::count(resolved, resolved.back()) == 1, "the axes {} name axis {} twice",
            axes, resolved.back());
  }
  return resolved;
}

}  // namespace gradine
