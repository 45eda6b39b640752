#include <gradine/spec.h>

#include <cstdlib>

#include "core/geometry.h"
#include "core/text.h"

namespace gradine {

Spec::Spec(const Shape& shape, DType dtype, const Layout& layout, Device device)
    : shape_(shape), layout_(layout), dtype_(dtype), device_(device), defined_(true) {
  // With room for the widest type and for padding, and with empty axes counted as 1, so that no
  // later product of these extents overflows.
  Index bound = 16;
  for (const Index extent : shape) {
    require(extent >= 0, "the shape {} has a negative extent", shape);
    require(!__builtin_mul_overflow(bound, std::max<Index>(extent, 1), &bound),
            "the shape {} is too large for 64-bit sizes", shape);
  }
  count_ = shape.product();
  if (!layout.order().empty() && layout.order().size() != rank()) {
    fail("the layout '{}' has {} axes, but the shape {} has {}", layout.to_string(),
         layout.order().size(), shape, rank());
  }

  Index elements = 1;
  if (const auto& strides = layout.strides()) {
    require(strides->size() == rank(), "the shape {} needs {} strides, got none", shape, rank());
    strides_ = *strides;
    for (int axis = 0; axis < rank(); ++axis) {
      const Index steps = std::max<Index>(shape[axis] - 1, 0);
      elements = checked_add(elements, checked_mul(steps, std::abs(strides_[axis])));
    }
  } else {
    Shape outer = shape;
    for (const Layout::Block& block : layout.blocks()) {
      outer[block.axis] = ceil_div(outer[block.axis], block.size);
      elements *= block.size;
    }
    const Dims order = memory_order(*this);
    strides_ = shape;
    for (int position = rank() - 1; position >= 0; --position) {
      strides_[order[position]] = elements;
      elements = checked_mul(elements, std::max<Index>(outer[order[position]], 1));
    }
  }
  size_bytes_ = count_ == 0 ? 0 : checked_mul(elements, size_of(dtype));
}

Index Spec::offset(const Dims& index) const {
  require(index.size() == rank(), "the index {} does not fit the shape {}", index, shape_);
  if (!is_blocked(*this)) return dot(index, strides_);
  Index offset = 0;
  for (int axis = 0; axis < rank(); ++axis) offset += axis_map(*this, axis).offset(index[axis]);
  return offset;
}

bool Spec::operator==(const Spec& other) const {
  if (defined_ != other.defined_ || shape_ != other.shape_ || dtype_ != other.dtype_ ||
      device_ != other.device_ || !std::ranges::equal(layout_.blocks(), other.layout_.blocks())) {
    return false;
  }
  for (int axis = 0; axis < rank() && count_ > 0; ++axis) {
    if (shape_[axis] > 1 && strides_[axis] != other.strides_[axis]) return false;
  }
  return true;
}

std::string to_string(const Spec& spec) {
  if (!spec) return "none";
  std::string result = spec.rank() == 0 ? "scalar" : join(spec.shape(), "x");
  const Layout& layout = spec.layout();
  const bool row_major =
      !layout.strides() && !is_blocked(spec) && memory_order(spec) == identity_order(spec.rank());
  if (!row_major && spec.rank() > 0) result += text(":{}", layout.to_string());
  if (spec.dtype() != DType::f32) result += text(":{}", spec.dtype());
  if (spec.device() != Device::cpu) result += text(":{}", spec.device());
  return result;
}

}  // namespace gradine
