// The weight gradient. Rows of the GEMM are taps by input channels, its columns are output
// channels, and its depth is pixels.
#include "cpu/gemm/bf16_gemm.h"
#include "ops/conv/cpu/implicit_gemm/implicit_gemm.h"
#include "ops/conv/cpu/partial_sums.h"
#include "ops/conv/cpu/patches.h"
#include "ops/conv/cpu/weight_blocks.h"

namespace gradine {
namespace {

/// The largest block of sums: 3 x 3 taps of 128 channels, or 512 channels, by 768. The GEMM fetches
/// each tile of sums ahead, so they need not fit L2, and a larger block copies fewer operands.
constexpr Index kBlockRows = 1152;
constexpr Index kBlockIns = 512;
constexpr Index kBlockOuts = 768;
/// A tile's sums are read and written once for each box.
constexpr Index kFewestPixelsABox = 128;
/// With few channels, what a box costs to set up would show in smaller ones.
constexpr Index kMostPixelsABox = 1024;
/// Below so many vectors of outputs, too few tiles read each input to pay for transposing it.
constexpr Index kVectorsWorthPlanes = 8;
/// Below this, too few tiles read each row of dy to pay for packing it.
constexpr Index kRowsWorthPacking = 96;
/// Nor does it pay in a pixel of fewer panels, whose rows the hardware still fetches ahead.
constexpr Index kPanelsWorthPacking = 8;
/// Storing and adding up a share takes as long as some 50 pixels.
constexpr Index kFewestPixelsAShare = 2048;
/// More of the GEMM's depth blocks than this in one f32 sum would near the error bound.
constexpr Index kMostBlocksAShare = 2048;

/// The elements of a box's patch and its dy, which share L2 with the next box. Most cores with
/// AVX-512 have 1 MB of it, and the others half that.
constexpr Index box_elements(Isa isa) { return (isa == Isa::avx512 ? 72 : 36) << 10; }

template <class T>
class WeightsStep {
  using Term = TermOf<T>;
  using Sum = SumOf<T>;

 public:
  WeightsStep(Planner& plan, const WeightGradient& problem)
      : shape_(problem.shape),
        x_(problem.x),
        dy_(problem.dy),
        gemm_(&GemmKernels<T>::get(plan.isa())),
        ins_(shape_.in_channels, std::clamp<Index>(kBlockRows / shape_.taps(), 16, kBlockIns)),
        outs_(shape_.out_channels, kBlockOuts, gemm_->panel),
        groups_(shape_.groups, ins_.count() > 1 ? 1 : groups_a_task(shape_.groups, ins_.longest())),
        patches_(shape_.window, x_, groups_.longest() * ins_.longest(), box_pixels(plan.isa()),
                 reads(), plan.isa()),
        dy_pixels_(patches_, pixel_strides(dy_)),
        tap_offsets_(patches_.tap_offsets()),
        sums_(plan, problem, dtype_of<Sum>(), ceil_div(depth_blocks(), kMostBlocksAShare),
              std::min(dy_.count() / dy_.shape()[1] / kFewestPixelsAShare,
                       ceil_div(kConvTasks, groups_.count() * ins_.count() * outs_.count()))) {
    // A patch's channels are neighbours in x, so those of several groups must stay whole.
    const bool cuts_ins = groups_.longest() == 1;
    balance(plan, cuts_ins ? std::vector{&ins_, &outs_} : std::vector{&outs_},
            sums_.shares() * groups_.count(), shape_.flops() / 2);
    tasks_ = {sums_.shares(), groups_.count(), ins_.count(), outs_.count()};
    const Index rows = shape_.taps() * ins_.longest();
    const Index all_outs = dy_.shape()[1];
    const bool is_far = all_outs >= kPanelsWorthPacking * gemm_->panel ||
                        lie_far_apart(all_outs * Index{sizeof(Term)});
    packs_dy_ = kIsPair<T> || (is_far && rows >= kRowsWorthPacking) ||
                shape_.out_channels % gemm_->lanes != 0 || !patches_.boxes_are_ranges();

    blocks_ = WeightBlocks(sums_.first(), {groups_, outs_, ins_, Blocks(shape_.window[0].kernel)},
                           WeightBlocks::Direction::write, dtype_of<Sum>(), plan.isa());
    tap_sums_ = tap_offsets(blocks_.scratch());

    const Index pixels = patches_.largest().pixels();
    scratch_ = plan.worker_scratch<Sum>(blocks_.scratch().count(), tasks_.product());
    patch_ = plan.worker_scratch<T>(patches_.size(), tasks_.product());
    packed_dy_ = plan.worker_scratch<T>(packs_dy_ ? pixels * outs_.longest() : 0, tasks_.product());
    offsets_ = plan.worker_scratch<Index>(2 * rows, tasks_.product());
  }

  const SplitK& sums() const { return sums_; }

  void operator()(const Run& run) const {
    parallel_for(run.context(), tasks_.product(),
                 [&](Index task, int worker) { compute(run, unravel(task, tasks_), worker); });
  }

 private:
  Patches::Reads reads() const {
    if (kIsPair<T>) return Patches::Reads::in_pairs;
    const bool is_wide = outs_.longest() >= kVectorsWorthPlanes * gemm_->lanes;
    return is_wide ? Patches::Reads::often : Patches::Reads::down_channels;
  }

  Index box_pixels(Isa isa) const {
    // A box is seldom more than one output deep.
    const auto& [depth, height, width] = shape_.window;
    const Index inputs = ins_.longest() * depth.kernel * std::min(height.stride, height.kernel) *
                         std::min(width.stride, width.kernel);
    const Index elements = groups_.longest() * (inputs + outs_.longest());
    return std::clamp(box_elements(isa) / elements, kFewestPixelsABox, kMostPixelsABox);
  }

  Index depth_blocks() const {
    return patches_.count() * ceil_div(patches_.largest().pixels(), GemmKernels<T>::kDepthBlock);
  }

  const Term* x_of(const Run& run, const Dims& task) const {
    return run.data<Term>(x_) + groups_[task[1]].first * shape_.in_channels + ins_[task[2]].first;
  }
  const Term* dy_of(const Run& run, const Dims& task) const {
    return run.data<Term>(dy_) + groups_[task[1]].first * shape_.out_channels +
           outs_[task[3]].first;
  }

  void prefetch_box(const Run& run, const Dims& task, Index index,
                    PrefetchQueue& prefetches) const {
    const SpatialTile box = patches_.box(index);
    const Index groups = groups_[task[1]].count;
    for (Index half = 0; half < (kIsPair<T> ? 2 : 1); ++half) {
      patches_.queue_prefetch(x_of(run, task) + half * x_.count(), box,
                              groups * ins_[task[2]].count, prefetches);
      queue_prefetch(dy_of(run, task) + half * dy_.count(), box, pixel_strides(dy_),
                     groups * outs_[task[3]].count, prefetches);
    }
  }

  const T* gather(const Term* x, const SpatialTile& box, Index channels, T* scratch) const {
    if constexpr (kIsPair<T>) {
      return patches_.gather_pairs(x, x_.count(), box, channels, scratch);
    } else {
      return patches_.gather(x, box, channels, scratch);
    }
  }

  /// The GEMM's B, from `dy` at the box's first pixel.
  const T* panels(const Term* dy, const SpatialTile& box, Index columns, T* scratch) const {
    if constexpr (kIsPair<T>) {
      gemm_->pack(dy, dy_.count(), dy_pixels_[box].data(), box.pixels(), columns, scratch);
    } else {
      if (!packs_dy_) return dy;
      gemm_->pack(dy, dy_pixels_[box].data(), box.pixels(), columns, scratch);
    }
    return scratch;
  }

  void compute(const Run& run, const Dims& task, int worker) const {
    const Block groups = groups_[task[1]];
    const Block ins = ins_[task[2]];
    const Block outs = outs_[task[3]];
    const Index rows = shape_.taps() * ins.count;
    const Index all_outs = dy_.shape()[1];

    Index* const patch_rows = run.data(offsets_, worker);
    Index* const sum_rows = patch_rows + rows;
    for (Index tap = 0, row = 0; tap < shape_.taps(); ++tap) {
      for (Index i = 0; i < ins.count; ++i, ++row) {
        patch_rows[row] = tap_offsets_[tap] + i * patches_.channel_stride();
        sum_rows[row] = tap_sums_[tap] + i * blocks_.scratch().strides()[2];
      }
    }

    const Term* const x = x_of(run, task);
    const Term* const dy = dy_of(run, task);
    Sum* const sums = run.data(scratch_, worker);
    T* const packed_dy = run.data(packed_dy_, worker);
    const auto [first_box, end_box] = share_of(patches_.count(), task[0], tasks_[0]);
    for (Index index = first_box; index < end_box; ++index) {
      const SpatialTile box = patches_.box(index);
      const T* const patch = gather(x, box, groups.count * ins.count, run.data(patch_, worker));
      PrefetchQueue prefetches;
      if (index + 1 < end_box) {
        prefetch_box(run, task, index + 1, prefetches);
      } else if (Dims next = task; advance(next, tasks_)) {
        prefetch_box(run, next, share_of(patches_.count(), next[0], tasks_[0]).first, prefetches);
      }
      for (Index g = 0; g < groups.count; ++g) {
        const Term* const b =
            dy + offset_of(box.first, pixel_strides(dy_)) + g * shape_.out_channels;
        gemm_->multiply(
            {.rows = rows,
             .columns = outs.count,
             .depth = box.pixels(),
             .a = patch + g * ins.count * patches_.channel_stride(),
             .a_rows = patch_rows,
             .a_depth = patches_.positions(box),
             .b = panels(b, box, outs.count, packed_dy),
             .b_panel_stride = gemm_->panel * (packs_dy_ ? box.pixels() : 1),
             .b_row_stride = packs_dy_ ? gemm_->panel : all_outs,
             .c = sums + g * blocks_.scratch().strides()[0],
             .c_rows = sum_rows,
             .accumulate = index > first_box,
             .fetches_a = patches_.channel_stride() == 1 && ins.count * sizeof(T) >= kCacheLine,
             .prefetches = &prefetches});
      }
    }
    blocks_.copy(run, {groups, outs, ins, {0, shape_.window[0].kernel}}, sums, task[0]);
  }

  ConvShape shape_;
  Buffer x_;
  Buffer dy_;
  const GemmKernels<T>* gemm_;
  Blocks ins_;
  Blocks outs_;
  Blocks groups_;
  Patches patches_;
  PixelOffsets dy_pixels_;
  /// In a patch, and in a block of sums.
  std::vector<Index> tap_offsets_;
  std::vector<Index> tap_sums_;
  SplitK sums_;
  /// Shares, then blocks of groups, of input channels and of output channels.
  Shape tasks_;
  bool packs_dy_ = true;
  WeightBlocks blocks_;
  WorkerBuffer<Sum> scratch_;
  WorkerBuffer<T> patch_;
  WorkerBuffer<T> packed_dy_;
  WorkerBuffer<Index> offsets_;
};

}  // namespace

template <class T>
void ImplicitGemmConv<T>::backward_weights(Planner& plan, const WeightGradient& problem) {
  const WeightsStep<T> step(plan, problem);
  plan.step(step);
  step.sums().add_up(plan);
}

template void ImplicitGemmConv<float>::backward_weights(Planner&, const WeightGradient&);
template void ImplicitGemmConv<double>::backward_weights(Planner&, const WeightGradient&);
template void ImplicitGemmConv<Bf16Pair>::backward_weights(Planner&, const WeightGradient&);

}  // namespace gradine
