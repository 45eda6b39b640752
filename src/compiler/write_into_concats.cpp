// The gradients of attention's q, k and v are joined into that of the one projection that they were
// cut from. A call that can write at any strides puts them there itself.
#include <gradine/ops/slicing.h>
#include "compiler/passes.h"
#include "core/geometry.h"

namespace gradine::graph {
namespace {

/// The strides at which `whole` lies in `joined`, where `part` is the same elements as `whole` with
/// more or fewer extents of 1. Nothing if it is another view, or if its rows would not be
/// contiguous.
std::optional<Dims> strides_within(const Spec& whole, const Spec& part, const Spec& joined) {
  if (is_blocked(whole) || is_blocked(part) || whole.count() != part.count() ||
      whole.dtype() != joined.dtype()) {
    return {};
  }
  Dims strides = whole.strides();
  for (int own = 0, axis = 0; own < whole.rank(); ++own) {
    if (whole.shape()[own] == 1) continue;
    while (axis < part.rank() && part.shape()[axis] == 1) ++axis;
    if (axis == part.rank() || part.shape()[axis] != whole.shape()[own] ||
        part.strides()[axis] != whole.strides()[own]) {
      return {};
    }
    strides[own] = joined.strides()[axis++];
  }
  if (strides.empty() || strides.back() != 1) return {};
  return strides;
}

void redirect(Ir& ir, const Uses& uses, Call& concat) {
  const ValueId result = concat.outputs[0];
  const Spec joined = ir.spec(result);
  if (is_blocked(joined) || joined.device() != Device::cpu) return;
  const int axis = resolve_axis(std::any_cast<ConcatOptions>(concat.options).axis, joined.rank());

  std::map<ValueId, Selection> places;
  int writer = Uses::kNoCall;
  Index first = 0;
  for (const ValueId part : concat.inputs) {
    const Spec& spec = ir.spec(part);
    if (spec.count() == 0) continue;
    if (!ir.is_in_arena(part) || uses.readers(part).size() > 1) return;
    const Spec& whole = ir.spec(ir.owner(part));
    const auto strides = strides_within(whole, spec, joined);
    if (writer == Uses::kNoCall) writer = uses.producer(part);
    if (!strides || uses.producer(part) != writer || !ir.calls[writer].op->traits.writes_strided ||
        places.contains(ir.owner(part))) {
      return;
    }
    places[ir.owner(part)] = {whole.shape(), *strides, first * joined.strides()[axis]};
    first += spec.shape()[axis];
  }
  if (places.empty()) return;

  for (ValueId& output : ir.calls[writer].outputs) {
    const auto place = places.find(output);
    if (place == places.end()) continue;
    const auto& [shape, strides, offset] = place->second;
    output = ir.add_view(result, Spec(shape, joined.dtype(), Layout::strided(strides)), offset);
  }
  concat.outputs[0] = kNoValue;
}

}  // namespace

void write_into_concats(Ir& ir) {
  const Uses uses(ir);
  for (Call& call : ir.calls) {
    if (call.options.type() == typeid(ConcatOptions) && call.op->backward_of.empty()) {
      redirect(ir, uses, call);
    }
  }
  prune(ir);
}

}  // namespace gradine::graph
