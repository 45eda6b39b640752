#include "compiler/attention_pattern.h"

#include <gradine/ops/softmax.h>

#include <cmath>

#include "compiler/patterns.h"
#include "graph/evaluate.h"

namespace gradine::graph {
namespace {

/// A call that multiplies or divides one of its inputs by a constant number.
struct Scaling {
  const Call* call = nullptr;
  int input = 0;
  double factor = 1;
};

bool selects_by_condition(const Operator& op) {
  return op.traits.elementwise && op.inputs.size() == 3 &&
         op.inputs[0].holds == Port::Holds::booleans;
}

class AttentionFinder {
 public:
  AttentionFinder(Ir& ir, const Uses& uses) : ir_(ir), uses_(uses) {}

  std::optional<AttentionPattern> around(const Call& softmax) {
    const ValueId weights = softmax.outputs[0];
    const int rank = ir_.spec(weights).rank();
    if (rank < 2 ||
        resolve_axis(std::any_cast<SoftmaxOptions>(softmax.options).axis, rank) != rank - 1 ||
        !find_scores(unmasked(softmax.inputs[0]), kMostTerms)) {
      return {};
    }
    found_.output = reader(weights, [&](const Call& call) {
      return plays(&call, FusionRole::matrix_product) && stack_of(ir_, call.inputs[0]) == weights;
    });
    if (found_.output == nullptr || found_.output->context != softmax.context ||
        product_->context != softmax.context || !are_stacks(*product_) ||
        !are_stacks(*found_.output) ||
        batch_of(found_.output->outputs[0]) != batch_of(found_.output->inputs[0])) {
      return {};
    }
    found_.v = {found_.output->inputs[1], shape(found_.output->inputs[0])};

    std::size_t readers = 1;
    found_.backward = gradient_call(*found_.output, weights, 0);
    if (found_.backward != nullptr) {
      ++readers;
      if (Call* const call = softmax_gradient(softmax)) {
        ++readers;
        if (!follow_gradient(*call)) return {};
      }
    }
    if (uses_.readers(weights).size() != readers || ir_.owner(found_.v.id) == weights) return {};

    const Shape scores = shape(product_->outputs[0]);
    found_.q = {unscaled(product_->inputs[0], found_.dq), scores};
    found_.k_transposed = {unscaled(product_->inputs[1], found_.dk_transposed), scores};
    if (!std::isfinite(found_.scale)) return {};
    return found_;
  }

 private:
  /// A position bias, a mask, and one to spare.
  static constexpr int kMostTerms = 3;

  Shape shape(ValueId id) const { return ir_.spec(id).shape(); }

  const Call* producer(ValueId id) const {
    if (!ir_.is_in_arena(id)) return nullptr;
    const Call& call = ir_.calls[uses_.producer(id)];
    return call.outputs[0] == id ? &call : nullptr;
  }

  /// The first call that reads the value and meets the condition, or null.
  template <class Condition>
  Call* reader(ValueId id, const Condition& condition) const {
    if (id == kNoValue) return nullptr;
    for (const int position : uses_.readers(id)) {
      if (position < std::ssize(ir_.calls) && condition(ir_.calls[position]))
        return &ir_.calls[position];
    }
    return nullptr;
  }

  /// The backward call of a `forward` with two inputs, which reads `id` at this position.
  Call* gradient_call(const Call& forward, ValueId id, int position) const {
    return reader(id, [&](const Call& call) {
      return call.op->backward_of == forward.op->name && call.inputs[0] == forward.inputs[0] &&
             call.inputs[1] == forward.inputs[1] && stack_of(ir_, call.inputs[position]) == id;
    });
  }

  Call* softmax_gradient(const Call& softmax) const {
    const ValueId dweights = found_.backward->outputs[0];
    return reader(dweights, [&](const Call& call) {
      const auto* const options = std::any_cast<SoftmaxOptions>(&call.options);
      return call.op->backward_of == softmax.op->name && call.inputs[0] == softmax.outputs[0] &&
             stack_of(ir_, call.inputs[1]) == dweights &&
             options->axis == std::any_cast<SoftmaxOptions>(softmax.options).axis;
    });
  }

  Shape batch_of(ValueId id) const { return part_of(shape(id), 0, shape(id).size() - 2); }

  /// True for a product of matrices, and not of vectors, that have elements.
  bool are_stacks(const Call& product) const {
    return std::ranges::all_of(product.inputs, [&](ValueId id) {
      return shape(id).size() >= 2 && shape(id).product() > 0;
    });
  }

  std::optional<double> constant_number(ValueId id) const {
    const Var& source = ir_.values[id].source;
    if (!source || source.spec().count() != 1) return {};
    // A source that is no leaf has been folded from constants.
    const Node& node = node_of(source);
    if (node.is_leaf() && node.role != Node::Role::constant) return {};
    return current_value(source).values()[0];
  }

  /// The scores before a `where` that gives some of them -∞, or else `view`.
  ValueId unmasked(ValueId view) {
    const ValueId id = stack_of(ir_, view);
    const Call* const call = producer(id);
    if (call == nullptr || !selects_by_condition(*call->op)) return view;
    for (const int input : {1, 2}) {
      if (constant_number(call->inputs[3 - input]) != -HUGE_VAL ||
          shape(call->inputs[input]) != shape(id))
        continue;
      selection_ = call;
      found_.condition = {call->inputs[0], shape(id)};
      found_.sees_if = input == 1;
      return call->inputs[input];
    }
    return view;
  }

  /// Its call is null unless one gives `id` so.
  Scaling scaling_of(ValueId id) const {
    const Call* const call = producer(id);
    const bool divides = plays(call, FusionRole::quotient);
    if (!divides && !plays(call, FusionRole::product)) return {};
    for (int input = 0; input < (divides ? 1 : 2); ++input) {
      const std::optional<double> value = constant_number(call->inputs[1 - input]);
      const Spec& scaled = ir_.spec(call->inputs[input]);
      if (value && scaled.shape() == shape(id) && is_floating(scaled.dtype())) {
        return {call, input, divides ? 1 / *value : *value};
      }
    }
    return {};
  }

  /// Goes back from the softmax's input through sums and a scaling to the product of q and kᵀ.
  bool find_scores(ValueId view, int terms) {
    const ValueId id = stack_of(ir_, view);
    if (const Call* const sum = producer(id); terms > 0 && plays(sum, FusionRole::sum)) {
      for (const int input : {0, 1}) {
        const ValueId term = sum->inputs[1 - input];
        if (shape(sum->inputs[input]) != shape(id) || !is_floating(ir_.spec(term).dtype()) ||
            !find_scores(sum->inputs[input], terms - 1)) {
          continue;
        }
        found_.terms.push_back({term, shape(id)});
        return true;
      }
      return false;
    }
    scaling_ = scaling_of(id);
    found_.scale = scaling_.factor;
    product_ = producer(
        scaling_.call != nullptr ? stack_of(ir_, scaling_.call->inputs[scaling_.input]) : id);
    return plays(product_, FusionRole::matrix_product);
  }

  /// Follows the softmax's gradient to that of the product. False if it gets lost at a `where`.
  bool follow_gradient(Call& softmax_gradient) {
    found_.dscores = softmax_gradient.outputs.data();
    if (selection_ != nullptr) {
      // Hidden scores have no gradient anyway, so this call changes nothing.
      const ValueId masked = *found_.dscores;
      Call* const call = reader(masked, [&](const Call& each) {
        return each.op->backward_of == selection_->op->name &&
               each.inputs[0] == found_.condition.id && stack_of(ir_, each.inputs[1]) == masked;
      });
      if (call == nullptr || uses_.readers(masked).size() > 1) return false;
      found_.dscores = &call->outputs[found_.sees_if ? 0 : 1];
      if (*found_.dscores == kNoValue) return false;
    }
    const ValueId dscores = *found_.dscores;
    const Call* const unscale =
        scaling_.call != nullptr ? gradient_call(*scaling_.call, dscores, 2) : nullptr;
    Call* product = nullptr;
    if (unscale != nullptr) product = gradient_call(*product_, unscale->outputs[scaling_.input], 2);
    if (scaling_.call == nullptr) product = gradient_call(*product_, dscores, 2);
    if (product != nullptr) {
      if (product->outputs[0] != kNoValue) found_.dq = product->outputs.data();
      if (product->outputs[1] != kNoValue) found_.dk_transposed = &product->outputs[1];
    }
    for (const int position : uses_.readers(dscores)) {
      Call* const call = position < std::ssize(ir_.calls) ? &ir_.calls[position] : nullptr;
      if (product == nullptr || call != (unscale != nullptr ? unscale : product)) {
        found_.dscores_readers.push_back(call);
      }
    }
    return true;
  }

  /// Takes a factor of q or kᵀ into the scale, if its gradient goes nowhere but through that
  /// factor.
  ValueId unscaled(ValueId id, AttentionPattern::Slot& gradient) {
    const Scaling scaling = scaling_of(id);
    if (scaling.call == nullptr) return id;
    if (gradient != nullptr) {
      Call* const call = gradient_call(*scaling.call, *gradient, 2);
      if (call == nullptr || uses_.readers(*gradient).size() > 1 ||
          call->outputs[scaling.input] == kNoValue) {
        return id;
      }
      gradient = &call->outputs[scaling.input];
    }
    found_.scale *= scaling.factor;
    return scaling.call->inputs[scaling.input];
  }

  Ir& ir_;
  const Uses& uses_;
  AttentionPattern found_;
  /// The product of q and kᵀ, and the factor after it.
  const Call* product_ = nullptr;
  Scaling scaling_;
  const Call* selection_ = nullptr;
};

}  // namespace

ValueId stack_of(const Ir& ir, ValueId id) {
  const auto is_stack = [](const Spec& x) {
    return x.rank() >= 2 && x == Spec(x.shape(), x.dtype());
  };
  const auto matrix = [](const Spec& x) { return part_of(x.shape(), x.rank() - 2); };
  const Spec& view = ir.spec(id);
  const Spec& owner = ir.spec(ir.owner(id));
  return is_stack(view) && is_stack(owner) && matrix(view) == matrix(owner) ? ir.owner(id) : id;
}

std::optional<AttentionPattern> find_attention(Ir& ir, const Uses& uses, const Call& softmax) {
  return AttentionFinder(ir, uses).around(softmax);
}

}  // namespace gradine::graph
