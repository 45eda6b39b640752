// What a program is made of: kernel calls in the order in which they run, over numbered values.
// Passes rewrite this, and never the expressions that it came from.
#pragma once

#include <map>

#include "graph/node.h"
#include "runtime/signature.h"

namespace gradine::graph {

using ValueId = int;
/// For a port that is left out.
inline constexpr ValueId kNoValue = -1;

struct Value {
  Spec spec;
  /// The value whose bytes these are: this one, unless it is a view.
  ValueId owner = kNoValue;
  /// If set, the value is read from this expression, and not computed by a call.
  Var source{};
  /// Where a view begins in its owner, in elements.
  Index offset = 0;
};

struct Call {
  const Operator* op = nullptr;
  std::any options;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  std::shared_ptr<const Context> context;

  const Context& run_context() const { return context_or_default(context); }
};

/// New calls, by the position of the call that they go before.
using Insertions = std::multimap<Index, Call>;

struct Ir {
  std::vector<Value> values;
  std::vector<Call> calls;
  /// Each has bytes of its own in the arena.
  std::vector<ValueId> outputs;

  ValueId add_value(const Spec& spec, const Var& source = {});
  ValueId add_view(ValueId of, const Spec& spec, Index offset = 0);
  void insert(const Insertions& insertions);

  /// `Spec()` for `kNoValue`.
  const Spec& spec(ValueId id) const;
  ValueId owner(ValueId id) const { return values[id].owner; }
  bool is_in_arena(ValueId id) const { return id != kNoValue && !values[owner(id)].source; }
  Problem problem(const Call& call) const;
  /// As `Operator::flops` counts them.
  double flops(const Call& call) const;
};

/// Which calls write and read the bytes of each owner, by their positions.
class Uses {
 public:
  static constexpr int kNoCall = -1;

  explicit Uses(const Ir& ir);

  int producer(ValueId id) const { return producers_[ir_.owner(id)]; }
  /// In order, each call once. The caller reads an output after the last call.
  const std::vector<int>& readers(ValueId id) const { return readers_[ir_.owner(id)]; }
  int last(ValueId id) const { return readers(id).empty() ? producer(id) : readers(id).back(); }

 private:
  const Ir& ir_;
  std::vector<int> producers_;
  std::vector<std::vector<int>> readers_;
};

}  // namespace gradine::graph
