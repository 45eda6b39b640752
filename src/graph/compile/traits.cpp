#include "graph/compile/traits.h"

#include <gradine/ops/layout.h>

#include <map>

#include "core/geometry.h"

namespace gradine::graph {
namespace {

bool is_dense(const Spec& spec) {
  return !is_blocked(spec) && spec == Spec(spec.shape(), spec.dtype(),
                                           Layout::ordered(memory_order(spec)), spec.device());
}

std::optional<Layout> permuted_view(const Signature& call) {
  const Spec& x = call.inputs[0];
  if (!is_dense(x)) return {};
  const Dims order = resolve_axes(call.options<PermuteOptions>().order, x.rank());
  return Layout::ordered(permuted(inverse(order), memory_order(x)));
}

std::optional<Layout> reshaped_view(const Signature& call) {
  const Spec& x = call.inputs[0];
  if (x != Spec(x.shape(), x.dtype(), {}, x.device())) return {};
  return Layout();
}

}  // namespace

Traits traits_of(const Operator& op) {
  static const std::map<std::string_view, Traits> special{
      {"permute", {.view = permuted_view}},
      {"reshape", {.view = reshaped_view}},
      {"conv", {.has_filters = true}},
      {"layer_norm", {.is_cheap = true}},
  };
  const auto found = special.find(op.name);
  // What can work in place works element by element.
  return found != special.end() ? found->second : Traits{.is_cheap = op.in_place};
}

}  // namespace gradine::graph
