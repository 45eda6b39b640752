#include "ops/dropout/reference.h"

#include <gradine/ops/dropout.h>

#include "core/element.h"
#include "ops/dropout/generator.h"

namespace gradine::reference {
namespace {

std::uint32_t mix(std::uint32_t bits) {
  bits = (bits ^ (bits >> 16)) * kMixFactors[0];
  bits = (bits ^ (bits >> 13)) * kMixFactors[1];
  return bits ^ (bits >> 16);
}

/// In [0, 1).
double uniform(const Array& state, Index stream, Index position) {
  const std::uint64_t key = dropout_key(from_double<std::int64_t>(state[0]),
                                        from_double<std::int64_t>(state[1]), stream, position);
  const std::uint32_t bits = mix(mix(position + key) ^ (key >> 32));
  return std::ldexp(bits >> (32 - kDrawBits), -kDrawBits);
}

}  // namespace

void dropout(const Arrays& arrays) {
  const Array& x = arrays.inputs[0];
  const Array& state = arrays.inputs[1];
  const auto [probability, stream] = arrays.options<DropoutOptions>();
  for (Index i = 0; i < x.count(); ++i) {
    arrays.outputs[0][i] =
        uniform(state, stream, i) < probability ? x[i] * 0 : x[i] / (1 - probability);
  }
  if (arrays.outputs.size() > 1 && arrays.outputs[1]) {
    arrays.outputs[1][0] = state[0];
    arrays.outputs[1][1] = state[1] + 1;
  }
}

}  // namespace gradine::reference
