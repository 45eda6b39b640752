// What the forward and backward passes share: blocks of output pixels, and their samples.
#pragma once

#include "cpu/engines/scatter/kernels.h"
#include "cpu/gemm/blocks.h"
#include "cpu/gemm/microkernel.h"
#include "cpu/gemm/scaled.h"
#include "ops/common/sampling.h"
#include "ops/deform_conv/geometry.h"

namespace gradine::deform_conv {

using namespace ordered_scatter;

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
  /// The most in any block.
  static constexpr Index kMost = 4 * kRows;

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

/// The weights as the B of products: [group, filter, channel, tap] seen row-major at `shape`.
class PackedWeights {
 public:
  /// `order` has `batch_rank` axes that choose a matrix, then its columns and then its depth.
  PackedWeights(Planner& plan, const gemm::Microkernel& kernel, const Shape& shape,
                const Dims& order, int batch_rank) {
    const Buffer given = plan.input(kW, plan.input(kW).dtype());
    const Buffer w = given.view(Spec(shape, given.dtype())).permuted(order);
    if (kernel.is_scaled()) {
      scaled_ = {plan, kernel, w, batch_rank};
    } else {
      plain_ = plan.converted(w, kernel.operands,
                              kernel.packed(identity_order(w.rank()), batch_rank, w.rank() - 1));
    }
  }

  gemm::Operand from(const Run& run, const Dims& matrix, Index column) const {
    if (scaled_) return scaled_.from(run, matrix, column);
    const Dims depth = Dims::filled(plain_.rank() - matrix.size() - 1, 0);
    return {.data = run.at(plain_, plain_.offset(joined(joined(matrix, {column}), depth))),
            .panel_stride = plain_.strides()[matrix.size()]};
  }

 private:
  Buffer plain_;
  gemm::ScaledPanels scaled_;
};

/// The samples of one tap of a block, with the mask in their weights.
template <class T, Index kCapacity>
struct Samples {
  Quads<T> quads(PixelBlock block) const { return {pixels.data(), weights.data(), block.count}; }

  std::array<Quad<std::int32_t>, kCapacity> pixels;
  std::array<Quad<T>, kCapacity> weights;
};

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
        gather_(Kernels<T>::get(plan.isa()).of_quads.gather),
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

  template <Index kCapacity>
  Quads<T> locate(const Run& run, PixelBlock block, Index tap, Index offset_group,
                  Samples<T, kCapacity>& samples) const {
    const Index width = geometry_.columns.in;
    for_sites(run, block, tap, offset_group, [&](Index i, const Site& site) {
      const Neighbours<T>& row = site.row;
      const Neighbours<T>& column = site.column;
      const T top = site.mask * row.low_weight;
      const T bottom = site.mask * row.high_weight;
      const auto pixel = [&](int term, Index down, Index across) {
        return row.counts && column.counts ? static_cast<std::int32_t>(down * width + across)
                                           : outside_pixel(term);
      };
      samples.pixels[i] = {pixel(0, row.low, column.low), pixel(1, row.low, column.high),
                           pixel(2, row.high, column.low), pixel(3, row.high, column.high)};
      samples.weights[i] = {top * column.low_weight, top * column.high_weight,
                            bottom * column.low_weight, bottom * column.high_weight};
    });
    return samples.quads(block);
  }

  /// The pixels of one image, from `channel` on.
  Rows<const T> image(const Run& run, Index image, Index channel) const {
    const T* const x = run.data<const T>(x_);
    const Index start = image * geometry_.in_pixels() * geometry_.channels + channel;
    return {x ? x + start : nullptr, geometry_.channels};
  }

  /// Fills a row of `to` for each pixel of the block with these channels of one tap.
  void gather(const Run& run, PixelBlock block, Index tap, Channels channels, Rows<T> to) const {
    Samples<T, PixelBlocks::kMost> samples;
    channels.by_group(offset_group_channels(), [&](Index group, Channels part) {
      gather_(locate(run, block, tap, group, samples), part.count(),
              image(run, block.image, part.begin),
              {to.data + part.begin - channels.begin, to.stride});
    });
  }

  Index offset_group_channels() const { return geometry_.channels / geometry_.offset_groups; }

 private:
  Geometry geometry_;
  decltype(Kernels<T>::OfQuads::gather) gather_;
  Buffer x_;
  Buffer offsets_;
  Buffer mask_;
};

}  // namespace gradine::deform_conv
