// The graph behind `Var`.
//
// Nodes point at their operands only. A node learns that it is out of date by comparing stamps
// when it is asked, so a write costs nothing and a leaf never knows who reads it.
#pragma once

#include <gradine/var.h>

#include <mutex>
#include <utility>

#include "runtime/cached_plan.h"
#include "runtime/operator.h"

namespace gradine::graph {

/// A moment on one clock for all graphs. 0 is never.
using Stamp = std::uint64_t;

/// What is asked of one of a node's outputs.
struct Request {
  Request() = default;
  Request(Output given) : output(std::move(given)) {}

  Output output;
  /// If set, the output has this expression's shape, type and layout, also after a resize.
  /// That expression's value is not needed.
  Var like;
};

/// One side of a node's state, its specs or its values.
struct Freshness {
  /// When it was last computed, and when that last gave something new.
  Stamp computed = 0;
  Stamp changed = 0;
  /// The latest change to any leaf at the time that it was last found up to date.
  Stamp checked = 0;
};

/// An output in row-major order and another type, kept for `Var::read`.
struct Reading {
  std::size_t output = 0;
  Tensor tensor{};
  Stamp made = 0;
};

/// The default context for null.
const Context& context_or_default(const std::shared_ptr<const Context>& context);

class Streams;

struct Node {
  enum class Role : std::uint8_t { input, constant, parameter, result };

  Node() = default;
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  /// Does not recurse, however long the chain of operands.
  ~Node();

  bool is_leaf() const { return role != Role::result; }
  const Context& run_context() const { return context_or_default(context); }

  Role role = Role::result;
  /// Null outside any scope.
  std::shared_ptr<const Context> context;
  std::vector<Spec> specs;
  std::vector<Tensor> values;
  Freshness spec_state;
  Freshness value_state;
  std::vector<Reading> readings;
  /// Null until a dropout takes this node for its state.
  std::shared_ptr<Streams> streams;
  /// Threads may share a leaf. The first to need them copies its draft and makes its streams.
  std::mutex mutex;

  // A result's.
  /// It is later than that of each operand.
  Stamp born = 0;
  const Operator* op = nullptr;
  std::any options;
  std::vector<Var> operands;
  std::vector<Request> requests;
  std::optional<Plan> plan;
  bool stops_gradient = false;
  /// If set, it is given the first operand's spec after a resize, and throws if the options no
  /// longer mean what they meant.
  std::function<void(const Spec&)> check_resize;
  /// Held by a dropout and its gradient: one of their state's `streams`.
  std::shared_ptr<const std::int64_t> stream;

  // A leaf's: what `Var::write` handed out, if that is not the storage itself.
  Tensor draft;
  bool draft_pending = false;
  Stamp draft_made = 0;
  CachedPlan draft_copy;
};

struct Access {
  static Var make(std::shared_ptr<Node> node, std::size_t output = 0);
  /// Throws `InvalidArgument` for `Var()`.
  static Node& node(const Var& var);
  static std::size_t output(const Var& var) { return var.output_; }
  /// Another output of the same node.
  static Var sibling(const Var& var, std::size_t output) { return make(var.node_, output); }
  static std::shared_ptr<Node> release(Var& var) { return std::move(var.node_); }
};

inline Node& node_of(const Var& var) { return Access::node(var); }

/// The context of this thread's innermost `Scope`, or null.
std::shared_ptr<const Context>& scope_context();

/// Makes a node's context that of the nodes that are built meanwhile.
class Borrowed {
 public:
  explicit Borrowed(const Node& node) : outer_(std::exchange(scope_context(), node.context)) {}
  Borrowed(const Borrowed&) = delete;
  Borrowed& operator=(const Borrowed&) = delete;
  ~Borrowed() { scope_context() = std::move(outer_); }

 private:
  std::shared_ptr<const Context> outer_;
};

}  // namespace gradine::graph
