#include "runtime/broadcast.h"

namespace gradine {

std::optional<Shape> common_shape(const Shape& a, const Shape& b) {
  const bool a_longer = a.size() >= b.size();
  Shape result = a_longer ? a : b;
  int axis = std::abs(a.size() - b.size());
  for (const Index extent : a_longer ? b : a) {
    if (result[axis] == 1) result[axis] = extent;
    if (extent != 1 && extent != result[axis]) return {};
    ++axis;
  }
  return result;
}

Buffer broadcast(Planner& plan, const Buffer& buffer, const Shape& shape) {
  if (buffer.shape() == shape) return buffer;
  const Buffer plain = plan.unblocked(buffer);
  Dims strides = Dims::filled(shape.size() - plain.rank(), 0);
  for (int axis = 0; axis < plain.rank(); ++axis) {
    strides.push_back(plain.shape()[axis] == 1 ? 0 : plain.strides()[axis]);
  }
  return plain.view(shape, strides);
}

Buffer with_unit_axes(Planner& plan, const Buffer& buffer, const Shape& shape) {
  if (buffer.shape() == shape) return buffer;
  const Buffer plain = plan.unblocked(buffer);
  Dims strides = Dims::filled(shape.size(), 0);
  for (int axis = 0, source = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    while (plain.shape()[source] == 1) ++source;
    strides[axis] = plain.strides()[source++];
  }
  return plain.view(shape, strides);
}

}  // namespace gradine
