// Most memory is held when the first output, the loss, has been computed: it is all that the
// backward pass will read. A cheap result of values that are held anyway need not be among it.
#include <map>

#include "compiler/passes.h"
#include "core/devices.h"

namespace gradine::graph {
namespace {

/// The share of a run's time that may go into this.
constexpr double kTimeShare = 1.0 / 32;

/// The operations that a device does in the time that it moves a byte. A GPU does some 20 in f32,
/// and some 200 on its tensor cores.
double flops_a_byte(Device device) { return is_gpu(device) ? 64 : 8; }

double bytes_of(const Ir& ir, const Call& call) {
  Index bytes = 0;
  for (const ValueId id : call.inputs) bytes += ir.spec(id).size_bytes();
  for (const ValueId id : call.outputs) bytes += ir.spec(id).size_bytes();
  return static_cast<double>(bytes);
}

/// For each value to compute again, the call before which it is needed.
std::map<ValueId, int> choose_repeats(const Ir& ir, const Uses& uses, int turn) {
  std::vector<ValueId> held;
  double budget = 0;
  for (int position = 0; const Call& call : ir.calls) {
    const Device device = ir.spec(call.inputs[0]).device();
    budget += kTimeShare * (bytes_of(ir, call) + ir.flops(call) / flops_a_byte(device));
    const ValueId y = call.outputs[0];
    const bool is_cheap = call.op->traits.is_cheap || call.op->traits.in_place;
    if (position++ < turn && is_cheap && y != kNoValue && uses.last(y) > turn &&
        uses.last(y) < std::ssize(ir.calls)) {
      held.push_back(y);
    }
  }
  std::ranges::sort(held, std::greater(), [&](ValueId id) { return ir.spec(id).size_bytes(); });

  std::map<ValueId, int> chosen;
  std::vector<bool> must_stay(ir.values.size());
  for (const ValueId y : held) {
    const Call& call = ir.calls[uses.producer(y)];
    const int needed = *std::ranges::upper_bound(uses.readers(y), turn);
    const auto is_at_hand = [&](ValueId id) {
      return !ir.is_in_arena(id) || (uses.last(id) >= needed && !chosen.contains(ir.owner(id)));
    };
    if (must_stay[y] || bytes_of(ir, call) > budget ||
        !std::ranges::all_of(call.inputs, is_at_hand))
      continue;
    budget -= bytes_of(ir, call);
    chosen[y] = needed;
    for (const ValueId id : call.inputs) {
      if (id != kNoValue) must_stay[ir.owner(id)] = true;
    }
  }
  return chosen;
}

}  // namespace

void recompute(Ir& ir) {
  const Uses uses(ir);
  const int turn = uses.producer(ir.outputs.front());
  Insertions repeats;
  for (const auto& [y, needed] : choose_repeats(ir, uses, turn)) {
    Call repeat = ir.calls[uses.producer(y)];
    std::ranges::fill(repeat.outputs, kNoValue);
    repeat.outputs[0] = ir.add_value(Spec(ir.spec(y)));
    for (const int reader : uses.readers(y)) {
      for (ValueId& id : ir.calls[reader].inputs) {
        if (reader < needed || id == kNoValue || ir.owner(id) != y) continue;
        id = ir.add_view(repeat.outputs[0], Spec(ir.spec(id)));
      }
    }
    repeats.emplace(needed, std::move(repeat));
  }
  ir.insert(repeats);
}

}  // namespace gradine::graph
