#include "ops/common/term.h"

#include <gradine/ops/reduce.h>

#include "core/geometry.h"
#include "runtime/broadcast.h"

namespace gradine {

Term Term::sum(const Dims& axes) const {
  Shape shape = buffer_.shape();
  for (const Index axis : axes) shape[axis] = 1;
  const Buffer sums = scratch(shape);
  plan_->call("sum", {buffer_}, {sums}, ReduceOptions{.axes = axes, .keep_dims = true});
  return {*plan_, sums};
}

Term Term::number(double value) const {
  const Buffer scalar = scratch({});
  plan_->fill(value, scalar);
  return {*plan_, scalar};
}

Term Term::with(std::string_view op, const Term& other) const {
  const Shape shape = *common_shape(buffer_.shape(), other.buffer_.shape());
  const Buffer& like = buffer_.shape() == shape ? buffer_ : other.buffer_;
  const Buffer result =
      scratch(shape, like.shape() == shape ? Layout::ordered(memory_order(like)) : Layout());
  plan_->call(op, {buffer_, other.buffer_}, {result});
  return {*plan_, result};
}

Buffer Term::scratch(const Shape& shape, const Layout& layout) const {
  return plan_->temporary(Spec(shape, plan_->signature().compute_type(), layout));
}

}  // namespace gradine
