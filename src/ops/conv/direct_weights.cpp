// The weight gradient. Rows of the GEMM are taps by input channels, its columns are output
// channels, and its depth is pixels.
//
// Tasks take blocks of channels. Only where those are too few are the pixels also cut into
// shares, each with a partial sum of its own; the reduction engine then adds the shares.
#include "ops/conv/direct.h"
#include "ops/conv/patches.h"
#include "ops/reduction.h"
#include "simd/gemm.h"

namespace gradine {
namespace {

/// A task's sums (at most 576 x 64 or 128 x 128 floats) stay in L2 beside its patch.
constexpr Index kBlockRows = 576;
constexpr Index kBlockChannels = 128;
/// More boxes than this in one f32 sum would near the error bound.
constexpr Index kMostBoxesAShare = 2048;

template <class T>
class WeightsStep {
 public:
  WeightsStep(Planner& plan, const ConvShape& shape, const Buffer& x, const Buffer& dy)
      : shape_(shape),
        x_(x),
        dy_(dy),
        gemm_(&GemmKernels<T>::get(plan.isa())),
        in_block_(even_part(shape.in_channels,
                            std::clamp<Index>(kBlockRows / shape.taps(), 16, kBlockChannels))),
        out_block_(choose_out_block()),
        group_block_(in_block_ < shape.in_channels ? 1 : groups_a_task(shape.groups, in_block_)),
        patches_(shape.window, x, group_block_ * in_block_, plan.isa()),
        tap_offsets_(patches_.tap_offsets()) {
    const Shape blocks{ceil_div(shape.groups, group_block_), ceil_div(shape.in_channels, in_block_),
                       ceil_div(shape.out_channels, out_block_)};
    tasks_ = joined({choose_shares(blocks.product())}, blocks);
    partial_ = plan.temporary(
        Spec({tasks_[0], shape.in_channels, shape.taps(), shape.groups * shape.out_channels},
             dtype_of<T>()));

    const Index columns = round_up(out_block_, gemm_->panel);
    const Index pixels = patches_.most_pixels();
    patch_ = plan.worker_scratch<T>(patches_.size(), tasks_.product());
    packed_dy_ = plan.worker_scratch<T>(pixels * columns, tasks_.product());
    offsets_ =
        plan.worker_scratch<Index>(2 * (pixels + shape.taps() * in_block_), tasks_.product());
  }

  /// [shares, I/G, taps, O], from which the usual oihw is one plain transposition.
  const Buffer& partial_sums() const { return partial_; }

  void operator()(const Run& run) const {
    parallel_for(run.context(), tasks_.product(),
                 [&](Index task, int worker) { compute(run, unravel(task, tasks_), worker); });
  }

 private:
  Index choose_out_block() const {
    const Index width = shape_.taps() * in_block_ > kBlockRows / 2 ? 64 : kBlockChannels;
    return even_panels(shape_.out_channels, width, gemm_->panel);
  }

  /// Partial sums are written and read again, so they stay within a quarter of the data.
  Index choose_shares(Index blocks) const {
    const Index affordable = (x_.count() + dy_.count()) / 4 / shape_.grouped_weights().product();
    const Index shares = std::min(ceil_div(kConvTasks, blocks), affordable);
    return std::clamp(shares, ceil_div(patches_.count(), kMostBoxesAShare), patches_.count());
  }

  void compute(const Run& run, const Dims& task, int worker) const {
    const Index first_group = task[1] * group_block_;
    const Index first_in = task[2] * in_block_;
    const Index first_out = task[3] * out_block_;
    const Index groups = std::min(group_block_, shape_.groups - first_group);
    const Index ins = std::min(in_block_, shape_.in_channels - first_in);
    const Index outs = std::min(out_block_, shape_.out_channels - first_out);
    const Index rows = shape_.taps() * ins;

    Index* const patch_rows = run.data(offsets_, worker);
    Index* const sum_rows = patch_rows + rows;
    Index* const patch_pixels = sum_rows + rows;
    Index* const dy_pixels = patch_pixels + patches_.most_pixels();
    for (Index tap = 0, row = 0; tap < std::ssize(tap_offsets_); ++tap) {
      for (Index i = 0; i < ins; ++i, ++row) {
        patch_rows[row] = tap_offsets_[tap] + i;
        sum_rows[row] = (first_in + i) * partial_.strides()[1] + tap * partial_.strides()[2];
      }
    }

    const T* const x = run.data<T>(x_) + first_group * shape_.in_channels + first_in;
    T* const sums = run.data<T>(partial_) + task[0] * partial_.strides()[0];
    T* const patch = run.data(patch_, worker);
    T* const packed_dy = run.data(packed_dy_, worker);
    const Index first_box = task[0] * patches_.count() / tasks_[0];
    for (Index index = first_box; index < (task[0] + 1) * patches_.count() / tasks_[0]; ++index) {
      const Box box = patches_.box(index);
      patches_.gather(x, box, groups * ins, patch);
      patches_.list_positions(box, patch_pixels);
      list_offsets(box, pixel_strides(dy_), dy_pixels);
      for (Index g = 0; g < groups; ++g) {
        const Index channel = (first_group + g) * shape_.out_channels + first_out;
        gemm_->pack(run.data<T>(dy_) + channel, dy_pixels, box.pixels(), outs, packed_dy);
        gemm_->multiply({.rows = rows,
                         .columns = outs,
                         .depth = box.pixels(),
                         .a = patch + g * ins,
                         .a_rows = patch_rows,
                         .a_depth = patch_pixels,
                         .b = packed_dy,
                         .b_panel_stride = box.pixels() * gemm_->panel,
                         .c = sums + channel,
                         .c_rows = sum_rows,
                         .accumulate = index > first_box});
      }
    }
  }

  ConvShape shape_;
  Buffer x_;
  Buffer dy_;
  const GemmKernels<T>* gemm_;
  Index in_block_;
  Index out_block_;
  Index group_block_;
  Patches patches_;
  std::vector<Index> tap_offsets_;
  /// Shares, then blocks of groups, of input channels and of output channels.
  Shape tasks_;
  Buffer partial_;
  WorkerBuffer<T> patch_;
  WorkerBuffer<T> packed_dy_;
  WorkerBuffer<Index> offsets_;
};

}  // namespace

template <class T>
void DirectConv<T>::backward_weights(Planner& plan, const WeightGradient& problem) {
  const WeightsStep<T> step(plan, problem.shape, problem.x, problem.dy);
  plan.step(step);
  const Buffer& sums = step.partial_sums();
  const Spec shares(joined({sums.shape()[0]}, problem.dw.shape()), dtype_of<T>(),
                    Layout::ordered({0, 3, 4, 5, 6, 1, 2}));
  add_reduction<T>(plan, Reduction::sum, sums.view(shares), {0}, problem.dw);
}

template void DirectConv<float>::backward_weights(Planner&, const WeightGradient&);
template void DirectConv<double>::backward_weights(Planner&, const WeightGradient&);

}  // namespace gradine
