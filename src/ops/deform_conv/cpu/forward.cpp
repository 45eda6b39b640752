#include "ops/deform_conv/cpu/plan.h"
#include "ops/deform_conv/cpu/sampler.h"

namespace gradine::deform_conv {
namespace {

/// A task samples one block's rows of the column matrix, and multiplies them by the weights.
template <class T>
class Forward {
 public:
  explicit Forward(Planner& plan)
      : geometry_(plan.signature()),
        grouping_(geometry_),
        blocks_(geometry_, Blocks::kRows),
        sampler_(plan, true),
        multiply_(GemmKernels<T>::get(plan.isa()).multiply),
        w_(packed_weights<T>(plan,
                             {grouping_.groups, geometry_.filters / grouping_.groups,
                              geometry_.group_channels(), geometry_.taps()},
                             {0, 1, 3, 2}, 1)),
        bias_(plan.input(kBias, dtype_of<T>())),
        y_(plan.output(0, dtype_of<T>(), "nhwc")),
        // The spare cache line keeps the rows of a tile out of each other's cache sets.
        row_size_(checked_mul(geometry_.taps(), geometry_.channels) +
                  kCacheLine / size_of(dtype_of<T>())),
        columns_(plan.worker_scratch<T>(checked_mul(blocks_.size(), row_size_), blocks_.count())),
        samples_(plan.worker_scratch<Sample<T>>(blocks_.size(), blocks_.count())),
        column_rows_(multiples(blocks_.size(), row_size_)),
        y_rows_(multiples(blocks_.size(), geometry_.filters)) {
    for (const Index tap : multiples(geometry_.taps(), geometry_.channels)) {
      for (Index c = 0; c < geometry_.group_channels(); ++c) depth_.push_back(tap + c);
    }
  }

  void operator()(const Run& run) const {
    const Index work = blocks_.size() * (w_.count() + 4 * row_size_);
    parallel_items(run, blocks_.count(), work, [&](Index block, int worker) {
      T* const columns = run.data(columns_, worker);
      for (Index tap = 0; tap < geometry_.taps(); ++tap) {
        sampler_.gather(run, blocks_[block], tap, {0, geometry_.channels},
                        run.data(samples_, worker),
                        {columns + tap * geometry_.channels, row_size_});
      }
      multiply(run, blocks_[block], columns);
    });
  }

 private:
  void multiply(const Run& run, Block block, const T* columns) const {
    const Index filters = w_.shape()[1];
    const T* const bias = run.data<const T>(bias_);
    T* const y =
        run.data<T>(y_) + (block.image * geometry_.out_pixels() + block.first) * geometry_.filters;
    for (Index group = 0; group < grouping_.groups; ++group) {
      multiply_({.rows = block.count,
                 .columns = filters,
                 .depth = std::ssize(depth_),
                 .a = columns + group * geometry_.group_channels(),
                 .a_rows = column_rows_.data(),
                 .a_depth = depth_.data(),
                 .b = run.data<const T>(w_) + group * w_.strides()[0],
                 .b_panel_stride = w_.strides()[1],
                 .c = y + group * filters,
                 .c_rows = y_rows_.data(),
                 .bias = bias ? bias + group * filters : nullptr,
                 .lanewise = grouping_.lanewise});
    }
  }

  Geometry geometry_;
  Grouping grouping_;
  Blocks blocks_;
  Sampler<T> sampler_;
  decltype(GemmKernels<T>::multiply) multiply_;
  /// [group, filter, channel, tap]
  Buffer w_;
  Buffer bias_;
  Buffer y_;
  Index row_size_;
  WorkerBuffer<T> columns_;
  WorkerBuffer<Sample<T>> samples_;
  std::vector<Index> column_rows_;
  std::vector<Index> y_rows_;
  std::vector<Index> depth_;
};

}  // namespace

template <class T>
void plan_forward(Planner& plan) {
  plan.step(Forward<T>(plan));
}

template void plan_forward<float>(Planner&);
template void plan_forward<double>(Planner&);

}  // namespace gradine::deform_conv
