// Stencil microkernels: f32 arithmetic for the usual 2-D depthwise layers, on data in f32, bf16 or
// f16, and for dense layers of very few channels.
//
// A kernel walks along a few rows of y at once, for one vector of channels. Its registers hold the
// pixels of y that the present column of x meets: sums, or in a weight gradient the values of dy.
// So each pixel of y is loaded or stored once, and 16-bit data is converted on its way into the
// registers and out of them. No line is needed again after its own column, so it does little harm
// that pixels 1, 2 or 4 KB apart compete for a few sets of L1.
//
// The padding is skipped, and is no term of any sum. Offsets are in elements.
#pragma once

#include <gradine/dtype.h>

#include <cstdint>
#include <span>

#include "core/index.h"
#include "runtime/isa.h"

namespace gradine {

/// One row of the kernel, for one input channel.
struct StencilRow {
  /// Of the input that it meets in the band's first row.
  Index x;
  /// A bit for each row of the band in which that input lies inside the image.
  unsigned inside;
};

/// The shape of a few rows of y, or of a segment of them.
struct StencilBand {
  Index rows;
  Index columns;
  /// From one column to the next, and from the inputs or outputs of one row of y to the next's.
  Index x_step;
  Index y_step;
  Index x_pitch;
  Index y_pitch;
  /// The same in bytes for the prefetches of y, which go to y itself even where it is staged.
  Index fetch_step;
  Index fetch_pitch;
  /// The column of the first tap, and the number of columns in the image.
  Index first_input;
  Index inputs;
  /// From one row of x to the next, and those of its rows that the band above has not met.
  Index input_pitch;
  Index first_new_row;
  Index new_rows;
  std::span<const StencilRow> kernel_rows;
  /// For a square kernel, a bit for each row of x that lies in the image and meets the band.
  unsigned input_rows;
  /// The channels of a vector that exist. Only a dense layer may have fewer than the lanes.
  Index channels;
};

/// One vector of channels of a band.
struct StencilLine {
  /// At the first output's first tap, which may lie outside, and at that output.
  std::uintptr_t x;
  void* y;
  /// [kernel rows, taps, lanes], and a whole vector.
  float* w;
  const float* bias;
  /// The bytes from each access of x to what it prefetches, and what the first output prefetches.
  Index x_ahead;
  std::uintptr_t y_fetch;
};

/// What a kernel is specialised for.
struct StencilForm {
  DType dtype;
  /// Each value of x meets all lanes, and not only its own.
  bool is_dense;
  /// w += x·y, and not y = bias + x·w.
  bool is_gradient;
  /// Along a row.
  Index taps;
  Index stride;
  /// The kernel is 3 x 3, and has the same stride in height. It then stays in registers.
  bool is_square;

  bool operator==(const StencilForm&) const = default;
};

struct StencilKernel {
  StencilForm form;
  /// The most rows in a band.
  Index rows;
  void (*run)(const StencilBand& band, const StencilLine& line);
};

/// The bytes of each pixel of y that are staged at a time, and from one staged pixel to the next.
inline constexpr Index kStagedBytes = 4 * kCacheLine;
inline constexpr Index kStagedPitch = kStagedBytes + kCacheLine;

struct StencilKernels {
  Index lanes;
  /// There are none for plain scalars.
  std::span<const StencilKernel> list;
  /// Copies so many bytes of each staged pixel to y, whose pixels lie `step` bytes apart.
  void (*spread)(const std::byte* staged, Index pixels, Index bytes, std::byte* y, Index step);

  static const StencilKernels& get(Isa isa);
};

}  // namespace gradine
