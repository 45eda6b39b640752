// Layer and RMS norm.
#include "ops/norm/gpu/slopes-inl.h"

namespace gradine::gpu {
namespace {

template <class T>
GRADINE_DEVICE Float4<T> parameters_or(const Reals<T>& from, const Piece& piece,
                                       std::type_identity_t<T> otherwise) {
  return from ? load_float4(from, piece.first, piece.count)
              : float4_of([&](int) { return otherwise; });
}

/// The row's sums of `g(piece, x - center)`, and of its products with x - center.
template <class T, class G>
GRADINE_DEVICE norm::Slopes row_slopes(const LineMember& row, const Reals<T>& x, T center,
                                       TeamScratch<norm::Slopes>& scratch, const G& g) {
  Sum<T> sum;
  Sum<T> product;
  row.for_each_piece([&](const Piece& piece) {
    const Float4<T> xs = row.load(x, piece);
    const Float4<T> deviations = float4_of([&](int i) { return xs[i] - center; });
    const Float4<T> gs = g(piece, deviations);
    sum.add(float4_sum(piece.count, [&](int i) { return gs[i]; }));
    product.add(float4_sum(piece.count, [&](int i) { return gs[i] * deviations[i]; }));
  });
  return row.reduce(norm::Slopes{sum.value(), product.value()}, scratch, JoinSlopes());
}

}  // namespace

template <class T>
GRADINE_DEVICE void NormalizeRows<T>::operator()(const Thread& thread, Shared& scratch) const {
  const LineMember row(thread, rows);
  const auto sample = [&](Index fifths) { return load(x, row.offset(rows.size * fifths / 5)); };
  const T center = centered && row.exists() && rows.size > 0 ? center_from(sample) : 0;
  const norm::Slopes sums =
      row_slopes(row, x, center, scratch,
                 [](const Piece&, const Float4<T>& deviations) { return deviations; });
  const norm::Moments moments{static_cast<double>(rows.size), center, centered ? sums.sum : 0,
                              sums.product};
  const double inverse = norm::inverse_deviation_of(moments.variance(), parameters.epsilon);
  if (row.leads()) {
    store_if_wanted(parameters.mean, row.team(), moments.mean());
    store_if_wanted(parameters.inverse, row.team(), inverse);
  }

  const norm::Affine<T> affine = norm::normalizer<T>(moments.mean(), inverse, 0);
  row.for_each_piece([&](const Piece& piece) {
    const Float4<T> xs = row.load(x, piece);
    const Float4<T> scales = parameters_or(parameters.scale, piece, 1);
    const Float4<T> biases = parameters_or(parameters.bias, piece, 0);
    row.store(y, piece, float4_of([&](int i) {
                return std::fma(mapped(affine, xs[i]), scales[i], biases[i]);
              }));
  });
}

template <class T>
GRADINE_DEVICE void DifferentiateRows<T>::operator()(const Thread& thread, Shared& scratch) const {
  const LineMember row(thread, rows);
  const T mean = row.exists() ? load(saved.mean, row.team()) : 0;
  const T inverse = row.exists() ? load(saved.inverse, row.team()) : 0;
  const auto scaled_dy = [&](const Piece& piece) {
    const Float4<T> dys = row.load(saved.dy, piece);
    const Float4<T> scales = parameters_or(saved.scale, piece, 1);
    return float4_of([&](int i) { return dys[i] * scales[i]; });
  };
  const norm::Slopes sums =
      row_slopes(row, saved.x, mean, scratch,
                 [&](const Piece& piece, const Float4<T>&) { return scaled_dy(piece); });

  const auto affine = norm::differentiator({centered ? sums.sum : 0, sums.product},
                                           static_cast<double>(rows.size), mean, inverse);
  row.for_each_piece([&](const Piece& piece) {
    const Float4<T> xs = row.load(saved.x, piece);
    const Float4<T> gs = scaled_dy(piece);
    row.store(dx, piece, float4_of([&](int i) {
                return std::fma(gs[i], affine.gain, mapped(affine, xs[i]));
              }));
  });
}

KernelTable row_norm_kernels() { return real_kernels<NormalizeRows, DifferentiateRows>(); }

}  // namespace gradine::gpu
