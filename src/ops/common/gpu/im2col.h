// Convolution as im2col and a GEMM. The im2col matrix exists only one chunk of rows at a time.
#pragma once

#include "gpu/engines/launch.h"
#include "gpu/engines/product.h"
#include "gpu/engines/reduction.h"

namespace gradine::gpu {

/// A matrix for each group, with a row for each pixel and K = taps · channels columns. It is stored
/// as [rows, groups, K].
template <class T>
class Im2colMatrix {
 public:
  /// Adds the steps that fill a chunk, seen as [groups, rows, K], or that use it.
  using Visit = std::function<void(const Buffer& chunk, Index first_row)>;

  Im2colMatrix(Planner& plan, Index rows, Index groups, Index k, DType dtype)
      : plan_(plan),
        rows_(rows),
        groups_(groups),
        k_(k),
        chunk_rows_(
            std::min(rows, round_up(even_part(rows, kElements / groups / k), kLibraryRows))),
        scratch_(plan.temporary(Spec({chunk_rows_, groups, k}, dtype))) {}

  Index chunk_rows() const { return chunk_rows_; }

  /// y = matrix · weights + bias, where `y` has any type and layout. The weights are dense, as
  /// [G, O/G, K] if `k_last` and otherwise as [G, K, O/G].
  void times_weights(const Visit& fill, const Buffer& weights, bool k_last, const Buffer& bias,
                     const Buffer& y) const {
    const DType dtype = bias || scratch_.dtype() != y.dtype() ? dtype_of<T>() : stored_type<T>(y);
    const Buffer result = plan_.staging_buffer(y, dtype, Layout::channels_last(y.rank()));
    const Index filters = y.shape()[1] / groups_;
    const Buffer right =
        weights.view(Spec({groups_, k_, filters}, weights.dtype(), k_last ? "acb" : "abc"));
    for_chunks([&](const Buffer& chunk, Index first) {
      fill(chunk, first);
      gpu::add_product<T>(plan_, chunk, right, {}, rows_of(result, chunk, first));
    });
    add_bias(plan_, result, bias, y);
  }

  /// dw = dyᵀ · matrix, split along the rows by chunks. `dw` has any type and layout; in `layout`
  /// it would be [G, O/G, K].
  void weight_gradient(const Visit& fill, const Buffer& dy, const Buffer& dw,
                       const Layout& layout) const {
    const Buffer left = plan_.converted(dy, scratch_.dtype(), Layout::channels_last(dy.rank()));
    const Spec one({groups_, dy.shape()[1] / groups_, k_}, dtype_of<T>());
    const Index stride = round_up(one.count(), kLibraryRows);
    const Index chunks = ceil_div(rows_, chunk_rows_);
    const Buffer sums = plan_.temporary(Spec({chunks, stride}, dtype_of<T>()));
    for_chunks([&](const Buffer& chunk, Index first) {
      fill(chunk, first);
      gpu::add_product<T>(plan_, rows_of(left, chunk, first).permuted({0, 2, 1}), chunk, {},
                          sums.view(one, first / chunk_rows_ * stride));
    });
    const Dims strides = joined({stride}, Spec(dw.shape(), dtype_of<T>(), layout).strides());
    gpu::add_reduction<T>(plan_, Reduction::sum, sums.view(joined({chunks}, dw.shape()), strides),
                          {0}, dw);
  }

  /// Fills each chunk with the gradient that reaches it from `dy`, which is dense and
  /// channels-last, through dense weights [G, O/G, K].
  void gradient(const Buffer& dy, const Buffer& weights, const Visit& use) const {
    const Buffer right =
        weights.view(Spec({groups_, dy.shape()[1] / groups_, k_}, weights.dtype()));
    for_chunks([&](const Buffer& chunk, Index first) {
      gpu::add_product<T>(plan_, rows_of(dy, chunk, first), right, {}, chunk);
      use(chunk, first);
    });
  }

 private:
  /// 128 MB in f32: the products are large enough for any GPU, and memory stays bounded.
  static constexpr Index kElements = 1 << 25;
  /// Chunks of a multiple of this keep the alignment that the libraries want.
  static constexpr Index kLibraryRows = 8;

  void for_chunks(const Visit& visit) const {
    for (Index first = 0; first < rows_; first += chunk_rows_) {
      const Index rows = std::min(chunk_rows_, rows_ - first);
      visit(scratch_.view(Spec({groups_, rows, k_}, scratch_.dtype(), "bac")), first);
    }
  }

  /// The pixels of channels-last data that a chunk has rows for, as [groups, rows, channels].
  Buffer rows_of(const Buffer& data, const Buffer& chunk, Index first) const {
    const Index channels = data.shape()[1];
    return data.view(Spec({groups_, chunk.shape()[1], channels / groups_}, data.dtype(), "bac"),
                     first * channels);
  }

  Planner& plan_;
  Index rows_;
  Index groups_;
  Index k_;
  Index chunk_rows_;
  Buffer scratch_;
};

}  // namespace gradine::gpu
