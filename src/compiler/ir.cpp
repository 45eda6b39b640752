#include "compiler/ir.h"

namespace gradine::graph {

ValueId Ir::add_value(const Spec& spec, const Var& source) {
  const auto id = static_cast<ValueId>(values.size());
  values.push_back({spec, id, source});
  return id;
}

ValueId Ir::add_view(ValueId of, const Spec& spec, Index offset) {
  const ValueId id = add_value(spec);
  values[id].owner = owner(of);
  values[id].offset = values[of].offset + offset;
  return id;
}

void Ir::insert(const Insertions& insertions) {
  std::vector<Call> all;
  auto next = insertions.begin();
  for (Index position = 0; Call & call : calls) {
    for (; next != insertions.end() && next->first == position; ++next) all.push_back(next->second);
    all.push_back(std::move(call));
    ++position;
  }
  calls = std::move(all);
}

const Spec& Ir::spec(ValueId id) const {
  static const Spec left_out;
  return id == kNoValue ? left_out : values[id].spec;
}

Problem Ir::problem(const Call& call) const {
  Problem result{.op = std::string(call.op->name), .options = call.options};
  for (const ValueId id : call.inputs) result.inputs.push_back(spec(id));
  for (const ValueId id : call.outputs) result.outputs.emplace_back(spec(id));
  return result;
}

double Ir::flops(const Call& call) const {
  if (call.op->flops == nullptr) return 0;
  return call.op->flops(resolve(problem(call), call.run_context().precision));
}

Uses::Uses(const Ir& ir)
    : ir_(ir), producers_(ir.values.size(), kNoCall), readers_(ir.values.size()) {
  const auto read = [&](const std::vector<ValueId>& ids, int position) {
    for (const ValueId id : ids) {
      if (id == kNoValue) continue;
      std::vector<int>& readers = readers_[ir.owner(id)];
      if (readers.empty() || readers.back() != position) readers.push_back(position);
    }
  };
  const auto end = static_cast<int>(ir.calls.size());
  for (int position = 0; position < end; ++position) {
    read(ir.calls[position].inputs, position);
    for (const ValueId id : ir.calls[position].outputs) {
      if (id != kNoValue) producers_[ir.owner(id)] = position;
    }
  }
  read(ir.outputs, end);
}

}  // namespace gradine::graph
