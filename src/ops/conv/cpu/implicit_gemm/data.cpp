// The forward pass and the data gradient. Both are correlations: rows of the GEMM are output
// pixels, its columns are output channels, and its depth is input channels by taps.
#include "cpu/gemm/driver.h"
#include "cpu/gemm/scaled.h"
#include "ops/conv/cpu/implicit_gemm/implicit_gemm.h"
#include "ops/conv/cpu/patches.h"
#include "ops/conv/cpu/weight_blocks.h"

namespace gradine {
namespace {

/// With few channels, what a task costs to set up would show. So a box grows while its inputs and
/// outputs stay in L2, and enough boxes are left.
Index box_pixels(const Shape& x, const Shape& y) {
  constexpr Index kThin = 128;
  constexpr Index kElements = 80 << 10;
  if (x[1] + y[1] > kThin || y.product() == 0) return gemm::kBlockRows;
  const Index pixels = std::min(kElements / (x[1] + y[1]), y.product() / y[1] / kEnoughTasks);
  return std::clamp(pixels, gemm::kBlockRows, 8 * gemm::kBlockRows);
}

class CorrelationStep : public gemm::Driver {
 public:
  CorrelationStep(Planner& plan, const gemm::Microkernel& microkernel, const Correlation& problem,
                  bool transposed, const Buffer& marks = {})
      : Driver(microkernel),
        problem_(problem),
        marks_(marks),
        ins_(round_up(problem.in_channels(), kernel().kr)),
        groups_(gemm::blocks_of_groups(problem.groups(), ins_)),
        patches_(problem.window, problem.x, groups_.longest() * ins_,
                 box_pixels(problem.x.shape(), problem.y.shape()), plan.isa()),
        y_pixels_(patches_, pixel_strides(problem.y)) {
    const Shape& w = problem.w.shape();
    std::vector<Index> taps = patches_.tap_offsets();
    if (problem.flipped) std::ranges::reverse(taps);
    const bool is_cold = !problem.epilogue && w[0] == 1 &&
                         ins_ * std::ssize(taps) <= gemm::kShallowDepth &&
                         outgrows_cache(problem.y.size_bytes(), plan.threads());
    gemm::Gemm product{
        .groups = groups_,
        .rows = {Blocks(patches_.count(), 1), patches_.largest().pixels()},
        .columns = {Blocks(w[1], gemm::kBlockColumns, transposed ? 1 : kernel().nr)},
        .depth = {Blocks(ins_), std::ssize(taps)},
        .b = {transposed ? gemm::Form::Order::along_depth : gemm::Form::Order::packed},
        .result = problem.y,
        .cold_pitch = is_cold ? problem.y.strides()[4] : 0,
        .transposed = transposed,
        .has_whole_rows = true};
    // The terms of a step are neighbouring channels.
    x_depth_ =
        nested(nested(multiples(ins_ / kernel().kr, kernel().kr), taps), multiples(kernel().kr, 1));

    // In a partial correlation, no task may need the weights at all.
    const bool packs_by_task =
        kernel().kr == 1 && !kernel().is_scaled() && !transposed &&
        (marks || gemm::packs_by_task(patches_.count(), part_of(w, 1).product()));
    // Where output channels lie side by side, the driver packs a block or reads it in place.
    const bool packs_rows =
        packs_by_task && problem.w.strides()[1] == 1 && problem.w.dtype() == kernel().operands;
    if (packs_rows) {
      // Rows a multiple of 4 KB apart would push each other out of the cache, so those are packed.
      constexpr Index kPage = 4096;
      const Index pitch = problem.w.strides()[2];
      const bool may_stay = taps.size() == 1 && pitch * size_of(problem.w.dtype()) % kPage != 0;
      product.b = {gemm::Form::Order::along_lines, may_stay ? pitch : 0};
      w_depth_ = nested(multiples(ins_, problem.w.strides()[2]), tap_offsets(problem.w));
    }
    if (transposed) {
      follow_weights(taps, product.depth);
    } else if (kernel().is_scaled()) {
      // Its terms must lie in long runs, so channels come innermost.
      x_depth_ = nested(taps, multiples(ins_, 1));
      product.depth = {Blocks(std::ssize(x_depth_))};
      scaled_ = {plan, kernel(), problem.w.permuted({0, 1, 3, 4, 5, 2}), 1};
    } else if (packs_by_task) {
      product.depth.blocks = Blocks(ins_, gemm::kDepthBlock / std::ssize(taps));
    } else {
      packed_ = plan.converted(problem.w, kernel().operands, packed_weights(kernel()));
    }
    schedule(plan, product);
    patch_ = worker_scratch<std::byte>(plan, patches_.size_bytes());
    if (marks) marked_ = worker_scratch<Index>(plan, 1 + 2 * patches_.largest().pixels());
    if (!packs_by_task || packs_rows) return;
    blocks_ = WeightBlocks(
        problem.w, {Blocks(w[0], 1), gemm().columns.blocks, product.depth.blocks, Blocks(w[3])},
        WeightBlocks::Direction::read, kernel().operands, plan.isa(), packed_weights(kernel()));
    panels_ = worker_scratch<std::byte>(plan, blocks_.scratch().size_bytes());
  }

 private:
  /// Makes the depth walk the weights in the order of memory.
  void follow_weights(Offsets patch_taps, gemm::Dimension& depth) {
    const Buffer& w = problem_.w;
    const std::vector<Index> w_channels = multiples(ins_, w.strides()[2]);
    w_rows_ = multiples(gemm::kBlockColumns, w.strides()[1]);
    if (has_taps_innermost(w)) {
      w_depth_ = nested(w_channels, tap_offsets(w));
      depth.blocks = Blocks(ins_, gemm::kTransposedDepth / depth.each, kernel().lanes);
    } else {
      w_depth_ = nested(tap_offsets(w), w_channels);
      x_depth_ = nested(patch_taps, multiples(ins_, 1));
      depth = {Blocks(std::ssize(x_depth_), gemm::kTransposedDepth, kernel().lanes)};
    }
  }

  Offsets depth_of(Offsets table, const gemm::Task& task) const {
    const Index each = gemm().depth.each;
    return table.subspan(task.depth.first * each, task.depth.count * each);
  }
  SpatialTile box_of(const gemm::Task& task) const { return patches_.box(task.rows.first); }
  Index origin_of(const SpatialTile& box) const {
    return offset_of(box.first, pixel_strides(problem_.y));
  }
  Index channel_of(const gemm::Task& task, Index group) const {
    return (task.groups.first + group) * problem_.out_channels() + task.columns.first;
  }

  /// Where the pixels that a task computes lie in its patch, and in y.
  struct Rows {
    Offsets patch;
    Offsets y;
  };
  Rows rows_of(const gemm::Task& task, const SpatialTile& box) const {
    if (!marks_) return {patches_.positions(box), y_pixels_[box]};
    const Index* const list = task.own(marked_);
    return {Offsets(list + 1, list[0]), Offsets(list + 1 + box.pixels(), list[0])};
  }

  gemm::Operand a(const gemm::Task& task) const override {
    const SpatialTile box = box_of(task);
    const std::byte* const x = task.at(problem_.x, task.groups.first * ins_);
    if (task.begins && task.group == 0) {
      patches_.gather(x, box, task.groups.count * ins_, task.own(patch_));
    }
    return {patches_.find(x, box, task.group * ins_, task.own(patch_)), rows_of(task, box).patch,
            depth_of(x_depth_, task)};
  }

  gemm::Operand b(const gemm::Task& task) const override {
    const Index group = task.groups.first + task.group;
    const Dims first{group, task.columns.first, 0, 0, 0, 0};
    if (gemm().transposed) {
      return {task.at(problem_.w, problem_.w.offset(first)),
              Offsets(w_rows_).first(task.columns.count), depth_of(w_depth_, task)};
    }
    if (gemm().b.order == gemm::Form::Order::along_lines) {
      const Offsets depth = Offsets(w_depth_).first(task.depth.count * gemm().depth.each);
      const Index corner = problem_.w.offset(first) + task.depth.first * problem_.w.strides()[2];
      return {.data = task.at(problem_.w, corner), .depth = depth};
    }
    if (scaled_) return scaled_.from(*task.run, {group}, task.columns.first);
    const Index panel_stride = task.depth.count * gemm().depth.each * kernel().nr;
    if (packed_)
      return {.data = task.at(packed_, packed_.offset(first)), .panel_stride = panel_stride};
    blocks_.copy(*task.run, {Block{group, 1}, task.columns, task.depth, {0, problem_.w.shape()[3]}},
                 task.own(panels_));
    return {.data = task.own(panels_), .panel_stride = panel_stride};
  }

  gemm::Result c(const gemm::Task& task) const override {
    const SpatialTile box = box_of(task);
    const Index channel = channel_of(task, task.group);
    return {task.at(problem_.y, origin_of(box) + channel), rows_of(task, box).y.data(),
            task.at(problem_.bias, channel), problem_.y.dtype() != kernel().sums};
  }

  void epilogue(const gemm::Task& task) const override {
    if (!problem_.epilogue) return;
    const SpatialTile box = box_of(task);
    for (Index group = 0; group < task.groups.count; ++group) {
      const Block channels{channel_of(task, group), task.columns.count};
      problem_.epilogue(*task.run,
                        {task.rows.first, rows_of(task, box).y, channels, origin_of(box)});
    }
  }

  void prefetch_operands(const gemm::Task& next, PrefetchQueue& queue) const override {
    if (!next.begins || next.columns.first > 0) return;
    patches_.queue_prefetch(next.at(problem_.x, next.groups.first * ins_), box_of(next),
                            next.groups.count * ins_, queue);
  }

  void prefetch_result(const gemm::Task& next, PrefetchQueue& queue) const override {
    queue_prefetch(*next.run, problem_.y, box_of(next),
                   {channel_of(next, 0), next.groups.count * next.columns.count}, queue);
  }

  /// Also lists the marked pixels.
  bool skips(const gemm::Task& task) const override {
    if (!marks_) return false;
    const SpatialTile box = box_of(task);
    const auto* const marks = task.run->data<std::uint8_t>(marks_) + task.groups.first;
    const Index origin = origin_of(box);
    const Offsets patch = patches_.positions(box);
    const Offsets y = y_pixels_[box];
    Index* const list = task.own(marked_);
    list[0] = 0;
    for (Index i = 0; i < box.pixels(); ++i) {
      const std::span own(marks + (origin + y[i]) / problem_.out_channels(), task.groups.count);
      if (std::ranges::none_of(own, std::identity())) continue;
      const Index row = ++list[0];
      list[row] = patch[i];
      list[row + box.pixels()] = y[i];
    }
    return list[0] == 0;
  }

  Correlation problem_;
  Buffer marks_;
  /// The channels of x in each group.
  Index ins_;
  Blocks groups_;
  Patches patches_;
  PixelOffsets y_pixels_;
  std::vector<Index> x_depth_;
  WorkerBuffer<std::byte> patch_;
  /// The number of a box's marked pixels, and then both lists of `Rows`.
  WorkerBuffer<Index> marked_;
  /// The weights are packed whole, or by each task, or else read through tables.
  Buffer packed_;
  gemm::ScaledPanels scaled_;
  WeightBlocks blocks_;
  WorkerBuffer<std::byte> panels_;
  std::vector<Index> w_rows_;
  std::vector<Index> w_depth_;
};

/// Gives x channels of zeros after those of each group, if these do not make whole steps.
Correlation in_whole_steps(Planner& plan, Correlation problem) {
  const Index channels = problem.in_channels();
  const Index whole = round_up(channels, gemm::microkernel(problem.x.dtype(), plan.isa()).kr);
  if (whole == channels) return problem;
  const Buffer x = problem.x;
  Shape shape = x.shape();
  shape[1] = problem.groups() * whole;
  problem.x = plan.temporary(Spec(shape, x.dtype(), Layout::channels_last(x.rank())));
  const Shape rows{x.count() / channels, channels};
  plan.fill(0, problem.x);
  plan.copy(x.view(rows, {channels, 1}), problem.x.view(rows, {whole, 1}));
  return problem;
}

const gemm::Microkernel& kernel_for(const Planner& plan, const Correlation& problem) {
  return gemm::microkernel(problem.x.dtype(), plan.isa());
}

void add_correlation(Planner& plan, const gemm::Microkernel& kernel, const Correlation& problem,
                     bool transposed = false) {
  plan.with_own_scratch([&] { plan.step(CorrelationStep(plan, kernel, problem, transposed)); });
}

/// A result without terms, such as a phase that no tap reaches, is left to f32.
void add_in_int16(Planner& plan, const Buffer& w, const std::vector<Correlation>& parts) {
  gemm::unless_masked(
      plan, gemm::int16_microkernel(plan.isa()), {w}, [&](const gemm::Microkernel& kernel) {
        for (const Correlation& part : parts) {
          add_correlation(plan, part.w.count() > 0 ? kernel : kernel_for(plan, part), part);
        }
      });
}

}  // namespace

Index count_boxes(const ConvShape& shape) {
  return SpatialTiles(shape.x_shape(), shape.window, box_pixels(shape.x_shape(), shape.y_shape()))
      .count();
}

void add_transposed_correlation(Planner& plan, const Correlation& problem) {
  add_correlation(plan, kernel_for(plan, problem), problem, true);
}

Step partial_correlation(Planner& plan, const Correlation& problem, const Buffer& marks) {
  return CorrelationStep(plan, kernel_for(plan, problem), problem, false, marks);
}

void ImplicitGemm::forward(Planner& plan, const Correlation& problem) {
  add_correlation(plan, kernel_for(plan, problem), in_whole_steps(plan, problem));
}

void ImplicitGemm::backward_data(Planner& plan, const Correlation& problem) {
  Correlation whole = in_whole_steps(plan, problem);
  const gemm::Microkernel& kernel = kernel_for(plan, problem);
  if (kernel.kr > 1 && extents(problem.window, &WindowAxis::stride).product() > 1) {
    // A phase takes some of the taps, which are interleaved quickly only if each lies in one piece.
    whole.w = plan.converted(problem.w, kernel.operands, Layout::ordered({0, 3, 4, 5, 1, 2}));
  }
  for (const Correlation& phase : phases_of(whole)) add_correlation(plan, kernel, phase);
}

void Int16Gemm::forward(Planner& plan, const Correlation& problem) {
  add_in_int16(plan, problem.w, {problem});
}

void Int16Gemm::backward_data(Planner& plan, const Correlation& problem) {
  add_in_int16(plan, problem.w, phases_of(problem));
}

}  // namespace gradine
