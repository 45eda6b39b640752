#include "ops/attention/reference.h"

#include <cmath>

#include "ops/attention/shape.h"

namespace gradine::reference {
namespace {

using attention::kDy, attention::kK, attention::kMask, attention::kQ, attention::kV;

/// One query of one head.
struct Query {
  /// The element of a stack of matrices that belongs to this head.
  double& of(const Array& stack, Index row, Index column) const {
    return stack.broadcast_at(joined(head, {row, column}));
  }

  Dims head;
  Index i;
};

/// Calls `visit(query, weights)`, with the query's weight for each key.
template <class Visit>
void for_each_query(const Arrays& arrays, const attention::Sizes& sizes, const Visit& visit) {
  const std::vector<Array>& in = arrays.inputs;
  const bool is_boolean = arrays.signature.inputs[kMask].dtype() == DType::boolean;
  for_each_index(joined(sizes.batch, {sizes.queries}), [&](const Dims& index) {
    const Query query{part_of(index, 0, sizes.batch.size()), index.back()};
    std::vector<double> weights(sizes.keys);
    double most = -HUGE_VAL;
    for (Index j = 0; j < sizes.keys; ++j) {
      double score = 0;
      for (Index e = 0; e < sizes.key_size; ++e) {
        score += query.of(in[kQ], query.i, e) * query.of(in[kK], j, e);
      }
      score *= sizes.scale;
      if (in[kMask]) {
        const double term = query.of(in[kMask], query.i, j);
        score += is_boolean ? std::log(term) : term;
      }
      weights[j] = sizes.is_causal && j > query.i ? -HUGE_VAL : score;
      most = std::max(most, weights[j]);
    }
    double sum = 0;
    for (double& weight : weights) {
      weight = weight == -HUGE_VAL ? 0 : std::exp(weight - most);
      sum += weight;
    }
    for (double& weight : weights) weight = sum == 0 ? 0 : weight / sum;
    visit(query, weights);
  });
}

}  // namespace

void scaled_attention(const Arrays& arrays) {
  const attention::Sizes sizes(arrays.signature);
  for_each_query(arrays, sizes, [&](const Query& query, const std::vector<double>& weights) {
    for (Index j = 0; j < sizes.keys; ++j) {
      for (Index e = 0; e < sizes.value_size; ++e) {
        query.of(arrays.outputs[0], query.i, e) += weights[j] * query.of(arrays.inputs[kV], j, e);
      }
    }
  });
}

void scaled_attention_backward(const Arrays& arrays) {
  const attention::Sizes sizes(arrays.signature);
  const std::vector<Array>& in = arrays.inputs;
  const std::vector<Array>& out = arrays.outputs;
  for_each_query(arrays, sizes, [&](const Query& query, const std::vector<double>& weights) {
    std::vector<double> dweights(sizes.keys);
    double mean = 0;
    for (Index j = 0; j < sizes.keys; ++j) {
      for (Index e = 0; e < sizes.value_size; ++e) {
        const double dy = query.of(in[kDy], query.i, e);
        dweights[j] += dy * query.of(in[kV], j, e);
        if (out[kV]) query.of(out[kV], j, e) += weights[j] * dy;
      }
      mean += weights[j] * dweights[j];
    }
    for (Index j = 0; j < sizes.keys; ++j) {
      const double dscore = weights[j] * (dweights[j] - mean);
      if (out[kMask]) query.of(out[kMask], query.i, j) += dscore;
      for (Index e = 0; e < sizes.key_size; ++e) {
        if (out[kQ]) query.of(out[kQ], query.i, e) += sizes.scale * dscore * query.of(in[kK], j, e);
        if (out[kK]) query.of(out[kK], j, e) += sizes.scale * dscore * query.of(in[kQ], query.i, e);
      }
    }
  });
}

}  // namespace gradine::reference
