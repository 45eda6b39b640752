#include "ops/matmul/cpu/product.h"

#include "core/geometry.h"
#include "gpu/engines/product.h"
#include "ops/matmul/cpu/stack.h"
#include "runtime/broadcast.h"

namespace gradine {
namespace {

using matrices::Stack;

/// Chooses the block sizes by how the operands lie, and adds the steps that convert or pack them.
gemm::Gemm arrange(Planner& plan, const gemm::Microkernel& kernel, Index batch, Stack& a,
                   Stack& b) {
  // The offsets of a block's depth are listed.
  constexpr Index kLongestDepth = 4096;
  // A block that is widened must stay in L2.
  const Index longest = a.is_narrow ? 2 * gemm::kDepthBlock : kLongestDepth;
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
    product.depth = {Blocks(depth, is_wide || a.is_along_lines() ? gemm::kDepthBlock : longest,
                            gemm::kDepthBlock)};
    return product;
  }
  return cut(gemm::kBlockRows, gemm::kBlockColumns,
             a.is_along_lines() ? gemm::kDepthBlock : longest);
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
    const bool narrows = size_of(y.dtype()) == 2 && kernel.operands == DType::f32 &&
                         !y.accumulates() && !product.transposed && a_.depth <= kLongestNarrowedSum;
    product_ = product.accumulates
                   ? y
                   : plan.staging_buffer(y, rounds || narrows ? y.dtype() : kernel.sums);
    if (narrows) narrow_.emplace(kernel.sums, y.dtype(), false, plan.isa());

    const bool is_cold =
        a_.is_along_lines()
            ? y.size_bytes() >= gemm::kColdGradientBytes * batch_.product()
            : a_.depth <= gemm::kShallowDepth && outgrows_cache(y.size_bytes(), plan.threads());
    product.cold_pitch = is_cold && !epilogue_ && !narrows ? b_.lines : 0;
    product.a = a_.form;
    product.b = b_.form;
    product.result = product_;
    if (!product.transposed && !epilogue_ && !narrows)
      product.sums_order = identity_order(y.rank());
    schedule(plan, product);
    a_.tabulate(plan, gemm().rows.longest(), gemm().depth.longest());
    b_.tabulate(plan, gemm().columns.longest(), gemm().depth.longest());
    const Index pitch = narrows ? odd_lines<float>(gemm().columns.longest()) : b_.lines;
    c_rows_ = multiples(gemm().rows.longest(), pitch);
    sums_ = worker_scratch<float>(plan, narrows ? gemm().rows.longest() * pitch : 0);
  }

  const Buffer& product() const { return product_; }

 private:
  /// A 16-bit result is summed in a worker's scratch, and so cannot have split-K.
  static constexpr Index kLongestNarrowedSum = 1 << 14;

  gemm::Operand a(const gemm::Task& task) const override {
    return a_.widened(task, a_.block(task, batch_, task.rows));
  }
  gemm::Operand b(const gemm::Task& task) const override {
    return b_.widened(task, b_.block(task, batch_, task.columns));
  }
  std::byte* corner_of(const gemm::Task& task) const {
    const Index row = task.matrix * a_.lines + task.rows.first;
    return result_at(task, row * b_.lines + task.columns.first);
  }
  gemm::Result c(const gemm::Task& task) const override {
    const std::byte* const bias = task.at(bias_, task.columns.first);
    if (narrow_) return {task.own(sums_), c_rows_.data(), bias};
    return {corner_of(task), c_rows_.data(), bias, product_.dtype() != kernel().sums};
  }

  void epilogue(const gemm::Task& task) const override {
    if (epilogue_) epilogue_(*task.run, task.rows, task.columns);
    if (!narrow_) return;
    for (Index i = 0; i < task.rows.count; ++i) {
      narrow_->run(reinterpret_cast<const std::byte*>(task.own(sums_) + c_rows_[i]),
                   corner_of(task) + i * b_.lines * narrow_->to_size(), task.columns.count, false);
    }
  }

  void prefetch_operands(const gemm::Task& next, PrefetchQueue& queue) const override {
    if (gemm().transposed) return;
    const bool a_is_cached = next.columns.first > 0 && gemm().depth.blocks.count() == 1;
    if (!a_is_cached || a_.is_along_lines()) a_.prefetch(a_.block(next, batch_, next.rows), queue);
    if (b_.form.order != gemm::Form::Order::packed)
      b_.prefetch(b_.block(next, batch_, next.columns), queue);
  }
  void prefetch_result(const gemm::Task& next, PrefetchQueue& queue) const override {
    const Index element = size_of(product_.dtype());
    queue.add_rows(corner_of(next), next.rows.count, b_.lines * element,
                   next.columns.count * element);
  }

  ProductEpilogue epilogue_;
  Stack a_;
  Stack b_;
  Buffer bias_;
  Buffer product_;
  Shape batch_;
  std::vector<Index> c_rows_;
  std::optional<TileCopy> narrow_;
  WorkerBuffer<float> sums_;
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
