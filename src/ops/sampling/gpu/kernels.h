// `grid_sample` and `ms_deform_attn` on a GPU. The image is [N, pixels, heads, channels] and the
// output [N, queries, heads, channels], so lanes run along the channels.
#pragma once

#include "gpu/kernels/cell_lists.h"
#include "ops/sampling/levels.h"
#include "ops/sampling/points.h"

namespace gradine::gpu {

/// Points are numbered as [N, queries, heads, levels, points of a level]. A row is one head of one
/// query.
template <class T>
struct PointSet {
  sampling::PointRule rule;
  Index pixels;
  Divisor queries;
  Divisor heads;
  Divisor levels;
  Divisor level_points;
  /// Of a row.
  Index points;
  Index channels;
  Divisor float4s;
  Index rows;
  /// It stands in for a table of levels that is null.
  sampling::ImageLevel only_level;

  const sampling::ImageLevel* table = nullptr;
  Reals<T> image{};
  Reals<T> coordinates{};
  Reals<T> weights{};
};

/// One thread fills the table of levels. Those from a faulty one on are left empty.
struct ReadLevels {
  const Index* shapes;
  const Index* starts;
  Index levels;
  Index pixels;
  sampling::ImageLevel* table;
  std::array<Fault, sampling::kLevelFaults.size()> faults;

  GRADINE_DEVICE void operator()(const Thread& thread) const;
};

/// A thread for each row and float4 of channels.
template <class T>
struct SamplePoints {
  PointSet<T> set;
  Reals<T> y;

  GRADINE_DEVICE void operator()(const Thread& thread) const;
};

/// 2 to the power `lane_bits` lanes share a point.
template <class T>
struct PointGradients {
  /// Arithmetic bounds it: each channel has four corners, and several sums.
  static constexpr int kRegisters = 128;

  PointSet<T> set;
  int lane_bits;
  Reals<T> dy;
  Reals<T> dcoordinates;
  Reals<T> dweights;

  GRADINE_DEVICE void operator()(const Thread& thread) const;
};

/// The weights of the rows and of the columns from a point's cell on.
template <class T>
struct PointShares {
  std::array<T, 4> down;
  std::array<T, 4> across;
};

/// Enters each point in its cell. The cells are [N, pixels, heads].
template <class T>
struct ListPoints {
  PointSet<T> set;
  CellLists lists;
  PointShares<T>* shares;

  GRADINE_DEVICE void operator()(const Thread& thread) const;
};

/// The image's gradient. A thread for each cell and float4 of channels.
template <class T>
struct GatherPoints {
  PointSet<T> set;
  CellLists lists;
  const PointShares<T>* shares;
  Divisor pixels;
  Divisor row_points;
  Reals<T> dy;
  Reals<T> dimage;

  GRADINE_DEVICE void operator()(const Thread& thread) const;
};

}  // namespace gradine::gpu
