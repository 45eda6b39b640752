// What the forward and backward passes share: blocks of output pixels, and their samples.
#pragma once

#include "cpu/gemm/blocks.h"
#include "cpu/gemm/microkernel.h"
#include "ops/common/sampling.h"
#include "ops/deform_conv/cpu/kernels.h"
#include "ops/deform_conv/geometry.h"

namespace gradine::deform_conv {

/// Consecutive output pixels of one image.
struct PixelBlock {
  Index image;
  Index first;
  Index count;
  /// The first, counted through all images.
  Index start;
};

/// All output pixels, cut into blocks. Block `i` lies in image `i % images`.
class PixelBlocks {
 public:
  /// Ten tiles of rows repay the load of a panel of weights into L1, and 60 rows of a depth block
  /// leave most of L2 to the weights.
  static constexpr Index kRows = 10 * gemm::kTileRows;

  PixelBlocks(const Geometry& geometry, Index most)
      : images_(geometry.images),
        pixels_(geometry.out_pixels()),
        size_(round_up(even_part(pixels_, most), gemm::kTileRows)) {}

  /// The most pixels in a block.
  Index size() const { return size_; }
  Index count() const { return images_ * ceil_div(pixels_, size_); }
  PixelBlock operator[](Index i) const {
    const Index first = i / images_ * size_;
    return {i % images_, first, std::min(size_, pixels_ - first), i % images_ * pixels_ + first};
  }

 private:
  Index images_;
  Index pixels_;
  Index size_;
};

/// The channels from `begin` to `end`.
struct Channels {
  Index count() const { return end - begin; }

  /// Calls `visit(group, part)` for each group of `size` channels that has a part in these.
  template <class Visit>
  void by_group(Index size, const Visit& visit) const {
    for (Index group = begin / size; group * size < end; ++group) {
      visit(group, Channels{std::max(begin, group * size), std::min(end, (group + 1) * size)});
    }
  }

  Index begin;
  Index end;
};

/// As `parallel_for`, but items of little `work` (multiply-adds) share a task.
template <class Body>
void parallel_items(const Run& run, Index items, Index work, const Body& body) {
  parallel_products(run.context(), items, work, [&](Index begin, Index end, int worker) {
    for (Index i = begin; i < end; ++i) body(i, worker);
  });
}

/// The groups as the matrix products see them. A depthwise convolution is one lanewise product,
/// whose columns are all the channels and whose depth is one of them.
struct Grouping {
  explicit Grouping(const Geometry& geometry)
      : lanewise(geometry.group_channels() == 1 && geometry.group_filters() == 1),
        groups(lanewise ? 1 : geometry.groups) {}

  bool lanewise;
  Index groups;
};

/// The weights as the B of a product: [group, filter, channel, tap] seen row-major at `shape`, then
/// stored with the axes in `order`. That ends with filters or channels, as the depth, and the other
/// of the two gives the columns.
inline Buffer packed_weights(Planner& plan, const gemm::Microkernel& kernel, const Shape& shape,
                             const Dims& order) {
  const Buffer w = plan.input(kW, plan.input(kW).dtype());
  const auto depth_axis = static_cast<int>(order.back());
  return plan.converted(w.view(Spec(shape, w.dtype())), kernel.operands,
                        kernel.packed(order, 3 - depth_axis, depth_axis));
}

/// Finds and takes the samples of blocks.
template <class T>
class Sampler {
 public:
  /// Where a sample lies. `index` is its place in the mask, and `down` and `across` are the places
  /// of its offsets.
  struct Site {
    Neighbours<T> row;
    Neighbours<T> column;
    T mask;
    Index index;
    Index down;
    Index across;
  };

  /// A sampler that only locates has no need of x.
  Sampler(Planner& plan, bool reads_x)
      : geometry_(plan.signature()),
        gather_(Kernels<T>::get(plan.isa()).gather),
        x_(reads_x ? plan.input(kX, dtype_of<T>(), "nhwc") : Buffer()),
        offsets_(plan.input(kOffsets, dtype_of<T>())),
        mask_(plan.input(kMask, dtype_of<T>())) {}

  /// Calls `visit(i, site)` for each pixel of the block.
  template <class Visit>
  void for_sites(const Run& run, PixelBlock block, Index tap, Index offset_group,
                 const Visit& visit) const {
    const WindowAxis rows = geometry_.rows;
    const WindowAxis columns = geometry_.columns;
    const T* const offsets = run.data<const T>(offsets_);
    const T* const mask = run.data<const T>(mask_);
    const Index pixels = geometry_.out_pixels();
    const Index plane =
        (block.image * geometry_.offset_groups + offset_group) * geometry_.taps() + tap;
    const Index left = columns.input_at(0, tap % columns.kernel);
    Index top = rows.input_at(block.first / columns.out, tap / columns.kernel);
    for (Index i = 0, column = block.first % columns.out; i < block.count; ++i) {
      const Index index = plane * pixels + block.first + i;
      const Index down = index + plane * pixels;
      const T y = static_cast<T>(top) + offsets[down];
      const T x = static_cast<T>(left + column * columns.stride) + offsets[down + pixels];
      visit(i, Site{zero_padded_neighbours(y, rows.in), zero_padded_neighbours(x, columns.in),
                    mask ? mask[index] : 1, index, down, down + pixels});
      if (++column == columns.out) {
        column = 0;
        top += rows.stride;
      }
    }
  }

  std::span<const Sample<T>> locate(const Run& run, PixelBlock block, Index tap, Index offset_group,
                                    Sample<T>* samples) const {
    const Index width = geometry_.columns.in;
    for_sites(run, block, tap, offset_group, [&](Index i, const Site& site) {
      const Neighbours<T>& row = site.row;
      const Neighbours<T>& column = site.column;
      const T top = site.mask * row.low_weight;
      const T bottom = site.mask * row.high_weight;
      samples[i] = {{row.low * width + column.low, row.low * width + column.high,
                     row.high * width + column.low, row.high * width + column.high},
                    {top * column.low_weight, top * column.high_weight, bottom * column.low_weight,
                     bottom * column.high_weight},
                    row.counts && column.counts};
    });
    return {samples, static_cast<std::size_t>(block.count)};
  }

  /// The pixels of one image, from `channel` on.
  Rows<const T> image(const Run& run, Index image, Index channel) const {
    const T* const x = run.data<const T>(x_);
    const Index start = image * geometry_.in_pixels() * geometry_.channels + channel;
    return {x ? x + start : nullptr, geometry_.channels};
  }

  /// Fills a row of `to` for each pixel of the block with these channels of one tap. `samples` is
  /// scratch for a block.
  void gather(const Run& run, PixelBlock block, Index tap, Channels channels, Sample<T>* samples,
              Rows<T> to) const {
    channels.by_group(offset_group_channels(), [&](Index group, Channels part) {
      gather_(locate(run, block, tap, group, samples), part.count(),
              image(run, block.image, part.begin),
              {to.data + part.begin - channels.begin, to.stride});
    });
  }

  Index offset_group_channels() const { return geometry_.channels / geometry_.offset_groups; }

 private:
  Geometry geometry_;
  decltype(Kernels<T>::gather) gather_;
  Buffer x_;
  Buffer offsets_;
  Buffer mask_;
};

}  // namespace gradine::deform_conv
