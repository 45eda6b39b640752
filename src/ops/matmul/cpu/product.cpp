#include "ops/matmul/cpu/product.h"

#include "core/geometry.h"
#include "cpu/gemm/driver.h"
#include "gpu/engines/product.h"
#include "runtime/broadcast.h"

namespace gradine {
namespace {

/// A or Bᵀ as a stack of matrices, [batch..., lines, depth]. Lines are M or N, and depth is K.
struct Stack {
  Stack(Planner& plan, const gemm::Microkernel& kernel, const Buffer& given)
      : data(plan.unblocked(given)),
        lines(given.shape()[line_axis()]),
        depth(given.shape().back()) {
    const bool along_lines = lines > 1 && stride(line_axis()) == 1 && stride(depth_axis()) != 1;
    form.order = along_lines ? gemm::Form::Order::along_lines : gemm::Form::Order::along_depth;
    is_ready = data.dtype() == kernel.operands &&
               (along_lines || (stride(depth_axis()) == 1 && depth % kernel.kr == 0));
    if (along_lines) form.pitch = std::max<Index>(stride(depth_axis()), 0);
  }

  int line_axis() const { return data.rank() - 2; }
  int depth_axis() const { return data.rank() - 1; }
  Index stride(int axis) const { return data.strides()[axis]; }
  bool is_along_lines() const { return form.order == gemm::Form::Order::along_lines; }

  /// Makes it ready by a copy in the same order. Zeros fill the last step of a depth.
  void convert(Planner& plan, const gemm::Microkernel& kernel) {
    if (is_ready) return;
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
  void tabulate(Index most_lines, Index most_depth) {
    line_offsets = multiples(most_lines, stride(line_axis()));
    depth_offsets = multiples(most_depth, stride(depth_axis()));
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

  void prefetch(const gemm::Operand& block, PrefetchQueue& queue) const {
    const Index element = size_of(data.dtype());
    const auto [runs, run] = is_along_lines() ? std::pair(block.depth, block.lines)
                                              : std::pair(block.lines, block.depth);
    queue.add_rows(static_cast<const std::byte*>(block.data), std::ssize(runs),
                   stride(is_along_lines() ? depth_axis() : line_axis()) * element,
                   std::ssize(run) * element);
  }

  Buffer data;
  /// Takes the place of `data` once that is packed for a scaled kernel.
  gemm::ScaledPanels scaled;
  Index lines;
  Index depth;
  gemm::Form form;
  /// True if the driver can read the caller's memory.
  bool is_ready;
  std::vector<Index> line_offsets;
  std::vector<Index> depth_offsets;
};

/// Chooses the block sizes by how the operands lie, and adds the steps that convert or pack them.
gemm::Gemm arrange(Planner& plan, const gemm::Microkernel& kernel, Index batch, Stack& a,
                   Stack& b) {
  // The offsets of a block's depth are listed.
  constexpr Index kLongestDepth = 4096;
  const Index depth = a.depth;
  const auto cut = [&](Index rows, Index columns, Index steps) {
    return gemm::Gemm{.batch = batch,
                      .rows = {Blocks(a.lines, rows, gemm::kTileRows)},
                      .columns = {Blocks(b.lines, columns, kernel.nr)},
                      .depth = {Blocks(depth, steps, kernel.kr)}};
  };
  a.convert(plan, kernel);

  // A weight gradient, dyᵀ·x.
  if (a.is_along_lines() && b.is_along_lines()) {
    b.convert(plan, kernel);
    if (depth <= gemm::kDepthBlock * kernel.kr) {
      return cut(gemm::kGradientRows, gemm::kShallowGradientColumns, round_up(depth, kernel.kr));
    }
    const Index lines =
        std::min(a.lines, gemm::kGradientRows) + std::min(b.lines, gemm::kGradientColumns);
    return cut(gemm::kGradientRows, gemm::kGradientColumns,
               gemm::gradient_depth(kernel, plan.isa(), lines));
  }

  // Few rows by large weights.
  if (b.is_ready && !kernel.is_scaled() && !a.is_along_lines() && !b.is_along_lines() &&
      gemm::is_better_transposed(a.lines, b.lines, depth)) {
    gemm::Gemm product =
        cut(gemm::kBlockRows, gemm::kBlockColumns, gemm::kTransposedDepth * kernel.kr);
    product.transposed = true;
    return product;
  }

  // Rows by weights. Each matrix of a stack is small, or serves few blocks of rows.
  const Index row_blocks =
      ceil_div(a.lines, gemm::kBlockRows) * batch * b.lines * depth / b.data.count();
  // Scaling B takes too long to be done twice.
  if (b.is_ready && gemm::packs_by_task(row_blocks, b.data.count()) &&
      (row_blocks <= 1 || !kernel.is_scaled())) {
    return cut(gemm::kBlockRows, gemm::kBlockColumns, gemm::kDepthBlock * kernel.kr);
  }
  b.pack(plan, kernel);
  if (kernel.is_scaled()) {
    gemm::Gemm product = cut(gemm::kScaledBlockRows, gemm::kScaledBlockColumns, depth);
    // A tile prefetches from one range of addresses. Rows that are cut make a range each, which
    // takes as many panels as a tile has rows.
    const bool is_wide = b.lines >= gemm::kTileRows * kernel.nr;
    product.depth = {Blocks(depth,
                            is_wide || a.is_along_lines() ? gemm::kDepthBlock : kLongestDepth,
                            gemm::kDepthBlock)};
    return product;
  }
  return cut(gemm::kBlockRows, gemm::kBlockColumns,
             a.is_along_lines() ? gemm::kDepthBlock : kLongestDepth);
}

/// Writes a row-major [batch..., M, N].
class ProductStep : public gemm::Driver {
 public:
  /// `y` may accumulate and have any type and layout, but must then be copied from `product()`.
  ProductStep(Planner& plan, const gemm::Microkernel& kernel, Stack a, Stack b, const Buffer& bias,
              const Buffer& y, ProductEpilogue epilogue)
      : Driver(kernel),
        epilogue_(std::move(epilogue)),
        a_(std::move(a)),
        b_(std::move(b)),
        bias_(plan.converted(bias, kernel.sums)),
        batch_(part_of(y.shape(), 0, y.rank() - 2)) {
    gemm::Gemm product = arrange(plan, kernel, batch_.product(), a_, b_);
    const bool is_one_sum = product.depth.blocks.count() == 1 && !product.transposed;
    const bool is_dense = y == Spec(y.shape(), kernel.sums);
    product.accumulates = y.accumulates() && is_dense && !bias && !product.transposed;
    const bool rounds = is_one_sum && y.dtype() == kernel.operands && !y.accumulates();
    product_ = product.accumulates ? y : plan.staging_buffer(y, rounds ? y.dtype() : kernel.sums);

    const bool is_cold =
        a_.is_along_lines()
            ? y.size_bytes() >= gemm::kColdGradientBytes * batch_.product()
            : a_.depth <= gemm::kShallowDepth && outgrows_cache(y.size_bytes(), plan.threads());
    product.cold_pitch = is_cold && !epilogue_ ? b_.lines : 0;
    product.a = a_.form;
    product.b = b_.form;
    product.result = product_;
    if (!product.transposed && !epilogue_) product.sums_order = identity_order(y.rank());
    schedule(plan, product);
    a_.tabulate(gemm().rows.longest(), gemm().depth.longest());
    b_.tabulate(gemm().columns.longest(), gemm().depth.longest());
    c_rows_ = multiples(gemm().rows.longest(), b_.lines);
  }

  const Buffer& product() const { return product_; }

 private:
  gemm::Operand a(const gemm::Task& task) const override {
    return a_.block(task, batch_, task.rows);
  }
  gemm::Operand b(const gemm::Task& task) const override {
    return b_.block(task, batch_, task.columns);
  }
  gemm::Result c(const gemm::Task& task) const override {
    const Index row = task.matrix * a_.lines + task.rows.first;
    return {result_at(task, row * b_.lines + task.columns.first), c_rows_.data(),
            task.at(bias_, task.columns.first), product_.dtype() != kernel().sums};
  }

  void epilogue(const gemm::Task& task) const override {
    if (epilogue_) epilogue_(*task.run, task.rows, task.columns);
  }

  void prefetch_operands(const gemm::Task& next, PrefetchQueue& queue) const override {
    if (gemm().transposed) return;
    const bool a_is_cached = next.columns.first > 0 && gemm().depth.blocks.count() == 1;
    if (!a_is_cached || a_.is_along_lines()) a_.prefetch(a(next), queue);
    if (b_.form.order != gemm::Form::Order::packed) b_.prefetch(b(next), queue);
  }
  void prefetch_result(const gemm::Task& next, PrefetchQueue& queue) const override {
    const Index element = size_of(product_.dtype());
    queue.add_rows(static_cast<const std::byte*>(c(next).data), next.rows.count, b_.lines * element,
                   next.columns.count * element);
  }

  ProductEpilogue epilogue_;
  Stack a_;
  Stack b_;
  Buffer bias_;
  Buffer product_;
  Shape batch_;
  std::vector<Index> c_rows_;
};

}  // namespace

void add_product(Planner& plan, const gemm::Microkernel& kernel, const Buffer& a, const Buffer& b,
                 const Buffer& bias, const Buffer& y, const ProductEpilogue& epilogue) {
  if (y.count() == 0) return;
  if (a.count() == 0 || b.count() == 0) {
    bias ? plan.copy(broadcast(plan, bias, y.shape()), y) : plan.fill(0, y);
    return;
  }
  if (is_gpu(plan.device())) {
    const auto add = kernel.sums == DType::f64 ? gpu::add_product<double> : gpu::add_product<float>;
    return add(plan, a, b, bias, y);
  }
  const int batch_rank = y.rank() - 2;
  const Shape full =
      joined(*common_shape(part_of(a.shape(), 0, batch_rank), part_of(b.shape(), 0, batch_rank)),
             part_of(y.shape(), batch_rank));
  plan.with_own_scratch([&] {
    Stack left(plan, kernel, a);
    Stack right(plan, kernel, b.transposed());
    const ProductStep step(plan, kernel, std::move(left), std::move(right), bias,
                           full == y.shape() ? y : plan.temporary(Spec(full, kernel.sums)),
                           epilogue);
    gemm::Driver::add(plan, step);
    if (full == y.shape()) return plan.copy(step.product(), y);
    add_reduction(plan, kernel.sums, Reduction::sum, step.product(),
                  stretched_axes(y.shape(), full), y);
  });
}

}  // namespace gradine
