// The three ways to convolve on a GPU.
#pragma once

#include "gpu/engines/launch.h"
#include "ops/conv/shape.h"

namespace gradine::gpu {

/// The caller's tensors on the convolution's sides. None is empty. The weights have no blocks, and
/// are seen as [G, O/G, I/G, depth, height, width]. The bias broadcasts to the result.
struct ConvBuffers {
  Buffer x{};
  Buffer w{};
  Buffer y{};
  Buffer bias{};
};

/// Weights in these orders are [G, O/G, taps, I/G] and [G, taps, O/G, I/G].
inline Layout filters_last() { return Layout::ordered({0, 1, 3, 4, 5, 2}); }
inline Layout taps_first() { return Layout::ordered({0, 3, 4, 5, 1, 2}); }

/// True if each output pixel reads the input pixel at its own place, and no other.
inline bool is_pointwise(const ConvShape& shape) {
  return std::ranges::all_of(shape.window, [](const WindowAxis& axis) {
    return axis.kernel == 1 && axis.stride == 1 && axis.pad_begin == 0 && axis.in == axis.out;
  });
}

inline constexpr std::string_view kIm2colGemmName = "columns";

/// The back end's convolution library.
template <class T>
struct LibraryConvolution {
  static Support supports(const ConvProblem& problem);
  /// As `Implementation::weights`.
  static Spec weights(const ConvProblem& problem);
  static void plan(Planner& plan, const ConvProblem& problem, const ConvBuffers& buffers);
};

template <class T>
struct Depthwise {
  static Support supports(const ConvProblem& problem);
  static void plan(Planner& plan, const ConvProblem& problem, const ConvBuffers& buffers);
};

/// im2col, a chunk of rows at a time, and a GEMM with the weights or with dy. It takes every
/// problem.
template <class T>
struct Im2colGemm {
  static Support supports(const ConvProblem& /*problem*/) { return kSupported; }
  static void plan(Planner& plan, const ConvProblem& problem, const ConvBuffers& buffers);
};

}  // namespace gradine::gpu
