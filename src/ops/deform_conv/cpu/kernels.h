// Bilinear sampling along the channels of a channels-last image.
#pragma once

#include "core/index.h"
#include "runtime/isa.h"

namespace gradine::deform_conv {

/// One value for each of top left, top right, bottom left and bottom right.
template <class T>
using Corners = std::array<T, 4>;

template <class T>
struct Sample {
  /// Row-major positions in the image.
  Corners<Index> pixels;
  /// With the mask in them.
  Corners<T> weights;
  /// False outside the image, where no pixel is touched and the weights are 0 or NaN.
  bool counts;
};

/// Channels that are contiguous, in rows that lie `stride` apart: a row for each pixel of an
/// image, or for each sample.
template <class T>
struct Rows {
  T* operator[](Index row) const { return data + row * stride; }

  T* data;
  Index stride;
};

template <class T>
struct Kernels {
  using Samples = std::span<const Sample<T>>;

  /// Sets each row of `to` to its sample of `image`.
  void (*gather)(Samples samples, Index channels, Rows<const T> image, Rows<T> to);
  /// The adjoint: adds each row of `from` to its sample's pixels, in order.
  void (*scatter)(Samples samples, Index channels, Rows<const T> from, Rows<T> image);
  /// The dot products of each row of `rows` with its sample's four pixels; 0 outside the image.
  void (*correlate)(Samples samples, Index channels, Rows<const T> image, Rows<const T> rows,
                    Corners<T>* to);

  static const Kernels& get(Isa isa);
};

}  // namespace gradine::deform_conv
