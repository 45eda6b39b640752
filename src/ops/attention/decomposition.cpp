#include "ops/attention/decomposition.h"

#include <gradine/ops/reduce.h>

#include <cmath>

#include "ops/attention/shape.h"
#include "runtime/broadcast.h"

namespace gradine::attention {
namespace {

/// Enough rows for a GPU's GEMM. The scores of so many queries exist at a time.
constexpr Index kBlockQueries = 256;

class Decomposition {
 public:
  explicit Decomposition(Planner& plan)
      : plan_(plan),
        sizes_(plan.signature()),
        dtype_(plan.signature().compute_type()),
        q_(plan.converted(
            broadcast(plan, plan.input(kQ), sizes_.stack(sizes_.queries, sizes_.key_size)),
            dtype_)),
        k_(plan.input(kK, dtype_).transposed()),
        v_(plan.input(kV, dtype_)),
        mask_(additive_mask(plan, dtype_)),
        scale_(number(plan, sizes_.scale, dtype_)),
        zero_(number(plan, 0, dtype_)),
        hidden_(number(plan, -HUGE_VAL, dtype_)) {
    if (mask_) mask_ = broadcast(plan, mask_, sizes_.stack(sizes_.queries, sizes_.keys));
    if (!sizes_.is_causal) return;
    const Index tokens = std::max(sizes_.queries, sizes_.keys);
    positions_ = plan.temporary(Spec({tokens}, DType::i64));
    plan.call("cumsum", {broadcast(plan, number(plan, 1, DType::i64), {tokens})}, {positions_});
  }

  void forward() {
    const Buffer y = plan_.output(0, dtype_);
    for_each_block(
        [&](const Buffer& weights) { plan_.call("matmul", {weights, v_}, {rows_of(y)}); });
  }

  void backward() {
    const Buffer dy = plan_.input(kDy, dtype_);
    const Buffer dq = plan_.output(kQ) ? like(q_) : Buffer();
    const Buffer dk = zeroed_output(kK);
    const Buffer dv = zeroed_output(kV);
    const Buffer dmask = zeroed_output(kMask);
    for_each_block([&](const Buffer& weights) {
      const Buffer dweights = like(weights);
      const Buffer dv_terms = like(dv);
      plan_.call("matmul_backward", {weights, v_, rows_of(dy)}, {dweights, dv_terms});
      add_to(dv, dv_terms);

      const Buffer dscores = like(weights);
      plan_.call("softmax_backward", {weights, dweights}, {dscores});
      const Buffer dmask_rows = dmask ? rows_of(dmask) : Buffer();
      const Buffer dmask_terms = like(dmask_rows);
      plan_.call("sum_to", {dscores}, {dmask_terms});
      add_to(dmask_rows, dmask_terms);

      plan_.call("mul", {dscores, scale_}, {dscores});
      const Buffer dk_terms = like(dk);
      plan_.call("matmul_backward", {rows_of(q_), k_, dscores},
                 {dq ? rows_of(dq) : Buffer(), dk ? dk_terms.transposed() : Buffer()});
      add_to(dk, dk_terms);
    });
    plan_.call("sum_to", {dq}, {plan_.output(kQ)});
  }

 private:
  Buffer like(const Buffer& buffer) const {
    return buffer ? plan_.temporary(Spec(buffer.shape(), dtype_)) : Buffer();
  }
  Buffer zeroed_output(Ports port) const {
    Buffer sums = plan_.output(port, dtype_);
    plan_.fill(0, sums);
    return sums;
  }
  void add_to(const Buffer& sums, const Buffer& terms) const {
    plan_.call("add", {sums, terms}, {sums});
  }

  /// The block's rows of a stack that has one for each query, or one for all.
  Buffer rows_of(const Buffer& stack) const {
    const int axis = stack.rank() - 2;
    Shape shape = stack.shape();
    if (axis < 0 || shape[axis] == 1) return stack;
    shape[axis] = count_;
    return stack.view(shape, stack.strides(), first_ * stack.strides()[axis]);
  }

  /// Calls `add_steps` with the weights of each block's queries for all keys.
  template <class AddSteps>
  void for_each_block(const AddSteps& add_steps) {
    const Index size = even_part(sizes_.queries, kBlockQueries);
    for (first_ = 0; first_ < sizes_.queries; first_ += size) {
      count_ = std::min(size, sizes_.queries - first_);
      plan_.with_own_scratch([&] { add_steps(weights_of(scores())); });
    }
  }

  Buffer scores() const {
    Buffer scores = plan_.temporary(Spec(sizes_.stack(count_, sizes_.keys), dtype_));
    plan_.call("matmul", {rows_of(q_), k_}, {scores});
    plan_.call("mul", {scores, scale_}, {scores});
    if (mask_) add_to(scores, rows_of(mask_));
    if (!sizes_.is_causal) return scores;
    const Buffer is_seen = plan_.temporary(Spec({count_, sizes_.keys}, DType::boolean));
    plan_.call("less_equal",
               {positions_.view({sizes_.keys}, {1}), positions_.view({count_, 1}, {1, 0}, first_)},
               {is_seen});
    plan_.call("where", {is_seen, scores, hidden_}, {scores});
    return scores;
  }

  /// Their softmax, but zeros for a query that sees no key.
  Buffer weights_of(const Buffer& scores) const {
    const Buffer most = plan_.temporary(Spec(sizes_.stack(count_, 1), dtype_));
    const Buffer is_blind = plan_.temporary(Spec(most.shape(), DType::boolean));
    plan_.call("max", {scores}, {most}, ReduceOptions{.axes = -1, .keep_dims = true});
    plan_.call("equal", {most, hidden_}, {is_blind});
    Buffer weights = like(scores);
    plan_.call("softmax", {scores}, {weights});
    plan_.call("where", {is_blind, zero_, weights}, {weights});
    return weights;
  }

  Planner& plan_;
  Sizes sizes_;
  DType dtype_;
  Buffer q_;
  /// Transposed.
  Buffer k_;
  Buffer v_;
  Buffer mask_;
  Buffer scale_;
  Buffer zero_;
  Buffer hidden_;
  /// 1, 2, 3... for a causal attention.
  Buffer positions_;
  /// The queries of the block.
  Index first_ = 0;
  Index count_ = 0;
};

}  // namespace

void decompose_forward(Planner& plan) { Decomposition(plan).forward(); }
void decompose_backward(Planner& plan) { Decomposition(plan).backward(); }

}  // namespace gradine::attention
