#include "gpu/engines/map.h"

namespace gradine::gpu {
namespace {

/// Of the axes that have several elements, the one that is innermost in memory, or -1.
Index innermost_axis(const Spec& spec) {
  Index innermost = -1;
  for (const Index axis : memory_order(spec)) {
    if (spec.shape()[axis] > 1 && spec.strides()[axis] != 0) innermost = axis;
  }
  return innermost;
}

}  // namespace

MapOperands::MapOperands(Planner& plan, DType (*type_for)(const Buffer&),
                         const std::vector<Buffer>& inputs, const std::vector<Buffer>& outputs)
    : leader(*std::ranges::max_element(outputs, {}, &Buffer::count)) {
  const Index along = innermost_axis(leader);
  // A full-size operand with another innermost axis is transposed first, so that loads coalesce.
  const auto layout_for = [&](const Buffer& buffer) {
    const bool crosses = along >= 0 && buffer.shape() == leader.shape() &&
                         buffer.strides()[along] != 0 && innermost_axis(buffer) != along;
    return crosses ? Layout::ordered(memory_order(leader)) : plain_layout(buffer);
  };
  for (const Buffer& input : inputs) {
    const Buffer plain = plan.converted(input, type_for(input), layout_for(input));
    buffers.push_back(input ? broadcast(plan, plain, leader.shape()) : plain);
  }
  for (const Buffer& output : outputs) {
    buffers.push_back(plan.staging_buffer(output, type_for(output), layout_for(output)));
  }
}

}  // namespace gradine::gpu
