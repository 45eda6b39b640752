// What the fusion passes look for. Each rewrite changes one call of a pattern, and leaves the
// others for pruning to drop.
#pragma once

#include "compiler/ir.h"
#include "ops/elementwise/formula.h"

namespace gradine::graph {

inline Formula formula_of(const Call& call) { return gradine::formula_of(*call.op, call.options); }

inline bool plays(const Call* call, FusionRole role) {
  return call != nullptr && call->op->traits.role == role;
}

class Patterns {
 public:
  explicit Patterns(Ir& ir) : ir_(ir), uses_(ir) {}

  /// Null unless a call gives this very value as its first output.
  Call* producer(ValueId id) const {
    if (!ir_.is_in_arena(id)) return nullptr;
    Call& call = ir_.calls[uses_.producer(id)];
    return call.outputs[0] == id ? &call : nullptr;
  }

  /// The same, if only one call reads the value, and only once.
  Call* private_producer(const Call& reader, ValueId id) const {
    const auto shares_bytes = [&](ValueId other) {
      return other != kNoValue && ir_.owner(other) == id;
    };
    Call* const call = producer(id);
    const bool is_private = call != nullptr && uses_.readers(id).size() == 1 &&
                            call->context == reader.context &&
                            std::ranges::count_if(reader.inputs, shares_bytes) == 1;
    return is_private ? call : nullptr;
  }

 private:
  Ir& ir_;
  Uses uses_;
};

}  // namespace gradine::graph
