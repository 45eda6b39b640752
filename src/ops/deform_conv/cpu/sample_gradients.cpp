#include "ops/deform_conv/cpu/backward.h"
#include "runtime/array_of.h"

namespace gradine::deform_conv {
namespace {

/// The gradients that pass through the samples: dx, doffsets and dmask.
///
/// Any sample may fall on any pixel, so dx cannot be shared out by output pixels. The work goes in
/// rounds of a few blocks. First a task for each block and tap makes its part of the column
/// matrix's gradient, and from that the gradients of its offsets and mask. Then a task for each
/// image and slab of channels adds the round's parts to dx, in a fixed order.
template <class T>
class SampleGradients : Operands<T> {
 public:
  SampleGradients(Planner& plan, const Operands<T>& operands)
      : Operands<T>(operands),
        kernels_(Kernels<T>::get(plan.isa()).of_quads),
        blocks_(geometry, PixelBlocks::kRows),
        round_(std::clamp<Index>(kTasks / geometry.taps(), 1, blocks_.count())),
        w_(plan, operands.kernel,
           {grouping.groups, geometry.group_filters(), geometry.channels / grouping.groups,
            geometry.taps()},
           {3, 0, 2, 1}, 2),
        dx_(plan.output(kDx, dtype_of<T>(), "nChw16c")),
        doffsets_(plan.output(kDoffsets, dtype_of<T>())),
        dmask_(plan.output(kDmask, dtype_of<T>())),
        dcolumns_(plan.temporary(
            Spec({round_, geometry.taps(), blocks_.size(), geometry.channels}, dtype_of<T>()))),
        samples_(array_of<BlockSamples>(plan, round_ * geometry.taps() * geometry.offset_groups)),
        dy_rows_(multiples(blocks_.size(), geometry.filters)),
        dcolumn_rows_(multiples(blocks_.size(), geometry.channels)),
        depth_(multiples(geometry.group_filters(), 1)) {
    plan.fill(0, dx_);
  }

  void operator()(const Run& run) const {
    const Index part_work = blocks_.size() * geometry.channels * (geometry.group_filters() + 4);
    for (Index first = 0; first < blocks_.count(); first += round_) {
      const Index slots = std::min(round_, blocks_.count() - first);
      parallel_items(run, geometry.taps() * slots, part_work, [&](Index item, int) {
        const Part part = part_at(run, first, item % slots, item / slots);
        multiply(run, part);
        differentiate(run, part);
      });
      if (dx_.count() > 0) scatter_round(run, first, slots);
    }
  }

 private:
  using Operands<T>::geometry;
  using Operands<T>::grouping;
  using Operands<T>::sampler;
  using BlockSamples = Samples<T, PixelBlocks::kRows>;

  /// The channels in a block of dx: a cache line or two, so that no two tasks share one.
  static constexpr Index kSlab = 16;

  /// One tap of one block, and its memory during a round.
  struct Part {
    PixelBlock block;
    Index tap;
    T* dcolumns;
    /// For each offset group.
    BlockSamples* samples;
  };

  Part part_at(const Run& run, Index first, Index slot, Index tap) const {
    const Index part = slot * geometry.taps() + tap;
    return {blocks_[first + slot], tap,
            run.data<T>(dcolumns_) + part * blocks_.size() * geometry.channels,
            run.data<BlockSamples>(samples_) + part * geometry.offset_groups};
  }

  void multiply(const Run& run, const Part& part) const {
    const Index channels = geometry.channels / grouping.groups;
    for (Index group = 0; group < grouping.groups; ++group) {
      const gemm::Operand w = w_.from(run, {part.tap, group}, 0);
      this->kernel.multiply({.rows = part.block.count,
                             .columns = channels,
                             .depth = geometry.group_filters(),
                             .a = run.at(this->dy, part.block.start * geometry.filters +
                                                       group * geometry.group_filters()),
                             .a_rows = dy_rows_.data(),
                             .a_depth = depth_.data(),
                             .b = w.data,
                             .b_panel_stride = w.panel_stride,
                             .c = part.dcolumns + group * channels,
                             .c_rows = dcolumn_rows_.data(),
                             .lanewise = grouping.lanewise});
    }
  }

  /// Locates the part's samples, and writes the gradients of their offsets and mask.
  void differentiate(const Run& run, const Part& part) const {
    T* const doffsets = run.data<T>(doffsets_);
    T* const dmask = run.data<T>(dmask_);
    const Index channels = sampler.offset_group_channels();
    for (Index group = 0; group < geometry.offset_groups; ++group) {
      const Quads<T> samples =
          sampler.locate(run, part.block, part.tap, group, part.samples[group]);
      if (!doffsets && !dmask) continue;
      std::array<Quad<T>, PixelBlocks::kRows> dots;
      kernels_.correlate(samples, channels, sampler.image(run, part.block.image, group * channels),
                         {part.dcolumns + group * channels, geometry.channels}, dots.data());
      sampler.for_sites(run, part.block, part.tap, group, [&](Index i, const auto& site) {
        const Neighbours<T>& row = site.row;
        const Neighbours<T>& column = site.column;
        const auto [a, b, e, f] = row.counts && column.counts ? dots[i] : Quad<T>{};
        const T top = column.low_weight * a + column.high_weight * b;
        const T bottom = column.low_weight * e + column.high_weight * f;
        if (dmask) dmask[site.index] = row.low_weight * top + row.high_weight * bottom;
        if (!doffsets) return;
        const T left = row.low_weight * a + row.high_weight * e;
        const T right = row.low_weight * b + row.high_weight * f;
        doffsets[site.down] = site.mask * (row.low_slope * top + row.high_slope * bottom);
        doffsets[site.across] = site.mask * (column.low_slope * left + column.high_slope * right);
      });
    }
  }

  void scatter_round(const Run& run, Index first, Index slots) const {
    const Index images = std::min(slots, geometry.images);
    const Index slabs = ceil_div(geometry.channels, kSlab);
    // Each of a sample's four corners is a load and a store, which cost about four multiply-adds.
    const Index work = slots / images * geometry.taps() * blocks_.size() * kSlab * 4 * 4;
    parallel_items(run, slabs * images, work, [&](Index item, int) {
      for (Index slot = item % images; slot < slots; slot += geometry.images) {
        for (Index tap = 0; tap < geometry.taps(); ++tap) {
          scatter(run, part_at(run, first, slot, tap), item / images);
        }
      }
    });
  }

  void scatter(const Run& run, const Part& part, Index slab) const {
    T* const dx = run.data<T>(dx_) + part.block.image * dx_.strides()[0] + slab * dx_.strides()[1];
    const Channels channels{slab * kSlab, std::min(geometry.channels, (slab + 1) * kSlab)};
    channels.by_group(sampler.offset_group_channels(), [&](Index group, Channels own) {
      kernels_.scatter(part.samples[group].quads(part.block), own.count(),
                       {part.dcolumns + own.begin, geometry.channels},
                       {{dx + own.begin - channels.begin, kSlab}, {0, geometry.in_pixels()}});
    });
  }

  typename Kernels<T>::OfQuads kernels_;
  PixelBlocks blocks_;
  /// Blocks in a round.
  Index round_;
  PackedWeights w_;
  Buffer dx_;
  Buffer doffsets_;
  Buffer dmask_;
  Buffer dcolumns_;
  Buffer samples_;
  std::vector<Index> dy_rows_;
  std::vector<Index> dcolumn_rows_;
  std::vector<Index> depth_;
};

}  // namespace

template <class T>
void add_sample_gradients(Planner& plan, const Operands<T>& operands) {
  plan.step(SampleGradients<T>(plan, operands));
}

template void add_sample_gradients(Planner&, const Operands<float>&);
template void add_sample_gradients(Planner&, const Operands<double>&);

}  // namespace gradine::deform_conv
