// The forward pass and the data gradient. Both are correlations: rows of the GEMM are output
// pixels, its columns are output channels, and its depth is input channels by taps.
#include "ops/conv/direct.h"
#include "ops/conv/patches.h"
#include "simd/gemm.h"

namespace gradine {
namespace {

template <class T>
class CorrelationStep {
 public:
  CorrelationStep(Planner& plan, const Correlation& problem)
      : problem_(problem),
        gemm_(&GemmKernels<T>::get(plan.isa())),
        groups_(problem.w.shape()[0]),
        out_channels_(problem.w.shape()[1]),
        in_channels_(problem.w.shape()[2]),
        group_block_(groups_a_task(groups_, in_channels_)),
        patches_(problem.window, problem.x, group_block_ * in_channels_, plan.isa()),
        packed_(pack_weights(plan)) {
    std::vector<Index> taps = patches_.tap_offsets();
    if (problem.flipped) std::ranges::reverse(taps);
    for (Index i = 0; i < in_channels_; ++i) {
      for (const Index tap : taps) depth_offsets_.push_back(tap + i);
    }
    column_block_ = choose_column_block();
    tasks_ = {patches_.count(), ceil_div(groups_, group_block_),
              ceil_div(out_channels_, column_block_)};
  }

  /// Adds the steps of several correlations. They run in turn, so they share workers' scratch.
  static void add_all(Planner& plan, const std::vector<Correlation>& problems) {
    std::vector<CorrelationStep> steps;
    Index patch = 0;
    Index pixels = 0;
    Index tasks = 0;
    for (const Correlation& problem : problems) {
      const CorrelationStep& step = steps.emplace_back(plan, problem);
      patch = std::max(patch, step.patches_.size());
      pixels = std::max(pixels, step.patches_.most_pixels());
      tasks = std::max(tasks, step.tasks_.product());
    }
    const auto patches = plan.worker_scratch<T>(patch, tasks);
    const auto offsets = plan.worker_scratch<Index>(2 * pixels, tasks);
    for (CorrelationStep& step : steps) {
      step.patch_ = patches;
      step.offsets_ = offsets;
      plan.step(std::move(step));
    }
  }

  void operator()(const Run& run) const {
    parallel_for(run.context(), tasks_.product(),
                 [&](Index task, int worker) { compute(run, unravel(task, tasks_), worker); });
  }

 private:
  /// Panels of output channels, each [input channels, taps, panel].
  /// From the usual oihw, that is one plain transposition.
  Buffer pack_weights(Planner& plan) const {
    const std::array panels{Layout::Block{1, static_cast<int>(gemm_->panel)}};
    return plan.converted(problem_.w, dtype_of<T>(), Layout::ordered(identity_order(6), panels));
  }

  /// Each block gathers its patch anew, so blocks are narrow only where boxes are too few to
  /// keep the cores busy. At the widest, a box's outputs (200 x 256 floats) stay in L2.
  Index choose_column_block() const {
    constexpr Index kNarrowest = 64;
    constexpr Index kWidest = 256;
    const Index wanted = ceil_div(kConvTasks, patches_.count() * ceil_div(groups_, group_block_));
    const Index width = std::clamp(ceil_div(out_channels_, wanted), kNarrowest, kWidest);
    return even_panels(out_channels_, width, gemm_->panel);
  }

  void compute(const Run& run, const Dims& task, int worker) const {
    const Box box = patches_.box(task[0]);
    const Index first_group = task[1] * group_block_;
    const Index groups = std::min(group_block_, groups_ - first_group);
    const Index first_column = task[2] * column_block_;

    T* const patch = run.data(patch_, worker);
    Index* const patch_rows = run.data(offsets_, worker);
    Index* const y_rows = patch_rows + box.pixels();
    patches_.gather(advanced(run.data<T>(problem_.x), first_group * in_channels_), box,
                    groups * in_channels_, patch);
    patches_.list_positions(box, patch_rows);
    list_offsets(box, pixel_strides(problem_.y), y_rows);

    const Index panel_stride = packed_.strides()[1];
    for (Index g = 0; g < groups; ++g) {
      const Index group = first_group + g;
      const Index channel = group * out_channels_ + first_column;
      gemm_->multiply({
          .rows = box.pixels(),
          .columns = std::min(column_block_, out_channels_ - first_column),
          .depth = std::ssize(depth_offsets_),
          .a = patch + g * in_channels_,
          .a_rows = patch_rows,
          .a_depth = depth_offsets_.data(),
          .b = advanced(run.data<T>(packed_), packed_.offset({group, first_column, 0, 0, 0, 0})),
          .b_panel_stride = packed_.count() > 0 ? panel_stride : 0,
          .c = run.data<T>(problem_.y) + channel,
          .c_rows = y_rows,
          .bias = advanced(run.data<T>(problem_.bias), channel),
      });
    }
  }

  /// Null stays null.
  static const T* advanced(const T* pointer, Index offset) {
    return pointer != nullptr ? pointer + offset : nullptr;
  }

  Correlation problem_;
  const GemmKernels<T>* gemm_;
  Index groups_;
  Index out_channels_;
  Index in_channels_;
  Index group_block_;
  Patches patches_;
  Buffer packed_;
  std::vector<Index> depth_offsets_;
  Index column_block_ = 0;
  /// Boxes, blocks of groups, blocks of columns.
  Shape tasks_;
  WorkerBuffer<T> patch_;
  WorkerBuffer<Index> offsets_;
};

}  // namespace

template <class T>
void DirectConv<T>::forward(Planner& plan, const Correlation& problem) {
  CorrelationStep<T>::add_all(plan, {problem});
}

template <class T>
void DirectConv<T>::backward_data(Planner& plan, const Correlation& problem) {
  CorrelationStep<T>::add_all(plan, phases_of(problem));
}

template struct DirectConv<float>;
template struct DirectConv<double>;

}  // namespace gradine
