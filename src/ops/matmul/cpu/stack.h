// An operand of a matrix product, as the GEMM driver takes it.
#pragma once

#include "cpu/engines/tile_copy.h"
#include "cpu/gemm/driver.h"
#include "cpu/gemm/scaled.h"

namespace gradine::matrices {

/// A or Bᵀ as a stack of matrices, [batch..., lines, depth]. Lines are M or N, and depth is K.
struct Stack {
  Stack(Planner& plan, const gemm::Microkernel& kernel, const Buffer& given)
      : data(plan.unblocked(given)),
        lines(given.shape()[line_axis()]),
        depth(given.shape().back()) {
    const bool along_lines = lines > 1 && stride(line_axis()) == 1 && stride(depth_axis()) != 1;
    form.order = along_lines ? gemm::Form::Order::along_lines : gemm::Form::Order::along_depth;
    const bool has_runs = along_lines || (stride(depth_axis()) == 1 && depth % kernel.kr == 0);
    is_ready = has_runs && data.dtype() == kernel.operands;
    is_narrow = has_runs && size_of(data.dtype()) == 2 && kernel.operands == DType::f32;
    if (along_lines) form.pitch = std::max<Index>(stride(depth_axis()), 0);
  }

  int line_axis() const { return data.rank() - 2; }
  int depth_axis() const { return data.rank() - 1; }
  Index stride(int axis) const { return data.strides()[axis]; }
  bool is_along_lines() const { return form.order == gemm::Form::Order::along_lines; }

  /// Makes it ready by a copy in the same order: of each block where it has 16 bits. Zeros fill the
  /// last step of a depth.
  void convert(Planner& plan, const gemm::Microkernel& kernel) {
    if (is_ready) return;
    if (is_narrow) {
      widen.emplace(data.dtype(), kernel.operands, false, plan.isa());
      form.pitch = 0;
      return;
    }
    if (is_along_lines()) {
      const Dims order = joined(identity_order(line_axis()), {depth_axis(), line_axis()});
      data = plan.converted(data, kernel.operands, Layout::ordered(order));
      form.pitch = lines;
      return;
    }
    Shape padded = data.shape();
    padded[depth_axis()] = round_up(depth, kernel.kr);
    const Buffer copy = plan.temporary(Spec(padded, kernel.operands));
    if (padded != data.shape()) plan.fill(0, copy);
    plan.copy(data, copy.view(data.shape(), copy.strides()));
    data = copy;
  }

  void pack(Planner& plan, const gemm::Microkernel& kernel) {
    form = {gemm::Form::Order::packed};
    if (kernel.is_scaled()) {
      scaled = {plan, kernel, data, line_axis()};
      return;
    }
    const Layout panels = kernel.packed(identity_order(data.rank()), line_axis(), depth_axis());
    data = plan.converted(data, kernel.operands, panels);
  }

  /// Lists the offsets in a block.
  void tabulate(Planner& plan, Index most_lines, Index most_depth) {
    Index line_stride = stride(line_axis());
    Index depth_stride = stride(depth_axis());
    if (widen) {
      const auto [runs, run] =
          is_along_lines() ? std::pair(most_depth, most_lines) : std::pair(most_lines, most_depth);
      (is_along_lines() ? depth_stride : line_stride) = wide_pitch = odd_lines<float>(run);
      wide = plan.worker_scratch<float>(runs * wide_pitch, plan.threads());
    }
    line_offsets = multiples(most_lines, line_stride);
    depth_offsets = multiples(most_depth, depth_stride);
  }

  gemm::Operand block(const gemm::Task& task, const Shape& batch, const Block& part) const {
    Dims index = unravel(task.matrix, batch);
    for (int axis = 0; axis < batch.size(); ++axis) {
      if (data.shape()[axis] == 1) index[axis] = 0;
    }
    if (scaled) return scaled.from(*task.run, index, part.first, task.depth.first);
    return {task.at(data, data.offset(joined(index, {part.first, task.depth.first}))),
            Offsets(line_offsets).first(part.count), Offsets(depth_offsets).first(task.depth.count),
            stride(line_axis())};
  }

  /// The runs of a block, their length, and the elements from one to the next in `data`.
  std::array<Index, 3> runs_of(const gemm::Operand& block) const {
    if (is_along_lines())
      return {std::ssize(block.depth), std::ssize(block.lines), stride(depth_axis())};
    return {std::ssize(block.lines), std::ssize(block.depth), stride(line_axis())};
  }

  /// The block as the microkernel takes it.
  gemm::Operand widened(const gemm::Task& task, gemm::Operand block) const {
    if (!widen) return block;
    const auto [runs, run, pitch] = runs_of(block);
    float* const to = task.own(wide);
    for (Index i = 0; i < runs; ++i) {
      widen->run(static_cast<const std::byte*>(block.data) + i * pitch * widen->from_size(),
                 reinterpret_cast<std::byte*>(to + i * wide_pitch), run, false);
    }
    block.data = to;
    return block;
  }

  void prefetch(const gemm::Operand& block, PrefetchQueue& queue) const {
    const Index element = size_of(data.dtype());
    const auto [runs, run, pitch] = runs_of(block);
    queue.add_rows(static_cast<const std::byte*>(block.data), runs, pitch * element, run * element);
  }

  Buffer data;
  /// Takes the place of `data` once that is packed for a scaled kernel.
  gemm::ScaledPanels scaled;
  Index lines;
  Index depth;
  gemm::Form form;
  /// True if the driver can read the caller's memory.
  bool is_ready;
  /// True if it could, but for a 16-bit type.
  bool is_narrow;
  std::optional<TileCopy> widen;
  WorkerBuffer<float> wide;
  Index wide_pitch = 0;
  std::vector<Index> line_offsets;
  std::vector<Index> depth_offsets;
};

}  // namespace gradine::matrices
