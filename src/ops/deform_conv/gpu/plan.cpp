#include <numeric>

#include "gpu/engines/cell_lists.h"
#include "gpu/engines/library.h"
#include "ops/common/gpu/im2col.h"
#include "ops/deform_conv/geometry.h"
#include "ops/deform_conv/gpu/kernels.h"
#include "ops/families.h"
#include "runtime/broadcast.h"

namespace gradine::gpu {
namespace {

template <class T>
class DeformPlan {
  using enum deform_conv::Inputs;
  using enum deform_conv::Gradients;

 public:
  explicit DeformPlan(Planner& plan)
      : plan_(plan),
        sizes_(plan.signature()),
        x_(readable<T>(plan, plan.input(kX), layout_)),
        offsets_(readable<T>(plan, plan.input(kOffsets), offsets_layout_)),
        mask_(readable<T>(plan, plan.input(kMask), offsets_layout_)) {
    require<Unsupported>(
        sizes_.channels <= (INT32_MAX - kLanes) / std::max<Index>(sizes_.taps(), 1),
        "there are {} channels and {} taps, but {} takes fewer than 2³¹ pairs of them",
        sizes_.channels, sizes_.taps(), plan.device());
  }

  void forward() const {
    const Buffer y = plan_.output(0);
    const DType operands = operands_for(kX, kW, y);
    const Buffer bias = plan_.input(kBias);
    matrix(operands).times_weights(
        sampler(), plan_.converted(plan_.input(kW), operands, layout_), true,
        bias ? with_unit_axes(plan_, bias, {sizes_.filters, 1, 1}) : bias, y);
  }

  void backward() const {
    const Buffer given = plan_.input(kDy);
    gpu::add_reduction<T>(plan_, Reduction::sum, given, {0, 2, 3}, plan_.output(kDbias));
    if (given.count() == 0) {
      for (const auto output : {kDx, kDw}) plan_.fill(0, plan_.output(output));
      return;
    }
    const Buffer dy = readable<T>(plan_, given, layout_);
    if (const Buffer dw = plan_.output(kDw)) {
      matrix(operands_for(kX, kDy, dw)).weight_gradient(sampler(), dy, dw, layout_);
    }
    if (plan_.output(kDx) || plan_.output(kDoffsets) || plan_.output(kDmask)) through_samples(dy);
  }

 private:
  Index rows() const { return sizes_.images * sizes_.out_pixels(); }
  Index samples_a_row() const { return sizes_.offset_groups * sizes_.taps(); }

  /// Samples are rounded to 16 bits only if the result has 16 bits.
  DType operands_for(std::size_t a, std::size_t b, const Buffer& result) const {
    const DType dtype = operand_type<T>(plan_.signature(), plan_.input(a).dtype(),
                                        plan_.input(b).dtype(), result.dtype());
    return dtype == result.dtype() ? dtype : dtype_of<T>();
  }

  Im2colMatrix<T> matrix(DType dtype) const {
    return {plan_, rows(), sizes_.groups, sizes_.taps() * sizes_.group_channels(), dtype};
  }

  /// The kernels' arguments, without the pointers that `binder` adds.
  DeformSamples<T> samples_of(const Buffer& chunk, Index first_row) const {
    const auto axis = [](const WindowAxis& a) {
      return typename DeformSamples<T>::Axis{a.in, a.out, a.stride, a.dilation, a.pad_begin};
    };
    const Index moved_together = sizes_.channels / sizes_.offset_groups;
    const Index run = std::gcd(sizes_.group_channels(), moved_together);
    const Index float4s = moved_together / run * ceil_div(run, kFloat4Size);
    // Eight lanes read a cache line, and with no more, each works the sample out for several
    // float4s.
    constexpr int kMostLaneBits = 3;
    return {.down = axis(sizes_.rows),
            .across = axis(sizes_.columns),
            .kernel_width = sizes_.columns.kernel,
            .taps = sizes_.taps(),
            .offset_groups = sizes_.offset_groups,
            .channels = sizes_.channels,
            .group_channels = sizes_.group_channels(),
            .run_channels = run,
            .run_float4s = ceil_div(run, kFloat4Size),
            .float4s = float4s,
            .lane_bits = std::min(lane_bits_for(float4s), kMostLaneBits),
            .are_offsets_planar = are_offsets_planar_,
            .first_row = first_row,
            .count = chunk.shape()[1] * samples_a_row()};
  }

  /// Returns a function that fills in the pointers when the plan runs.
  auto binder(const DeformSamples<T>& samples, const Buffer& chunk) const {
    return [=, x = x_, offsets = offsets_, mask = mask_](const Run& run) {
      DeformSamples<T> bound = samples;
      bound.x = reals<T>(run, x);
      bound.offsets = reals<T>(run, offsets);
      bound.mask = reals<T>(run, mask);
      bound.columns = reals<T>(run, chunk);
      return bound;
    };
  }

  Im2colMatrix<T>::Visit sampler() const {
    return [this](const Buffer& chunk, Index first_row) {
      const DeformSamples<T> samples = samples_of(chunk, first_row);
      launch(plan_, blocks_for(samples.count << samples.lane_bits),
             [bind = binder(samples, chunk)](const Run& run) {
               return DeformableIm2col<T>{bind(run)};
             });
    };
  }

  /// The scratch of `CellLists` and its entries, for the largest chunk.
  struct CellScratch {
    CellSorter sorter;
    Buffer entries;
  };

  void through_samples(const Buffer& dy) const {
    const Im2colMatrix<T> gradient = matrix(dtype_of<T>());
    const DType operands =
        operand_type<T>(plan_.signature(), dy.dtype(), plan_.input(kW).dtype(), dtype_of<T>());
    const Buffer doffsets = writable<T>(plan_, kDoffsets, offsets_layout_);
    const Buffer dmask = writable<T>(plan_, kDmask, offsets_layout_);
    const bool adds = gradient.chunk_rows() < rows();
    const Buffer dx =
        plan_.output(kDx, adds ? dtype_of<T>() : stored_type<T>(plan_.output(kDx)), layout_);
    if (adds) plan_.fill(0, dx);
    const CellScratch scratch = dx ? cell_scratch(gradient.chunk_rows()) : CellScratch();

    gradient.gradient(plan_.converted(dy, operands, layout_),
                      plan_.converted(plan_.input(kW), operands, layout_),
                      [&](const Buffer& chunk, Index first_row) {
                        const DeformSamples<T> samples = samples_of(chunk, first_row);
                        if (doffsets || dmask)
                          add_sample_gradients(samples, chunk, doffsets, dmask);
                        if (dx.count() > 0) add_image_gradient(samples, chunk, scratch, adds, dx);
                      });
  }

  void add_sample_gradients(const DeformSamples<T>& samples, const Buffer& chunk,
                            const Buffer& doffsets, const Buffer& dmask) const {
    launch(plan_, blocks_for(samples.count << samples.lane_bits),
           [=, bind = binder(samples, chunk)](const Run& run) {
             return SampleGradients<T>{bind(run), reals<T>(run, doffsets), reals<T>(run, dmask)};
           });
  }

  Index cells_of(Index images) const { return images * sizes_.in_pixels() * sizes_.offset_groups; }

  CellScratch cell_scratch(Index chunk_rows) const {
    const Index images = std::min(sizes_.images, ceil_div(chunk_rows, sizes_.out_pixels()) + 1);
    const Index samples = chunk_rows * samples_a_row();
    return {CellSorter(plan_, cells_of(images), samples), array_of<CellEntry<T>>(plan_, samples)};
  }

  void add_image_gradient(const DeformSamples<T>& samples, const Buffer& chunk,
                          const CellScratch& scratch, bool adds, const Buffer& dx) const {
    const Index first_image = samples.first_row / sizes_.out_pixels();
    const Index cells =
        cells_of(ceil_div(samples.first_row + chunk.shape()[1], sizes_.out_pixels()) - first_image);
    const auto bind = binder(samples, chunk);
    const Buffer entries = scratch.entries;
    const CellSorter::Lists lists = scratch.sorter.sort(
        plan_, cells, samples.count, std::min(samples.count, sizes_.out_pixels() * sizes_.taps()),
        [=](const Run& run, const CellLists& empty) {
          return ListSamples<T>{bind(run), empty, first_image, run.data<CellEntry<T>>(entries)};
        });
    const Divisor width = sizes_.columns.in;
    const Divisor height = sizes_.rows.in;
    launch(plan_, blocks_for(cells * samples.float4s.value()), [=](const Run& run) {
      return GatherCells<T>{bind(run), lists(run), first_image, run.data<CellEntry<T>>(entries),
                            width,     height,     adds,        reals<T>(run, dx)};
    });
  }

  Planner& plan_;
  deform_conv::Geometry sizes_;
  /// The layout of the data and the weights.
  Layout layout_ = Layout::channels_last(4);
  /// The offsets and the mask are read as they lie.
  bool are_offsets_planar_ = memory_order(plan_.input(kOffsets)) == identity_order(4);
  Layout offsets_layout_ = are_offsets_planar_ ? Layout() : layout_;
  Buffer x_;
  Buffer offsets_;
  Buffer mask_;
};

template <class T>
void plan_deformable(Planner& plan) {
  const DeformPlan<T> steps(plan);
  plan.signature().op->backward_of.empty() ? steps.forward() : steps.backward();
}

}  // namespace

std::vector<Entry> deform_conv_entries() {
  return for_each_of(deform_conv_operators(),
                     {"columns", by_type(plan_deformable<float>, plan_deformable<double>)});
}

}  // namespace gradine::gpu
