#include <gradine/ops/dropout.h>

#include <set>

#include "graph/rule.h"

namespace gradine {

/// The streams of random numbers that the dropouts on one state hold, so that no two share a mask.
class graph::Streams : public std::enable_shared_from_this<Streams> {
 public:
  /// The lowest number that nobody holds. It is free again when the last copy of the result goes.
  std::shared_ptr<const Index> take() {
    auto number = std::make_unique<Index>(lowest_free());
    return {number.release(), [streams = shared_from_this()](const Index* held) {
              const std::unique_ptr<const Index> owned(held);
              const std::lock_guard lock(streams->mutex_);
              streams->returned_.insert(*held);
            }};
  }

 private:
  Index lowest_free() {
    const std::lock_guard lock(mutex_);
    return returned_.empty() ? next_++ : returned_.extract(returned_.begin()).value();
  }

  std::mutex mutex_;
  Index next_ = 0;
  std::set<Index> returned_;
};

namespace {

std::shared_ptr<const Index> take_stream(graph::Node& state) {
  const std::lock_guard lock(state.mutex);
  if (!state.streams) state.streams = std::make_shared<graph::Streams>();
  return state.streams->take();
}

}  // namespace

Var dropout(const Var& x, const Var& state, const DropoutOptions& options) {
  require(static_cast<bool>(state), "dropout: state is missing");
  const std::shared_ptr<const Index> stream = take_stream(graph::node_of(state));
  DropoutOptions own = options;
  own.stream = *stream;
  Var y = graph::apply("dropout", {x, state}, own, {Output(), make()});
  graph::node_of(y).stream = stream;
  return y;
}

std::vector<graph::Rule> graph::dropout_rules() {
  return {{.op = "dropout",
           .build =
               [](Backward& b) {
                 b.emit_declared();
                 // A gradient may outlive its dropout, and still uses the mask.
                 node_of(b.gradients()[0]).stream = node_of(b.y()).stream;
               },
           .expression =
               [](const std::vector<Var>& in, const std::any& options) {
                 return dropout(in[0], in[1], std::any_cast<const DropoutOptions&>(options));
               }}};
}

}  // namespace gradine
