// The forward pass and the data gradient. Both are correlations: rows of the GEMM are output
// pixels, its columns are output channels, and its depth is input channels by taps.
#include "ops/conv/blocks.h"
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
        groups_(problem.groups(), groups_a_task(problem.groups(), problem.in_channels())),
        columns_(problem.out_channels(), kBlockChannels, gemm_->panel),
        patches_(problem.window, problem.x, groups_.longest() * problem.in_channels(), kBoxPixels,
                 Patches::Reads::along_channels, plan.isa()),
        packed_(pack_weights(plan)) {
    std::vector<Index> taps = patches_.tap_offsets();
    if (problem.flipped) std::ranges::reverse(taps);
    for (Index i = 0; i < problem.in_channels(); ++i) {
      for (const Index tap : taps) depth_offsets_.push_back(tap + i);
    }
    balance(plan, {&columns_}, patches_.count() * groups_.count(),
            static_cast<double>(problem.y.count()) * static_cast<double>(depth_offsets_.size()));
    tasks_ = {patches_.count(), groups_.count(), columns_.count()};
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

  /// A worker's next task is nearly always the one after this.
  void announce_task(const Run& run, const Dims& current, Upcoming& upcoming) const {
    Dims task = current;
    if (!advance(task, tasks_)) return;
    const Box box = patches_.box(task[0]);
    const Block groups = groups_[task[1]];
    const Block columns = columns_[task[2]];
    if (task[2] == 0) {
      patches_.announce(inputs(run, groups), box, groups.count * problem_.in_channels(), upcoming);
    }
    announce(run.data<T>(problem_.y) + groups.first * problem_.out_channels() + columns.first, box,
             pixel_strides(problem_.y), groups.count * columns.count, upcoming);
  }

  void compute(const Run& run, const Dims& task, int worker) const {
    const Box box = patches_.box(task[0]);
    const Block groups = groups_[task[1]];
    const Block columns = columns_[task[2]];

    const T* const patch = patches_.gather(
        inputs(run, groups), box, groups.count * problem_.in_channels(), run.data(patch_, worker));
    Index* const patch_rows = run.data(offsets_, worker);
    Index* const y_rows = patch_rows + box.pixels();
    patches_.list_positions(box, patch_rows);
    list_offsets(box, pixel_strides(problem_.y), y_rows);
    Upcoming upcoming;
    announce_task(run, task, upcoming);

    for (Index g = 0; g < groups.count; ++g) {
      const Index group = groups.first + g;
      const Index channel = group * problem_.out_channels() + columns.first;
      gemm_->multiply({
          .rows = box.pixels(),
          .columns = columns.count,
          .depth = std::ssize(depth_offsets_),
          .a = patch + g * problem_.in_channels(),
          .a_rows = patch_rows,
          .a_depth = depth_offsets_.data(),
          .b = advanced(run.data<T>(packed_), packed_.offset({group, columns.first, 0, 0, 0, 0})),
          .b_panel_stride = packed_.count() > 0 ? packed_.strides()[1] : 0,
          .c = run.data<T>(problem_.y) + channel,
          .c_rows = y_rows,
          .bias = advanced(run.data<T>(problem_.bias), channel),
          .upcoming = &upcoming,
      });
    }
  }

  const T* inputs(const Run& run, const Block& groups) const {
    return advanced(run.data<T>(problem_.x), groups.first * problem_.in_channels());
  }

  /// Null stays null.
  static const T* advanced(const T* pointer, Index offset) {
    return pointer != nullptr ? pointer + offset : nullptr;
  }

  Correlation problem_;
  const GemmKernels<T>* gemm_;
  Blocks groups_;
  Blocks columns_;
  Patches patches_;
  Buffer packed_;
  std::vector<Index> depth_offsets_;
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
