#include <gradine/ops/pool.h>

#include "graph/rule.h"

namespace gradine {

using graph::apply;
using graph::like;

Var max_pool(const Var& x, const MaxPoolOptions& options) {
  return apply("max_pool", {x}, options);
}

Maxima<Var> max_pool_with_positions(const Var& x, const MaxPoolOptions& options) {
  const Var y = max_pool(x, options);
  return {y, graph::demand(y, 1)};
}

Var avg_pool(const Var& x, const AvgPoolOptions& options) {
  return apply("avg_pool", {x}, options);
}

Var adaptive_max_pool(const Var& x, const Ints& output_size) {
  return max_pool(x, {.output_size = output_size});
}

Var adaptive_avg_pool(const Var& x, const Ints& output_size) {
  return avg_pool(x, {.output_size = output_size});
}

Var global_max_pool(const Var& x) { return adaptive_max_pool(x, 1); }

Var global_avg_pool(const Var& x) { return adaptive_avg_pool(x, 1); }

Var max_pool_backward(const Var& x, const Var& dy, const MaxPoolOptions& options) {
  return max_pool_backward(x, Var(), dy, options);
}

Var max_pool_backward(const Var& x, const Var& y, const Var& dy, const MaxPoolOptions& options) {
  return apply("max_pool_backward", {x, y, dy}, options, {like(x)});
}

Var max_pool_backward_saved(const Var& x, const Var& positions, const Var& dy,
                            const MaxPoolOptions& options) {
  return apply("max_pool_backward_saved", {positions, dy}, options, {like(x)});
}

Var avg_pool_backward(const Var& x, const Var& dy, const AvgPoolOptions& options) {
  return apply("avg_pool_backward", {dy}, options, {like(x)});
}

std::vector<graph::Rule> graph::pool_rules() {
  return {
      {"max_pool",
       [](Backward& b) {
         const auto& options = b.options<MaxPoolOptions>();
         if (options.ties == Ties::first) {
           b.emit({0}, "max_pool_backward_saved", {b.saved(1), b.dy()}, options);
         } else {
           b.emit({0}, "max_pool_backward", {b.input(0), b.y(), b.dy()}, options);
         }
       }},
  };
}

}  // namespace gradine
