#include "cpu/gemm/scaled.h"

#include <atomic>

#include "core/geometry.h"

namespace gradine::gemm {
namespace {

/// Random weights are zero once in some ten million, and those that have been f16 ten times as
/// often.
constexpr Index kElementsAZero = 1 << 16;

bool is_masked(const Run& run, const Buffer& dense, CountZeros* count_zeros) {
  const Index most = dense.count() / kElementsAZero;
  std::atomic<Index> zeros = 0;
  parallel_ranges(run.context(), dense.count(), 1, [&](Index begin, Index end) {
    if (zeros <= most) zeros += count_zeros(run.data<float>(dense) + begin, end - begin);
  });
  return zeros > most;
}

/// `b` in f32 as [batch..., columns, depth], with one of the last two contiguous.
Buffer as_matrices(Planner& plan, const Buffer& b, int batch_rank) {
  const Shape shape =
      joined(part_of(b.shape(), 0, batch_rank + 1), {part_of(b.shape(), batch_rank + 1).product()});
  const auto merged = [&](const Buffer& from) -> std::optional<Buffer> {
    Index stride = 0;
    for (Index axis = b.rank() - 1, terms = 1; axis > batch_rank; terms *= b.shape()[axis--]) {
      if (b.shape()[axis] == 1) continue;
      if (terms == 1) stride = from.strides()[axis];
      if (from.strides()[axis] != terms * stride) return {};
    }
    const bool is_readable =
        stride == 1 || shape[batch_rank] == 1 || from.strides()[batch_rank] == 1;
    if (!is_readable || from.dtype() != DType::f32) return {};
    return from.view(shape, joined(part_of(from.strides(), 0, batch_rank + 1), {stride}));
  };
  if (const auto in_place = merged(b)) return *in_place;
  Dims order = identity_order(b.rank());
  if (memory_order(b).back() != b.rank() - 1) {
    std::rotate(order.begin() + batch_rank, order.begin() + batch_rank + 1, order.end());
  }
  const Buffer copy = plan.converted(b, DType::f32, Layout::ordered(order));
  const bool along_depth = order.back() != batch_rank;
  return copy.view(shape, joined(part_of(copy.strides(), 0, batch_rank),
                                 along_depth ? Dims{shape.back(), 1} : Dims{1, shape[batch_rank]}));
}

}  // namespace

Support supports_int16(const Signature& call) {
  if (call.compute_type() == DType::f64) return "it sums in f32";
  if (call.precision == Precision::fast) return kSupported;
  const bool stores_narrow = call.precision == Precision::f16 || call.precision == Precision::bf16;
  if (stores_narrow && size_of(call.inputs.front().dtype()) == 2) return kSupported;
  return "it needs the precision fast, or 16-bit data at a 16-bit precision";
}

bool gains_by_int16(Index rows, Index columns, Index depth) {
  // Converting an element of A or B, or scaling one of C, takes as long as some 17 f32 products.
  constexpr double kConversion = 17;
  if (!platform::cpu().fast_int16 || std::min({rows, columns, depth}) == 0) return false;
  const auto share = [](Index extent) { return kConversion / static_cast<double>(extent); };
  const double saved = has_vnni(usable_isas().front()) ? 0.5 : 0.25;
  return share(rows) + share(columns) + share(std::min(depth, kDepthBlock)) < saved;
}

void unless_masked(Planner& plan, const Microkernel& kernel, const std::vector<Buffer>& maskable,
                   const std::function<void(const Microkernel&)>& add_steps) {
  if (!kernel.is_scaled() || maskable.empty()) return add_steps(kernel);
  std::vector<Buffer> dense;
  dense.reserve(maskable.size());
  for (const Buffer& each : maskable) {
    dense.push_back(plan.converted(each, DType::f32, Layout::ordered(memory_order(each))));
  }
  const auto steps_of = [&](const Microkernel& chosen) {
    return plan.set_aside([&] { plan.with_own_scratch([&] { add_steps(chosen); }); });
  };
  const Step scaled = steps_of(kernel);
  const Step exact = steps_of(float_microkernel<float>(plan.isa()));
  plan.step([=, count_zeros = zero_counter(plan.isa())](const Run& run) {
    const auto has_mask = [&](const Buffer& each) { return is_masked(run, each, count_zeros); };
    (std::ranges::any_of(dense, has_mask) ? exact : scaled)(run);
  });
}

ScaledPanels::ScaledPanels(Planner& plan, const Microkernel& kernel, const Buffer& b,
                           int batch_rank) {
  const Shape batch = part_of(b.shape(), 0, batch_rank);
  const Index columns = b.shape()[batch_rank];
  const Index depth = part_of(b.shape(), batch_rank + 1).product();
  panels_ = plan.temporary(
      Spec(joined(batch, {ceil_div(columns, kernel.nr), scaled_steps(depth), kernel.nr})));
  plan.with_own_scratch([&] {
    const Buffer matrices = as_matrices(plan, b, batch_rank);
    const Index column_stride = matrices.strides()[batch_rank];
    const bool along_lines = columns == 1 || column_stride == 1;
    // A task reads rows of 1 KB in either case.
    const Blocks column_blocks(columns, along_lines ? kDepthBlock : kernel.nr, kernel.nr);
    const Blocks depth_blocks(depth, kDepthBlock, kDepthBlock);
    const std::vector<Index> lines = multiples(column_blocks.longest(), column_stride);
    const std::vector<Index> terms = multiples(kDepthBlock, matrices.strides().back());
    const Shape tasks{batch.product(), column_blocks.count(), depth_blocks.count()};
    const Index cost = column_blocks.longest() * std::min(depth, kDepthBlock);
    plan.step([=, self = *this, kernel = &kernel](const Run& run) {
      parallel_ranges(run.context(), tasks.product(), cost, [&](Index begin, Index end) {
        for (Index index = begin; index < end; ++index) {
          const Dims task = unravel(index, tasks);
          const Dims matrix = unravel(task[0], batch);
          const Block own = column_blocks[task[1]];
          const Block block = depth_blocks[task[2]];
          const float* const from =
              run.data<float>(matrices) + matrices.offset(joined(matrix, {own.first, block.first}));
          const Operand place = self.from(run, matrix, own.first, block.first);
          const Panels to{const_cast<void*>(place.data), kernel->nr, place.panel_stride};
          const Offsets own_terms = Offsets(terms).first(block.count);
          along_lines
              ? kernel->pack(from, own_terms, own.count, to)
              : kernel->pack_transposed(from, Offsets(lines).first(own.count), own_terms, to);
        }
      });
    });
  });
}

}  // namespace gradine::gemm
