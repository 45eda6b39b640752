// What an algorithm for convolution is given. It is a class template over the type T of its
// arithmetic, listed in operators.cpp:
//
//     static Support supports(const ConvCall&);
//     static bool is_preferred(const ConvCall&);  // If it takes problems at which it is slow.
//     static constexpr bool kConverts = true;  // If it takes data in any type.
//     static constexpr bool kHasOwnParts = true;  // If it calls `Correlation::statistics`.
//     static void forward(Planner&, const Correlation&);
//     static void backward_data(Planner&, const Correlation&);
//     static void backward_weights(Planner&, const WeightGradient&);
//
// Data is seen as [N, C, depth, height, width], is channels-last, and is in T unless the algorithm
// converts. Weights are seen as [G, O/G, I/G, depth, height, width], in any type and at any
// strides.
#pragma once

#include "cpu/gemm/blocks.h"
#include "ops/conv/shape.h"
#include "runtime/operator.h"

namespace gradine {

/// What the choice of an algorithm goes by.
struct ConvCall {
  ConvShape shape;
  ConvPass pass;
  Precision precision;
  /// The caller's weights, or their gradient.
  Spec w;
};

/// An algorithm as an implementation of an operator, whose calls `kCall` describes.
template <template <class> class Algorithm, ConvCall (*kCall)(const Signature&)>
Implementation conv_implementation(std::string_view name, PlanFunction f32, PlanFunction f64) {
  Implementation result{name, by_type(std::move(f32), std::move(f64))};
  result.supports = [](const Signature& call) {
    const bool is_f64 = call.compute_type() == DType::f64;
    return (is_f64 ? Algorithm<double>::supports : Algorithm<float>::supports)(kCall(call));
  };
  if constexpr (requires { Algorithm<float>::is_preferred; }) {
    result.is_preferred = [](const Signature& call) {
      return Algorithm<float>::is_preferred(kCall(call));
    };
  }
  return result;
}

/// Outputs that a task has just written in full.
struct Finished {
  /// The number of the part of y that they are. The parts depend on the shape alone.
  Index part;
  /// Offsets in y, from `origin`.
  std::span<const Index> pixels;
  Block channels;
  Index origin = 0;
};

using Epilogue = std::function<void(const Run&, const Finished&)>;

/// Overwrites y. For a data gradient, the window is the convolution's, x is dy, y is dx, and the
/// weights' O and I are exchanged. Code that serves all three passes also takes a weight gradient
/// in this form, with dy as y and dw as w.
struct Correlation {
  Window window;
  Buffer x;
  Buffer w;
  /// Contiguous and in T, or left out.
  Buffer bias;
  Buffer y;
  /// The window's first tap takes the last weight. Tables do this for free, and a copy would not.
  bool flipped = false;
  /// The algorithms for dense layers call it for each output once, and Winograd's again for those
  /// that its guard overwrites.
  Epilogue epilogue{};
  /// Takes the number of parts, and returns what measures a part after the epilogue. That only
  /// reads y, so it may be called again. Algorithms other than the GEMM's, whose parts are boxes,
  /// ask it.
  std::function<Epilogue(Index parts)> statistics{};

  Index groups() const { return w.shape()[0]; }
  Index out_channels() const { return w.shape()[1]; }
  Index in_channels() const { return w.shape()[2]; }
};

/// A data gradient as flipped correlations at stride 1, one for each phase of the strides. Each
/// has its own pixels of dx, a stride apart. Their padding may be negative, and their taps none.
std::vector<Correlation> phases_of(const Correlation& data_gradient);

/// The order of the weights' axes in memory, but with output channels last, as kernels want them.
/// Between the two there is one plain transposition at most.
Dims outputs_last(const Spec& w);

/// The offsets of a filter's taps, in row-major order.
std::vector<Index> tap_offsets(const Spec& w);

/// True for weights such as `oihw`, and false for those such as `ohwi` or with no taps.
inline bool has_taps_innermost(const Spec& w) { return w.strides()[2] != 1 && w.count() > 0; }

/// A view of weights in which the first tap is the last.
Buffer with_reversed_taps(const Buffer& w);

/// Neither x nor dy is empty. `dw` may accumulate, so write it by a copy or a reduction.
struct WeightGradient {
  ConvShape shape;
  Buffer x;
  Buffer dy;
  Buffer dw;
};

/// The caller's tensors, in any type and layout, as an algorithm that computes in `dtype` takes
/// them. Results are copied back when the algorithm's steps have been added. One that reads bf16
/// sums in f32, and rounds only into a bf16 result that it may overwrite.
class ConvStaging {
 public:
  /// An algorithm that `converts` gets channels-last data in the type that it has.
  ConvStaging(Planner& plan, const ConvShape& shape, DType dtype, bool converts = false)
      : plan_(plan), shape_(shape), dtype_(dtype), converts_(converts) {}

  using Correlate = const std::function<void(Planner&, const Correlation&)>&;
  void forward(Correlate algorithm, const Buffer& x, const Buffer& w, const Buffer& bias,
               const Buffer& y) const;
  /// `bias` is added to the result, for transposed convolution.
  void backward_data(Correlate algorithm, const Buffer& dy, const Buffer& w, const Buffer& bias,
                     const Buffer& dx) const;
  void backward_weights(void (*algorithm)(Planner&, const WeightGradient&), const Buffer& x,
                        const Buffer& dy, const Buffer& dw) const;

  DType dtype() const { return dtype_; }
  DType sum_type() const { return dtype_ == DType::bf16 ? DType::f32 : dtype_; }

 private:
  void correlate(Correlate algorithm, const Buffer& x, const Buffer& grouped_w, const Buffer& bias,
                 const Buffer& y) const;
  Layout channels_last() const { return Layout::channels_last(shape_.axes + 2); }
  bool takes(const Buffer& data) const;
  Buffer staged(const Buffer& data) const;
  Buffer in_three_axes(const Buffer& data) const;

  Planner& plan_;
  ConvShape shape_;
  DType dtype_;
  bool converts_;
};

}  // namespace gradine
