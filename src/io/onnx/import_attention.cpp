// Attention, without a cache of keys and values. It is spelled out only where its scores are
// capped, or are an output.
#include <cmath>

#include "io/onnx/importer.h"

namespace gradine::io::onnx {
namespace {

constexpr double kHidden = -std::numeric_limits<double>::infinity();

/// An input as [N, heads, tokens, features]. One of three axes has its heads side by side.
Var with_heads(const Node& node, int position) {
  Var x = node.input(position);
  const Shape shape = x.shape();
  expect(shape.size() == node.shape(0).size() && (shape.size() == 3 || shape.size() == 4),
         "input {} has shape {}, expected 3 axes in all or 4 in all", position, to_string(shape));
  if (shape.size() == 4) return x;
  const std::string_view name = position == 0 ? "q_num_heads" : "kv_num_heads";
  const Index heads = node.integer(name, 0);
  expect(heads >= 1 && shape[2] % heads == 0, "{} is {}, expected a divisor of {}", name, heads,
         shape[2]);
  return permute(reshape(x, {-1, shape[1], heads, shape[2] / heads}), {0, 2, 1, 3});
}

/// In grouped-query attention, each head of keys or values serves several of the queries' heads.
Var for_each_head(const Node& node, const Var& x, Index heads) {
  const Index own = x.shape()[1];
  if (own == heads) return x;
  expect(own >= 1 && heads % own == 0, "it has {} heads of queries, and {} of keys or values",
         heads, own);
  node.spend(heads);
  Integers sources = counting(heads);
  for (Index& source : sources) source /= heads / own;
  return gather(x, constant(known_integers(sources)), 1);
}

/// The node's mask, if any. The keys after its end are hidden.
Var given_mask(const Node& node, Index keys) {
  Var mask = node.optional(3);
  if (!mask || mask.shape().empty() || mask.shape().back() >= keys) return mask;
  if (mask.shape().back() == 1 && node.opset() < 24) return mask;
  return pad(mask, {.after = keys - mask.shape().back(),
                    .value = is_floating(mask.dtype()) ? kHidden : 0});
}

/// `mask`, which may be none, but that it also hides the keys that are not `seen`.
Var narrowed(const Var& mask, const Var& seen) {
  if (!mask) return seen;
  return is_floating(mask.dtype()) ? where(seen, mask, kHidden) : logical_and(mask, seen);
}

/// The scores after each step, of which `qk_matmul_output_mode` picks one: the scaled product, its
/// soft cap, the mask and the softmax. A row that is wholly hidden gets weights of 0.
std::array<Var, 4> score_steps(const Var& q, const Var& k, const Var& mask, double scale,
                               double cap) {
  const Var scores = matmul(q * scale, permute(k, {0, 1, 3, 2}));
  const Var capped = cap > 0 ? tanh(scores / cap) * cap : scores;
  if (!mask) return {scores, capped, capped, softmax(capped)};
  const Var masked = is_floating(mask.dtype()) ? capped + mask : where(mask, capped, kHidden);
  const Var is_blind = all(equal(masked, kHidden), {.axes = -1, .keep_dims = true});
  return {scores, capped, masked, where(is_blind, 0, softmax(where(is_blind, 0, masked)))};
}

}  // namespace

Value import_attention(Node& node) {
  expect<Unsupported>(!node.has(4) && !node.has(5) && !node.has(6),
                      "a cache of keys and values (past_key, past_value, nonpad_kv_seqlen) is not "
                      "supported");
  node.fix_extents();
  const Var q = with_heads(node, 0);
  const Var keys = with_heads(node, 1);
  const Var values = with_heads(node, 2);
  const Var k = for_each_head(node, keys, q.shape()[1]);
  const Var v = for_each_head(node, values, q.shape()[1]);
  const double scale = node.real("scale", 1 / std::sqrt(q.shape()[3]));

  const Shape pairs{q.shape()[2], k.shape()[2]};
  Var mask = given_mask(node, pairs[1]);
  const bool is_causal = node.integer("is_causal", 0) != 0;
  const double cap = node.real("softcap", 0);
  const bool is_fused = cap <= 0 && node.message().output_size() <= 3;
  const Index before = node.integer("left_window_size", -1);
  const Index after = is_causal && !is_fused ? 0 : node.integer("right_window_size", -1);
  if (before >= 0) mask = narrowed(mask, greater_equal(diagonal_offsets(node, pairs), -before));
  if (after >= 0) mask = narrowed(mask, less_equal(diagonal_offsets(node, pairs), after));

  node.further = {keys, values};
  Var y;
  if (is_fused) {
    y = scaled_dot_product_attention(q, k, v, mask, {.is_causal = is_causal, .scale = scale});
  } else {
    const Index step = node.integer("qk_matmul_output_mode", 0);
    expect(step >= 0 && step <= 3, "qk_matmul_output_mode is {}, expected 0 to 3", step);
    const std::array<Var, 4> scores = score_steps(q, k, mask, scale, cap);
    node.further.emplace_back(scores[step]);
    y = matmul(scores.back(), v);
  }
  return node.shape(0).size() == 4 ? y : flatten(permute(y, {0, 2, 1, 3}), 2);
}

}  // namespace gradine::io::onnx
