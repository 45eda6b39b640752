// Deformable im2col and col2im on a GPU. Data is channels-last, and the im2col matrix is [rows,
// groups, taps, channels]. Kernels work on one chunk of its rows. col2im is an ordered scatter.
#pragma once

#include "gpu/kernels/cell_lists.h"

namespace gradine::gpu {

/// A sample is a tap of a row in an offset group. They are numbered as [rows, offset groups, taps].
template <class T>
struct DeformSamples {
  struct Axis {
    Index in;
    Divisor out;
    Index stride;
    Index dilation;
    Index padding;
  };

  Axis down;
  Axis across;
  Divisor kernel_width;
  Divisor taps;
  Divisor offset_groups;
  Index channels;
  Divisor group_channels;
  /// Runs of this many channels lie in one group and one offset group. Each is cut into float4s.
  Index run_channels;
  Divisor run_float4s;
  /// The float4s of an offset group.
  Divisor float4s;
  /// log2 of the lanes that share a sample's float4s.
  int lane_bits;
  /// The offsets, the mask and their gradients are all channels-first, or all channels-last.
  bool are_offsets_planar;

  Index first_row;
  Index count;
  Reals<T> x{};
  Reals<T> offsets{};
  Reals<T> mask{};
  Reals<T> columns{};
};

/// Fills a chunk of the im2col matrix. A few lanes share each sample.
template <class T>
struct DeformableIm2col {
  DeformSamples<T> samples;

  GRADINE_DEVICE void operator()(const Thread& thread) const;
};

/// The gradients of the offsets and the mask, from that of the im2col matrix, likewise.
template <class T>
struct SampleGradients {
  /// Arithmetic bounds it: each channel has four corners, and several sums.
  static constexpr int kRegisters = 128;

  DeformSamples<T> samples;
  Reals<T> doffsets;
  Reals<T> dmask;

  GRADINE_DEVICE void operator()(const Thread& thread) const;
};

/// What a sample adds to the image.
template <class T>
struct CellEntry {
  /// Its row in the chunk and its tap, as a place in the columns.
  Index place;
  /// With the mask, for the pixels of its cell in row-major order.
  std::array<T, 4> weights;
};

/// Enters each sample in its cell. The cells are those of the chunk's images, as [images, height,
/// width, offset groups].
template <class T>
struct ListSamples {
  DeformSamples<T> samples;
  CellLists lists;
  Index first_image;
  CellEntry<T>* entries;

  GRADINE_DEVICE void operator()(const Thread& thread) const;
};

/// col2im as a gather. A thread for each cell (a pixel of an offset group) and float4 of channels.
template <class T>
struct GatherCells {
  DeformSamples<T> samples;
  CellLists lists;
  Index first_image;
  const CellEntry<T>* entries;
  Divisor width;
  Divisor height;
  /// True if other chunks add to dx too.
  bool adds;
  Reals<T> dx;

  GRADINE_DEVICE void operator()(const Thread& thread) const;
};

}  // namespace gradine::gpu
