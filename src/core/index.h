// Integer arithmetic on sizes and indices.
#pragma once

#include <gradine/shape.h>

#include <algorithm>
#include <cstdint>

namespace gradine {

using Index = std::int64_t;

inline constexpr Index kCacheLine = 64;

/// These round the exact quotient. The divisor is positive; the dividend may be negative.
constexpr Index floor_div(Index a, Index b) { return a / b - static_cast<Index>(a % b < 0); }
constexpr Index ceil_div(Index a, Index b) { return a / b + static_cast<Index>(a % b > 0); }
constexpr Index round_up(Index a, Index b) { return ceil_div(a, b) * b; }

/// The size of the parts when `total` is cut into as few even parts as stay within `most`.
constexpr Index even_part(Index total, Index most) {
  return total <= 0 ? 1 : ceil_div(total, ceil_div(total, std::max<Index>(most, 1)));
}

/// These throw `InvalidArgument` on overflow.
Index checked_add(Index a, Index b);
Index checked_mul(Index a, Index b);

/// The values of `dims` from `begin` to `end`, or to the last.
Dims part_of(const Dims& dims, int begin, int end = kMaxRank);
/// `head`, then `tail`.
Dims joined(Dims head, const Dims& tail);
/// `dims[order[0]], dims[order[1]]...`
Dims permuted(const Dims& dims, const Dims& order);
/// The permutation that undoes `order`.
Dims inverse(const Dims& order);
/// `0, 1... rank - 1`
Dims identity_order(int rank);
bool is_permutation(const Dims& order);

/// An axis that may count from the end, as one from the start. Throws if it is out of range.
int resolve_axis(Index axis, int rank);
/// The same for several, of which none may come twice.
Dims resolve_axes(const Dims& axes, int rank);

/// Steps `index` to the next element of `shape` in row-major order. False after the last.
inline bool advance(Dims& index, const Shape& shape) {
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    if (++index[axis] < shape[axis]) return true;
    index[axis] = 0;
  }
  return false;
}

/// Calls `visit(index)` for every element of `shape`, in row-major order.
template <class Visit>
void for_each_index(const Shape& shape, const Visit& visit) {
  if (shape.product() == 0) return;
  Dims index = Dims::filled(shape.size(), 0);
  do {
    visit(static_cast<const Dims&>(index));
  } while (advance(index, shape));
}

/// The index of the element at row-major position `position` of `shape`.
inline Dims unravel(Index position, const Shape& shape) {
  Dims index = shape;
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    index[axis] = position % shape[axis];
    position /= shape[axis];
  }
  return index;
}

inline Index dot(const Dims& index, const Dims& strides) {
  Index sum = 0;
  for (int axis = 0; axis < index.size(); ++axis) sum += index[axis] * strides[axis];
  return sum;
}

}  // namespace gradine
