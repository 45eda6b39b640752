#include "ops/conv/cpu/im2col/im2col.h"

#include "cpu/gemm/driver.h"

namespace gradine {
namespace {

Index pixels_of(const ConvShape& shape) { return shape.y_shape().product() / shape.out_channels; }

bool is_oihw(const Spec& w) { return w == Spec(w.shape(), w.dtype()); }

}  // namespace

template <class T>
Support Im2colConv<T>::supports(const ConvCall& call) {
  const auto& [shape, pass, precision, w] = call;
  // These bound a block of the column matrix, and the weight gradient's one chain of sums.
  constexpr Index kMostTaps = 49;
  constexpr Index kMostPixels = 1024;
  if (shape.x_shape().product() == 0 || shape.y_shape().product() == 0) return "it needs data";
  if (shape.groups > 1 || shape.taps() > kMostTaps || pixels_of(shape) > kMostPixels) {
    return "it needs one group, a small kernel and few pixels";
  }
  const bool is_ohwi = w.rank() == shape.axes + 2 &&
                       w == Spec(w.shape(), w.dtype(), Layout::channels_last(w.rank()));
  if (w.dtype() != dtype_of<T>() || !(is_oihw(w) || is_ohwi)) {
    return "it needs oihw or ohwi weights, in the type of its sums";
  }
  return kSupported;
}

template <class T>
bool Im2colConv<T>::is_preferred(const ConvCall& call) {
  const auto& [shape, pass, precision, w] = call;
  constexpr Index kFewestChannels = 64;
  if (std::min(shape.in_channels, shape.out_channels) < kFewestChannels) return false;
  if (pass == ConvPass::backward_weights) {
    // It saves a transposition of dw, and costs one of dy.
    constexpr Index kFewestWeights = 32 << 10;
    constexpr Index kWeightsAPixel = 128;
    return w.count() >= std::max(kFewestWeights, kWeightsAPixel * pixels_of(shape));
  }
  // Weights whose results lie side by side are packed by a plain copy, and are a poor A.
  const bool is_backward = pass == ConvPass::backward_data;
  if (is_backward && (!is_oihw(w) || shape.taps() == 1)) return false;
  const Index results = is_backward ? shape.in_channels : shape.out_channels;
  return gemm::is_better_transposed(pixels_of(shape), results, w.count() / results);
}

template Support Im2colConv<float>::supports(const ConvCall&);
template Support Im2colConv<double>::supports(const ConvCall&);
template bool Im2colConv<float>::is_preferred(const ConvCall&);
template bool Im2colConv<double>::is_preferred(const ConvCall&);

}  // namespace gradine
