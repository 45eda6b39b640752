#include "cpu/gemm/driver.h"

#include <utility>

namespace gradine::gemm {

Index gradient_depth(const Microkernel& kernel, Isa isa, Index lines) {
  if (kernel.is_scaled()) return kDepthBlock;
  // A block of A and of B shares L2 with the next. Most cores with AVX-512 have 1 MB of it, and the
  // others half that.
  const Index elements = (isa == Isa::avx512 ? 72 : 36) << 10;
  // A tile's sums are read and written once for each block. With few lines, what a block costs to
  // set up would show in short ones.
  constexpr Index kFewestSteps = 128;
  constexpr Index kMostSteps = 1024;
  return kernel.kr * std::clamp(elements / lines, kFewestSteps, kMostSteps);
}

void Driver::schedule(Planner& plan, const Gemm& gemm) {
  gemm_ = gemm;
  copy_ = &CopyKernels::get(plan.isa());
  if (gemm.has_whole_rows && kernel_ == &float_microkernel<float>(plan.isa()))
    column_ = &ColumnKernels::get(plan.isa());
  split_depth(plan);

  Dimension& rows = gemm_.rows;
  Dimension& columns = gemm_.columns;
  const Index products = gemm.batch * gemm.groups.length();
  // Storing a sum takes as long as this many multiply-adds.
  constexpr Index kStoreTerms = 32;
  const double work = static_cast<double>(products * rows.total() * columns.total()) *
                      static_cast<double>(gemm.depth.total() + kStoreTerms);
  // The groups of a block may share an A that is gathered in one piece.
  const bool cuts_rows = gemm.groups.longest() == 1 || gemm.a.order != Form::Order::along_lines;
  const Index others = split_.shares() * gemm.batch * gemm.groups.count();
  if (cuts_rows) {
    balance(plan, {&rows.blocks, &columns.blocks}, others, work);
  } else {
    balance(plan, {&columns.blocks}, others * rows.blocks.count(), work);
  }
  tasks_ = {split_.shares(), gemm.result.count() > 0 ? gemm.batch : 0, rows.blocks.count(),
            gemm.groups.count(), columns.blocks.count()};
  const Index tasks = tasks_.product();
  work_ = static_cast<Index>(std::min(work / static_cast<double>(tasks + 1), 0x1p60));

  Packer::Side a{gemm.a, rows};
  Packer::Side b{gemm.b, columns};
  if (gemm.transposed) {
    std::swap(a, b);
    const Index width = round_up(rows.longest(), kernel_->lanes);
    const Index bytes = width * size_of(kernel_->sums);
    transposed_ = plan.worker_scratch<std::byte>(columns.longest() * bytes, tasks);
    transposed_rows_ = multiples(columns.longest(), width);
    transposed_bytes_ = multiples(columns.longest(), bytes);
    result_bytes_ = plan.worker_scratch<Index>(rows.longest(), tasks);
  }
  packer_ = Packer(plan, *kernel_, a, b, gemm.depth, tasks);
  choose_stores();
}

void Driver::split_depth(Planner& plan) {
  // Storing and adding up a share takes as long as some 50 steps.
  constexpr Index kFewestStepsAShare = 2048;
  if (!gemm_.sums_order) return;
  const Dimension& depth = gemm_.depth;
  const Index products = gemm_.batch * gemm_.groups.length();
  const Index blocks =
      gemm_.batch * gemm_.groups.count() * gemm_.rows.blocks.count() * gemm_.columns.blocks.count();
  const Index sums = depth.blocks.count() * ceil_div(depth.longest(), kDepthBlock * kernel_->kr);
  split_ =
      SplitK(plan, gemm_.result, kernel_->sums, *gemm_.sums_order,
             {.fewest = ceil_div(sums, kLongestSum / kDepthBlock),
              .wanted = std::min({depth.total() / kernel_->kr / kFewestStepsAShare,
                                  ceil_div(kEnoughTasks, blocks), depth.blocks.count() * 2 / 3}),
              .operands = products * depth.total() *
                          (gemm_.rows.blocks.length() + gemm_.columns.blocks.length())});
  gemm_.result = split_.first();
  gemm_.accumulates = gemm_.accumulates && split_.shares() == 1;
}

void Driver::choose_stores() {
  if (gemm_.transposed) return;
  const Index element = size_of(kernel_->sums);
  non_temporal_ = gemm_.cold_pitch > 0 && !platform::cpu().few_line_buffers &&
                  kernel_->operands == kernel_->sums && !kernel_->is_scaled() &&
                  gemm_.depth.blocks.count() == 1 && !gemm_.accumulates &&
                  gemm_.columns.total() * element % kCacheLine == 0 &&
                  streams_across(gemm_.cold_pitch * element);
  prefetches_result_ = !non_temporal_ && gemm_.depth.total() <= kShallowDepth * kernel_->kr;
}

Task Driver::task_at(const Run& run, int worker, Index index) const {
  const Dims place = unravel(index, tasks_);
  const Index first = share_of(gemm_.depth.blocks.count(), place[0], tasks_[0]).first;
  return {.run = &run,
          .worker = worker,
          .share = place[0],
          .matrix = place[1],
          .groups = gemm_.groups[place[3]],
          .rows = gemm_.rows.blocks[place[2]],
          .columns = gemm_.columns.blocks[place[4]],
          .depth = gemm_.depth.blocks[first]};
}

void Driver::operator()(const Run& run) const {
  const Index tasks = tasks_.product();
  parallel_products(run.context(), tasks, work_, [&](Index begin, Index end, int worker) {
    Task task = task_at(run, worker, begin);
    for (Index index = begin + 1; index <= end; ++index) {
      // Beyond this range too, a worker's next task is nearly always the one that follows.
      const Task next = index < tasks ? task_at(run, worker, index) : task;
      if (!skips(task)) compute(task, index < tasks ? &next : nullptr);
      task = next;
    }
  });
}

void Driver::compute(Task task, const Task* next) const {
  const auto [first, end] = share_of(gemm_.depth.blocks.count(), task.share, tasks_[0]);
  Index rows = 0;
  for (Index k = first; k < end; ++k) {
    PrefetchQueue queue;
    Task later = task;
    if (k + 1 < end) {
      later.depth = gemm_.depth.blocks[k + 1];
      later.begins = false;
      prefetch_operands(later, queue);
    } else if (next != nullptr) {
      prefetch_operands(*next, queue);
      if (prefetches_result_) prefetch_result(*next, queue);
    }
    for (; task.group < task.groups.count; ++task.group) rows = multiply(task, queue);
    task = later;
  }
  if (gemm_.transposed) store_transposed(task, rows);
  epilogue(task);
}

/// The last rows of a transposed product's block that had better not take a vector of their own.
Index Driver::rows_by_dots(const Operand& a, const Operand& b) const {
  const Index rest = std::ssize(a.lines) % kernel_->lanes;
  const Index depth = std::ssize(b.depth);
  // Such a row takes as long as a few lanes do.
  constexpr Index kLanesARow = 8;
  if (column_ == nullptr || rest == std::ssize(a.lines) || rest * kLanesARow > kernel_->lanes ||
      depth > ColumnKernels::kMostDepth)
    return 0;
  Index runs = 0;
  for_each_run(b.depth, 1, [&](Index, Index) { ++runs; });
  return runs * ColumnKernels::kShortestRun <= depth ? rest : 0;
}

/// Returns the rows of the block.
Index Driver::multiply(const Task& task, PrefetchQueue& queue) const {
  Operand left = a(task);
  Operand right = b(task);
  const Index rows = std::ssize(left.lines);
  const Result result =
      gemm_.transposed ? Result{task.own(transposed_), transposed_rows_.data()} : c(task);
  Product product{.rows = rows,
                  .columns = task.columns.count * gemm_.columns.each,
                  .depth = std::ssize(left.depth),
                  .c = result.data,
                  .c_rows = result.rows,
                  .rounds = result.rounds,
                  .accumulate = !task.begins || gemm_.accumulates,
                  .bias = task.begins && task.share == 0 ? result.bias : nullptr,
                  .non_temporal = non_temporal_ && past_line(result.data) == 0,
                  .lanewise = gemm_.lanewise,
                  .prefetches = &queue};
  const Index in_lanes = rows - (gemm_.transposed ? rows_by_dots(left, right) : 0);
  const Offsets by_dots = left.lines.subspan(in_lanes);
  if (gemm_.transposed) {
    left.lines = left.lines.first(in_lanes);
    std::swap(left, right);
    product.rows = std::exchange(product.columns, round_up(in_lanes, kernel_->lanes));
  }
  packer_.set_a(*task.run, task.worker, left, product);
  packer_.set_b(*task.run, task.worker, right, product);
  kernel_->multiply(product);
  for (Index i = 0; i < std::ssize(by_dots); ++i) {
    column_->multiply(product, in_lanes + i, static_cast<const float*>(right.data) + by_dots[i],
                      right.depth.data());
  }
  return rows;
}

void Driver::store_transposed(const Task& task, Index rows) const {
  const Result result = c(task);
  const Index element = size_of(kernel_->sums);
  auto* const data = static_cast<std::byte*>(result.data);
  const std::span starts(task.own(result_bytes_), rows);
  for (Index i = 0; i < rows; ++i) starts[i] = result.rows[i] * element;
  copy_->transpose({task.own(transposed_), transposed_bytes_.data()}, {data, starts.data()}, rows,
                   task.columns.count, element);
  if (result.bias == nullptr) return;
  const auto add = kernel_->sums == DType::f64 ? copy_->add_f64 : copy_->add_f32;
  for (const Index start : starts) add(result.bias, data + start, task.columns.count);
}

}  // namespace gradine::gemm
