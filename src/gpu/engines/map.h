// The elementwise engine on a GPU.
#pragma once

#include "gpu/engines/launch.h"
#include "gpu/engines/reduction.h"
#include "gpu/kernels/map.h"
#include "runtime/broadcast.h"

namespace gradine::gpu {

/// The operands of a map, inputs first, as kernels can take them: at the outputs' shape, and
/// turned to one memory order, which is that of `leader`.
struct MapOperands {
  MapOperands(Planner& plan, DType (*type_for)(const Buffer&), const std::vector<Buffer>& inputs,
              const std::vector<Buffer>& outputs);

  Spec leader;
  std::vector<Buffer> buffers;
};

/// Sets `is_dense` and `dense_type` of a kernel that has its operands.
template <class Function>
void mark_if_dense(Map<Function>& kernel) {
  if (kernel.rows.count != 1 || kernel.length % kFloat4Size != 0 || kernel.length > INT32_MAX)
    return;
  const auto outputs = std::span(kernel.operands).subspan(Function::kInputs);
  kernel.dense_type =
      std::ranges::find_if(outputs, [](auto& y) { return y.data != nullptr; })->dtype;
  const Index alignment = std::min<Index>(kFloat4Size * size_of(kernel.dense_type), 16);
  for (std::size_t i = 0; i < Function::kOperands; ++i) {
    const auto& [data, dtype] = kernel.operands[i];
    if (kernel.steps[i] == 0) continue;
    if (kernel.steps[i] != 1 || dtype != kernel.dense_type ||
        reinterpret_cast<std::uintptr_t>(data) % alignment != 0) {
      return;
    }
  }
  kernel.is_dense = true;
}

/// Adds the steps that run a `MapFunction` over the outputs' shape, to which the inputs broadcast.
/// Buffers may have any type and layout, or be left out, and outputs may accumulate.
template <class Function>
void add_map(Planner& plan, const Function& function, const std::vector<Buffer>& inputs,
             const std::vector<Buffer>& outputs) {
  using T = Function::Real;
  if (std::ranges::count(outputs, 0, &Buffer::count) == std::ssize(outputs)) return;
  const MapOperands operands(plan, stored_type<T>, inputs, outputs);
  const std::vector<Buffer>& buffers = operands.buffers;

  Nest<Function::kOperands> all;
  const Dims order = memory_order(operands.leader);
  for (int position = order.size() - 1; position >= 0; --position) {
    std::array<Index, Function::kOperands> steps{};
    for (std::size_t i = 0; i < steps.size(); ++i) {
      steps[i] = buffers[i] ? buffers[i].strides()[order[position]] : 0;
    }
    all.wrap(operands.leader.shape()[order[position]], steps);
  }
  Map<Function> kernel{.function = function, .length = all.extents[0].value()};
  kernel.float4s = ceil_div(kernel.length, kFloat4Size);
  kernel.steps = all.strides[0];
  for (int i = 1; i < all.loops; ++i) kernel.rows.wrap(all.extents[i].value(), all.strides[i]);

  launch(plan, blocks_for(kernel.rows.count * kernel.float4s.value()), [=](const Run& run) {
    Map<Function> bound = kernel;
    for (std::size_t i = 0; i < buffers.size(); ++i) bound.operands[i] = reals<T>(run, buffers[i]);
    mark_if_dense(bound);
    return bound;
  });
  for (std::size_t i = 0; i < outputs.size(); ++i)
    plan.copy(buffers[inputs.size() + i], outputs[i]);
}

/// As `gradine::add_map_sum`, for a function with one output.
template <class Function>
void add_map_sum(Planner& plan, const Function& function, const std::vector<Buffer>& inputs,
                 const Spec& whole, const Dims& axes, const Buffer& y, double divisor = 1) {
  using T = Function::Real;
  if (y.shape() == whole.shape() && divisor == 1) return add_map(plan, function, inputs, {y});
  const Buffer terms =
      plan.temporary(Spec(whole.shape(), dtype_of<T>(), Layout::ordered(memory_order(whole))));
  add_map(plan, function, inputs, {terms});
  gpu::add_reduction<T>(plan, Reduction::sum, terms, axes, y, divisor);
}

}  // namespace gradine::gpu
