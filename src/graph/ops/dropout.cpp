#include <gradine/ops/dropout.h>

#include "graph/backward_operator.h"
#include "graph/streams.h"

namespace gradine {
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
  return {{"dropout", [](Backward& b) {
             emit_backward(b, {0}, {b.dy(), b.input(1)});
             // A gradient may outlive its dropout, and still uses the mask.
             node_of(b.gradients()[0]).stream = node_of(b.y()).stream;
           }}};
}

}  // namespace gradine
