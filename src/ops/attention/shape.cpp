#include "ops/attention/shape.h"

#include <gradine/ops/attention.h>

#include <cmath>

#include "runtime/broadcast.h"

namespace gradine::attention {

Sizes::Sizes(const Signature& call) {
  const Shape& q = call.inputs[kQ].shape();
  const Shape& k = call.inputs[kK].shape();
  const Shape& v = call.inputs[kV].shape();
  queries = q[q.size() - 2];
  keys = k[k.size() - 2];
  key_size = q.back();
  value_size = v.back();
  require(k.back() == key_size, "q has shape {} and k has {}, expected equal last axes", q, k);
  require(v[v.size() - 2] == keys, "k has shape {} and v has {}, expected a value for each key", k,
          v);
  require(key_size > 0 && value_size > 0, "q has shape {} and v has {}, expected some features", q,
          v);
  // A plan holds a table of offsets for each of these.
  constexpr Index kLongest = 1 << 24;
  require<Unsupported>(std::max({queries, keys, key_size, value_size}) <= kLongest,
                       "q has shape {} and v has {}, and the limit for tokens and features is {}",
                       q, v, kLongest);
  for (const Shape& shape : {q, k, v}) {
    const auto common = common_shape(batch, part_of(shape, 0, shape.size() - 2));
    if (!common)
      fail("q has shape {}, k has {} and v has {}: the leading axes do not broadcast", q, k, v);
    batch = *common;
  }

  if (const Spec& mask = call.inputs[kMask]) {
    require(!is_integer(mask.dtype()), "mask is {}, expected bool or a floating type",
            mask.dtype());
    require(broadcasts_to(mask.shape(), stack(queries, keys)),
            "mask has shape {}, which does not broadcast to the scores, {}", mask.shape(),
            stack(queries, keys));
  }
  const auto& options = call.options<AttentionOptions>();
  scale = options.scale.value_or(1 / std::sqrt(static_cast<double>(key_size)));
  require(std::isfinite(scale), "scale is {}, expected a finite number", scale);
  is_causal = options.is_causal;
}

Buffer number(Planner& plan, double value, DType dtype) {
  Buffer buffer = plan.temporary(Spec({}, dtype));
  plan.fill(value, buffer);
  return buffer;
}

Buffer additive_mask(Planner& plan, DType dtype) {
  Buffer mask = plan.unblocked(plan.input(kMask));
  if (!mask) return {};
  // A mask that was expanded by strides of 0 is not copied at that size.
  Shape shape = mask.shape();
  for (int axis = 0; axis < mask.rank(); ++axis) {
    if (mask.strides()[axis] == 0) shape[axis] = 1;
  }
  mask = mask.view(shape, mask.strides());
  if (mask.dtype() != DType::boolean) return plan.converted(mask, dtype);
  const Buffer terms = plan.temporary(Spec(shape, dtype));
  plan.call("where", {mask, number(plan, 0, dtype), number(plan, -HUGE_VAL, dtype)}, {terms});
  return terms;
}

}  // namespace gradine::attention
