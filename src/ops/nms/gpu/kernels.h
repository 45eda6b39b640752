// Non-maximum suppression on a GPU.
//
// The boxes are sorted by score and taken in waves. All warps compare a wave with the boxes that
// earlier waves kept, and with itself, which is nearly all the work. One warp then settles the wave
// from the bits that they leave. So memory goes with the number of boxes, not with its square.
#pragma once

#include "gpu/kernels/sort.h"

namespace gradine::gpu {

/// A warp holds a bit for each box of a wave, a word in each lane.
inline constexpr int kWaveBoxes = kLanes * kLanes;

template <class T>
struct RankedBox {
  alignas(16) std::array<T, 4> corners;
  Index label;
  Index row;
};

/// A thread for each box. It checks the box, and sets `keep` to -1.
template <class T>
struct KeyScores {
  Index count;
  const T* boxes;
  const T* scores;
  KeyedRow* order;
  Index* keep;
  Fault bad_box;

  GRADINE_DEVICE void operator()(const Thread& thread) const;
};

/// A thread for each box: it goes to its place in the order. `classes` may be null.
template <class T>
struct RankBoxes {
  Index count;
  const KeyedRow* order;
  const T* boxes;
  const Index* classes;
  RankedBox<T>* ranked;

  GRADINE_DEVICE void operator()(const Thread& thread) const;
};

template <class T>
struct Wave {
  const RankedBox<T>* boxes;
  int size;
  /// The boxes that have been kept, and their number before this wave, which is null for the first.
  RankedBox<T>* kept;
  const Index* earlier;
  /// [kWaveBoxes, kLanes]: the later boxes of the wave that a box suppresses. Its own bit says
  /// that an earlier wave suppresses it.
  std::uint32_t* overlaps;
};

/// A warp for each box of the wave.
template <class T>
struct CompareWave {
  Wave<T> wave;
  T threshold;

  GRADINE_DEVICE void operator()(const Thread& thread) const;
};

/// One warp.
template <class T>
struct SettleWave {
  Wave<T> wave;
  Index* keep;
  Index* count;

  GRADINE_DEVICE void operator()(const Thread& thread) const;
};

}  // namespace gradine::gpu
