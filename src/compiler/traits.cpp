#include "compiler/traits.h"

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
      {"conv", {.part = Part::convolution}},
      {"batch_norm", {.part = Part::norm}},
      {"batch_norm_backward", {.part = Part::norm_gradient}},
      {"batch_statistics", {.part = Part::statistics}},
      {"add", {.part = Part::sum}},
      {"relu", {.part = Part::rectifier}},
      {"layer_norm", {.is_cheap = true}},
  };
  const auto found = special.find(op.name);
  Traits traits = found != special.end() ? found->second : Traits();
  // What can work in place works element by element.
  traits.is_cheap |= op.in_place;
  return traits;
}

}  // namespace gradine::graph
