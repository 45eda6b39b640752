#include <gradine/ops/attention.h>

#include <cmath>

#include "compiler/attention_pattern.h"
#include "compiler/passes.h"
#include "compiler/patterns.h"
#include "core/geometry.h"
#include "runtime/broadcast.h"

namespace gradine::graph {
namespace {

/// `x` broadcasts against scores of the shape `coarse`. This is the same memory against the shape
/// `fine`, whose leading axes are those cut into smaller ones. Nothing if they are not.
std::optional<Spec> refined(const Spec& x, const Shape& coarse, const Shape& fine) {
  if (is_blocked(x)) return {};
  const Shape extents = joined(Shape::filled(coarse.size() - x.rank(), 1), x.shape());
  const Dims steps = joined(Dims::filled(coarse.size() - x.rank(), 0), x.strides());
  Shape shape = joined(Shape::filled(fine.size() - 2, 1), part_of(extents, coarse.size() - 2));
  Dims strides = joined(Dims::filled(fine.size() - 2, 0), part_of(steps, coarse.size() - 2));
  int axis = coarse.size() - 3;
  Index inner = 1;
  for (int i = fine.size() - 3; i >= 0; --i) {
    if (fine[i] == 1) continue;
    for (; inner == coarse[axis]; inner = 1) --axis;
    if (coarse[axis] % (inner * fine[i]) != 0) return {};
    if (extents[axis] > 1) shape[i] = fine[i];
    strides[i] = steps[axis] * inner;
    inner *= fine[i];
  }
  return Spec(shape, x.dtype(), Layout::strided(strides));
}

/// The reverse, for the shape of a row-major value: each axis of `coarse` joins its parts.
Shape coarsened(const Shape& x, const Shape& coarse, const Shape& fine) {
  Shape shape = joined(Shape::filled(coarse.size() - 2, 1), part_of(x, x.size() - 2));
  for (int axis = 0, i = 0; axis < coarse.size() - 2; ++axis) {
    for (Index taken = 1; taken < coarse[axis]; taken *= fine[i++]) shape[axis] *= x[i];
  }
  return shape;
}

/// Replaces one attention. The fused calls write values of their own, which are then copied to the
/// old ones, for `read_through_copies` to drop.
class AttentionRewrite {
 public:
  AttentionRewrite(Ir& ir, const AttentionPattern& found, Insertions& insertions)
      : ir_(ir), found_(found), insertions_(insertions), scores_(found.q.scores) {
    for (const auto& operand : operands()) {
      if (operand.scores.size() > scores_.size()) scores_ = operand.scores;
    }
  }

  void apply() {
    const auto fits = [&](const auto& operand) { return refine(operand).has_value(); };
    if (scores_.size() >= kMaxRank || !std::ranges::all_of(operands(), fits)) return;
    for (const auto& term : found_.terms)
      mask_shape_ = *common_shape(mask_shape_, refine(term)->shape());
    if (has_condition())
      mask_shape_ = *common_shape(mask_shape_, refine(found_.condition)->shape());
    if (!can_give_dscores()) return;

    place_ = found_.output;
    const ValueId k =
        ir_.add_view(found_.k_transposed.id, transposed(*refine(found_.k_transposed)));
    inputs_ = {view(found_.q), k, view(found_.v), add_terms()};
    const ValueId y = fresh(ir_.spec(found_.output->outputs[0]), found_.v.scores);
    emit("scaled_dot_product_attention", inputs_, {y}, AttentionOptions{.scale = found_.scale});
    deliver(y, found_.output->outputs.data());
    if (found_.backward != nullptr) add_backward();
  }

 private:
  std::vector<AttentionPattern::Operand> operands() const {
    std::vector all{found_.q, found_.k_transposed, found_.v};
    all.insert(all.end(), found_.terms.begin(), found_.terms.end());
    if (has_condition()) all.push_back(found_.condition);
    if (found_.backward != nullptr) all.push_back(dy());
    return all;
  }
  bool has_condition() const { return found_.condition.id != kNoValue; }
  AttentionPattern::Operand dy() const { return {found_.backward->inputs[2], found_.v.scores}; }

  std::optional<Spec> refine(const AttentionPattern::Operand& operand) const {
    return refined(ir_.spec(operand.id), operand.scores, scores_);
  }
  ValueId view(const AttentionPattern::Operand& operand) {
    return ir_.add_view(operand.id, *refine(operand));
  }

  /// Whether all that is wanted of the scores' gradient follows from that of the mask.
  bool can_give_dscores() const {
    if (mask_shape_ == scores_) return true;
    return std::ranges::all_of(found_.dscores_readers, [&](const Call* call) {
      if (!plays(call, FusionRole::sum_to)) return false;
      const ValueId terms = call->inputs[0];
      if (stack_of(ir_, terms) != *found_.dscores) return false;
      const auto sum = refine({call->outputs[0], ir_.spec(terms).shape()});
      return sum && broadcasts_to(sum->shape(), mask_shape_);
    });
  }

  void emit(std::string_view op, std::vector<ValueId> inputs, std::vector<ValueId> outputs,
            std::any options = {}) {
    insertions_.emplace(place_ - ir_.calls.data(),
                        Call{&find_operator(op), std::move(options), std::move(inputs),
                             std::move(outputs), found_.output->context});
  }

  DType sum_type() const {
    return ir_.spec(found_.q.id).dtype() == DType::f64 ? DType::f64 : DType::f32;
  }

  ValueId add_terms() {
    ValueId mask = kNoValue;
    for (const auto& term : found_.terms) {
      const ValueId next = view(term);
      if (mask == kNoValue) {
        mask = next;
        continue;
      }
      const ValueId sum = ir_.add_value(
          Spec(*common_shape(ir_.spec(mask).shape(), ir_.spec(next).shape()), sum_type()));
      emit("add", {mask, next}, {sum});
      mask = sum;
    }
    if (!has_condition()) return mask;
    const ValueId seen = mask != kNoValue ? mask : number(0);
    const ValueId hidden = number(-HUGE_VAL);
    const ValueId masked = ir_.add_value(Spec(mask_shape_, sum_type()));
    emit("where",
         {view(found_.condition), found_.sees_if ? seen : hidden, found_.sees_if ? hidden : seen},
         {masked});
    return masked;
  }

  ValueId number(double value) {
    const Var source = constant(value);
    return ir_.add_value(source.spec(), source);
  }

  /// A value like `old`. The heads of a token lie side by side, as the layers around attention have
  /// them.
  ValueId fresh(const Spec& old, const Shape& scores) {
    const int rank = scores_.size();
    Dims order = identity_order(rank);
    if (rank > 3) std::swap(order[rank - 3], order[rank - 2]);
    const Shape shape = refined(Spec(old.shape()), scores, scores_)->shape();
    return ir_.add_value(Spec(shape, old.dtype(), Layout::ordered(order)));
  }

  /// Takes a value away from the call that gave it.
  void deliver(ValueId from, AttentionPattern::Slot slot) {
    if (from != kNoValue) emit("reshape", {from}, {std::exchange(*slot, kNoValue)});
  }

  void add_backward() {
    place_ = found_.backward;
    const AttentionPattern::Slot dv_slot = &found_.backward->outputs[1];
    const ValueId dq =
        found_.dq != nullptr ? fresh(ir_.spec(*found_.dq), found_.q.scores) : kNoValue;
    const ValueId dk = found_.dk_transposed != nullptr
                           ? fresh(transposed(ir_.spec(*found_.dk_transposed)), found_.q.scores)
                           : kNoValue;
    const ValueId dv = *dv_slot != kNoValue ? fresh(ir_.spec(*dv_slot), found_.v.scores) : kNoValue;
    const ValueId dmask =
        found_.dscores_readers.empty() ? kNoValue : ir_.add_value(Spec(mask_shape_, sum_type()));
    inputs_.push_back(view(dy()));
    emit("scaled_dot_product_attention_backward", inputs_, {dq, dk, dv, dmask},
         AttentionOptions{.scale = found_.scale});
    deliver(dq, found_.dq);
    if (dk != kNoValue) deliver(ir_.add_view(dk, transposed(ir_.spec(dk))), found_.dk_transposed);
    deliver(dv, dv_slot);
    if (mask_shape_ == scores_) return deliver(dmask, found_.dscores);
    for (Call* const sum : found_.dscores_readers) {
      const Shape shape = coarsened(mask_shape_, ir_.spec(sum->inputs[0]).shape(), scores_);
      sum->inputs[0] = ir_.add_view(dmask, Spec(shape, sum_type()));
    }
  }

  Ir& ir_;
  const AttentionPattern& found_;
  Insertions& insertions_;
  /// The finest of their shapes.
  Shape scores_;
  Shape mask_shape_;
  std::vector<ValueId> inputs_;
  /// The call before which new ones go.
  const Call* place_ = nullptr;
};

}  // namespace

void fuse_attention(Ir& ir) {
  const Uses uses(ir);
  Insertions insertions;
  for (const Call& call : ir.calls) {
    if (!plays(&call, FusionRole::softmax) || ir.spec(call.inputs[0]).device() != Device::cpu)
      continue;
    if (const auto found = find_attention(ir, uses, call))
      AttentionRewrite(ir, *found, insertions).apply();
  }
  ir.insert(insertions);
}

}  // namespace gradine::graph
