// The forward pass and the data gradient. Both are correlations: rows of the GEMM are output
// pixels, its columns are output channels, and its depth is input channels by taps.
#include "core/cache.h"
#include "core/geometry.h"
#include "cpu/gemm/bf16_gemm.h"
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
  if (x[1] + y[1] > kThin || y.product() == 0) return kBoxPixels;
  const Index pixels = std::min(kElements / (x[1] + y[1]), y.product() / y[1] / kConvTasks);
  return std::clamp(pixels, kBoxPixels, 8 * kBoxPixels);
}

template <class T>
class CorrelationStep {
 public:
  CorrelationStep(Planner& plan, const Correlation& problem, bool is_partial = false)
      : problem_(problem),
        gemm_(&GemmKernels<T>::get(plan.isa())),
        groups_(problem.groups(), groups_a_task(problem.groups(), problem.in_channels())),
        columns_(problem.out_channels(), kBlockChannels, gemm_->panel),
        patches_(problem.window, problem.x, groups_.longest() * problem.in_channels(),
                 box_pixels(problem.x.shape(), problem.y.shape()), Patches::Reads::along_channels,
                 plan.isa()),
        y_pixels_(patches_, pixel_strides(problem.y)),
        ins_(problem.in_channels()) {
    std::vector<Index> taps = patches_.tap_offsets();
    if (problem.flipped) std::ranges::reverse(taps);
    depth_offsets_ = channels_by_taps(problem.in_channels(), 1, taps);
    balance(plan, {&columns_}, patches_.count() * groups_.count(),
            static_cast<double>(problem.y.count()) * static_cast<double>(depth_offsets_.size()));
    tasks_ = {patches_.count(), groups_.count(), columns_.count()};
    pack_weights(plan, is_partial);
    non_temporal_ = !kIsPair<T> && !platform::cpu().few_line_buffers && !problem.epilogue &&
                    is_shallow() && problem.groups() == 1 &&
                    streams_across(problem.y.strides()[4] * sizeof(T)) &&
                    problem.out_channels() * sizeof(T) % kCacheLine == 0 &&
                    outgrows_cache(problem.y.size_bytes(), plan.threads());
  }

  static void add_all(Planner& plan, const std::vector<Correlation>& problems) {
    std::vector<CorrelationStep> steps;
    Index patch = 0;
    Index scratch = 0;
    Index tasks = 0;
    for (const Correlation& problem : problems) {
      const CorrelationStep& step = steps.emplace_back(plan, problem);
      patch = std::max(patch, step.patches_.size());
      scratch = std::max(scratch, step.scratch_size());
      tasks = std::max(tasks, step.tasks_.product());
    }
    const auto patches = plan.worker_scratch<T>(patch, tasks);
    const auto scratches = plan.worker_scratch<T>(scratch, tasks);
    for (CorrelationStep& step : steps) {
      step.patch_ = patches;
      step.scratch_ = scratches;
      plan.step(std::move(step));
    }
  }

  static CorrelationStep partial(Planner& plan, const Correlation& problem) {
    CorrelationStep step(plan, problem, true);
    step.patch_ = plan.worker_scratch<T>(step.patches_.size(), step.tasks_.product());
    step.scratch_ = plan.worker_scratch<T>(step.scratch_size(), step.tasks_.product());
    return step;
  }

  void operator()(const Run& run, const std::uint8_t* marks = nullptr) const {
    parallel_for(run.context(), tasks_.product(), [&](Index index, int worker) {
      const Dims task = unravel(index, tasks_);
      if (marks == nullptr || is_marked(task, marks)) compute(run, task, worker);
    });
  }

 private:
  /// Weights are packed beforehand, unless they are large and so few boxes use them that each task
  /// had better pack its own, a depth block at a time. In a partial correlation, none may use them.
  void pack_weights(Planner& plan, bool is_partial) {
    constexpr Index kFewBoxes = 2;
    const Shape& w = problem_.w.shape();
    const bool is_small = part_of(w, 1).product() < kBlockChannels * kBlockChannels;
    if (is_blocked(problem_.w) || (!is_partial && (patches_.count() > kFewBoxes || is_small))) {
      packed_ = plan.converted(problem_.w, problem_.x.dtype(), in_panels(gemm_->panel));
      return;
    }
    ins_ = Blocks(problem_.in_channels(), GemmKernels<T>::kDepthBlock / taps());
    blocks_ =
        WeightBlocks(problem_.w, {Blocks(w[0], 1), columns_, ins_, Blocks(w[3])},
                     WeightBlocks::Direction::read, problem_.x.dtype(), plan.isa(), gemm_->panel);
  }

  Index scratch_size() const {
    return packed_ ? 0 : blocks_.scratch().size_bytes() / Index{sizeof(T)};
  }

  bool is_marked(const Dims& task, const std::uint8_t* marks) const {
    const SpatialTile box = patches_.box(task[0]);
    const Block groups = groups_[task[1]];
    const Index origin = offset_of(box.first, pixel_strides(problem_.y));
    return std::ranges::any_of(y_pixels_[box], [&](Index pixel) {
      const std::uint8_t* const first =
          marks + (origin + pixel) / problem_.out_channels() + groups.first;
      return std::ranges::any_of(std::span(first, groups.count), std::identity());
    });
  }

  const T* panels(const Run& run, Index group, const Block& columns, const Block& ins,
                  int worker) const {
    if (packed_)
      return advanced(run.data<T>(packed_), packed_.offset({group, columns.first, 0, 0, 0, 0}));
    T* const scratch = run.data(scratch_, worker);
    blocks_.copy(run, {Block{group, 1}, columns, ins, {0, problem_.w.shape()[3]}}, scratch);
    return scratch;
  }

  /// Over a sum this short, the GEMM would wait for y: it is prefetched, or else written with
  /// non-temporal stores.
  bool is_shallow() const { return std::ssize(depth_offsets_) <= 128; }
  bool non_temporal(const Run& run) const {
    return non_temporal_ && past_line(run.data<std::byte>(problem_.y)) == 0;
  }
  bool rounds() const { return kIsPair<T> && problem_.y.dtype() == DType::bf16; }
  Index taps() const { return part_of(problem_.w.shape(), 3).product(); }

  /// A worker's next task is nearly always the one after this.
  void prefetch_next_task(const Run& run, const Dims& current, PrefetchQueue& prefetches) const {
    Dims task = current;
    if (!advance(task, tasks_)) return;
    const SpatialTile box = patches_.box(task[0]);
    const Block groups = groups_[task[1]];
    const Block columns = columns_[task[2]];
    if (task[2] == 0) {
      patches_.queue_prefetch(inputs(run, groups), box, groups.count * problem_.in_channels(),
                              prefetches);
    }
    if (!is_shallow() || non_temporal(run)) return;
    const auto prefetch_y = [&](const auto* y) {
      queue_prefetch(y + groups.first * problem_.out_channels() + columns.first, box,
                     pixel_strides(problem_.y), groups.count * columns.count, prefetches);
    };
    rounds() ? prefetch_y(run.data<BFloat16>(problem_.y))
             : prefetch_y(run.data<SumOf<T>>(problem_.y));
  }

  void compute(const Run& run, const Dims& task, int worker) const {
    const SpatialTile box = patches_.box(task[0]);
    const Block groups = groups_[task[1]];
    const Block columns = columns_[task[2]];

    const T* const patch = patches_.gather(
        inputs(run, groups), box, groups.count * problem_.in_channels(), run.data(patch_, worker));
    const Index origin = offset_of(box.first, pixel_strides(problem_.y));
    PrefetchQueue prefetches;
    prefetch_next_task(run, task, prefetches);

    for (Index g = 0; g < groups.count; ++g) {
      const Index group = groups.first + g;
      const Index channel = group * problem_.out_channels() + columns.first;
      for (Index k = 0; k < ins_.count(); ++k) {
        const Block ins = ins_[k];
        gemm_->multiply({
            .rows = box.pixels(),
            .columns = columns.count,
            .depth = ins.count * taps(),
            .a = patch + g * problem_.in_channels(),
            .a_rows = patches_.positions(box),
            .a_depth = depth_offsets_.data() + ins.first * taps(),
            .b = panels(run, group, columns, ins, worker),
            .b_panel_stride = ins.count * taps() * gemm_->panel,
            .c = rounds() ? nullptr : run.data<SumOf<T>>(problem_.y) + origin + channel,
            .rounded = rounds() ? run.data<BFloat16>(problem_.y) + origin + channel : nullptr,
            .c_rows = y_pixels_[box].data(),
            .accumulate = k > 0,
            .bias = advanced(run.data<SumOf<T>>(problem_.bias), channel),
            .non_temporal = non_temporal(run),
            .prefetches = &prefetches,
        });
      }
      if (problem_.epilogue)
        problem_.epilogue(run, {task[0], y_pixels_[box], {channel, columns.count}, origin});
    }
  }

  const T* inputs(const Run& run, const Block& groups) const {
    return advanced(run.data<T>(problem_.x), groups.first * problem_.in_channels());
  }

  /// Null stays null.
  template <class U>
  static const U* advanced(const U* pointer, Index offset) {
    return pointer != nullptr ? pointer + offset : nullptr;
  }

  Correlation problem_;
  const GemmKernels<T>* gemm_;
  Blocks groups_;
  Blocks columns_;
  Patches patches_;
  PixelOffsets y_pixels_;
  /// All the weights, or else blocks of them by input channels.
  Buffer packed_;
  Blocks ins_;
  WeightBlocks blocks_;
  std::vector<Index> depth_offsets_;
  /// Boxes, blocks of groups, blocks of columns.
  Shape tasks_;
  bool non_temporal_ = false;
  WorkerBuffer<T> patch_;
  WorkerBuffer<T> scratch_;
};

}  // namespace

Index count_boxes(const ConvShape& shape) {
  return SpatialTiles(shape.x_shape(), shape.window, box_pixels(shape.x_shape(), shape.y_shape()))
      .count();
}

template <class T>
void add_correlations(Planner& plan, const std::vector<Correlation>& problems) {
  CorrelationStep<T>::add_all(plan, problems);
}

template <class T>
PartialCorrelation plan_partial_correlation(Planner& plan, const Correlation& problem) {
  return CorrelationStep<T>::partial(plan, problem);
}

template <class T>
void ImplicitGemmConv<T>::forward(Planner& plan, const Correlation& problem) {
  add_correlations<T>(plan, {problem});
}

template <class T>
void ImplicitGemmConv<T>::backward_data(Planner& plan, const Correlation& problem) {
  add_correlations<T>(plan, phases_of(problem));
}

template struct ImplicitGemmConv<float>;
template struct ImplicitGemmConv<double>;
template PartialCorrelation plan_partial_correlation<float>(Planner&, const Correlation&);
template PartialCorrelation plan_partial_correlation<double>(Planner&, const Correlation&);
template void add_correlations<Bf16Pair>(Planner&, const std::vector<Correlation>&);

}  // namespace gradine
