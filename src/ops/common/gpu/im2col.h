// Convolutions as products with a column matrix, which exists only a stretch of rows at a time.
#pragma once

#include "gpu/engines/launch.h"
#include "gpu/engines/product.h"
#include "gpu/engines/reduction.h"

namespace gradine::gpu {

/// For each group, a row for each pixel and `depth` columns. It lies as [rows, groups, depth].
template <class T>
class ColumnMatrix {
 public:
  /// Adds the steps that fill a stretch, seen as [groups, rows, depth], or that use it.
  using Visit = std::function<void(const Buffer& stretch, Index first_row)>;

  ColumnMatrix(Planner& plan, Index rows, Index groups, Index depth, DType dtype)
      : plan_(plan),
        rows_(rows),
        groups_(groups),
        depth_(depth),
        stretch_rows_(
            std::min(rows, round_up(even_part(rows, kElements / groups / depth), kLibraryRows))),
        room_(plan.temporary(Spec({stretch_rows_, groups, depth}, dtype))) {}

  Index stretch_rows() const { return stretch_rows_; }

  /// `y` is the caller's. The weights are dense, as [G, O/G, depth] if `depth_last` and otherwise
  /// as [G, depth, O/G].
  void times_weights(const Visit& fill, const Buffer& weights, bool depth_last, const Buffer& bias,
                     const Buffer& y) const {
    const DType dtype = bias || room_.dtype() != y.dtype() ? dtype_of<T>() : stored_type<T>(y);
    const Buffer result = plan_.stand_in(y, dtype, Layout::channels_last(y.rank()));
    const Index filters = y.shape()[1] / groups_;
    const Buffer right =
        weights.view(Spec({groups_, depth_, filters}, weights.dtype(), depth_last ? "acb" : "abc"));
    for_stretches([&](const Buffer& stretch, Index first) {
      fill(stretch, first);
      gpu::add_product<T>(plan_, stretch, right, {}, rows_of(result, stretch, first));
    });
    add_bias<T>(plan_, result, bias, y);
  }

  /// `dw` is the caller's, and in `layout` it would be [G, O/G, depth].
  void weight_gradient(const Visit& fill, const Buffer& dy, const Buffer& dw,
                       const Layout& layout) const {
    const Buffer left = plan_.converted(dy, room_.dtype(), Layout::channels_last(dy.rank()));
    const Spec one({groups_, dy.shape()[1] / groups_, depth_}, dtype_of<T>());
    const Index stride = round_up(one.count(), kLibraryRows);
    const Index stretches = ceil_div(rows_, stretch_rows_);
    const Buffer sums = plan_.temporary(Spec({stretches, stride}, dtype_of<T>()));
    for_stretches([&](const Buffer& stretch, Index first) {
      fill(stretch, first);
      gpu::add_product<T>(plan_, rows_of(left, stretch, first).permuted({0, 2, 1}), stretch, {},
                          sums.view(one, first / stretch_rows_ * stride));
    });
    const Dims strides = joined({stride}, Spec(dw.shape(), dtype_of<T>(), layout).strides());
    gpu::add_reduction<T>(plan_, Reduction::sum,
                          sums.view(joined({stretches}, dw.shape()), strides), {0}, dw);
  }

  /// Fills each stretch with the gradient that reaches it from `dy`, which is dense and
  /// channels-last, through dense weights [G, O/G, depth].
  void gradient(const Buffer& dy, const Buffer& weights, const Visit& use) const {
    const Buffer right =
        weights.view(Spec({groups_, dy.shape()[1] / groups_, depth_}, weights.dtype()));
    for_stretches([&](const Buffer& stretch, Index first) {
      gpu::add_product<T>(plan_, rows_of(dy, stretch, first), right, {}, stretch);
      use(stretch, first);
    });
  }

 private:
  /// 128 MB in f32: the products are large enough for any GPU, and memory stays bounded.
  static constexpr Index kElements = 1 << 25;
  /// Stretches of a multiple of this keep the alignment that the libraries want.
  static constexpr Index kLibraryRows = 8;

  void for_stretches(const Visit& visit) const {
    for (Index first = 0; first < rows_; first += stretch_rows_) {
      const Index rows = std::min(stretch_rows_, rows_ - first);
      visit(room_.view(Spec({groups_, rows, depth_}, room_.dtype(), "bac")), first);
    }
  }

  /// The pixels of channels-last data that a stretch has rows for, as [groups, rows, channels].
  Buffer rows_of(const Buffer& data, const Buffer& stretch, Index first) const {
    const Index channels = data.shape()[1];
    return data.view(Spec({groups_, stretch.shape()[1], channels / groups_}, data.dtype(), "bac"),
                     first * channels);
  }

  Planner& plan_;
  Index rows_;
  Index groups_;
  Index depth_;
  Index stretch_rows_;
  Buffer room_;
};

}  // namespace gradine::gpu
