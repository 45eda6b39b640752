// Both operators as one problem: each head of each query adds up its points on each level.
// `grid_sample` has one head, one level, one point and no weights, and its queries are the grid.
#pragma once

#include "ops/sampling/levels.h"
#include "ops/sampling/points.h"
#include "runtime/signature.h"

namespace gradine::sampling {

/// The inputs of `ms_deform_attn`. The image is the first of either operator's, and dy the last.
enum Inputs : std::uint8_t { kImage, kShapes, kStarts, kLocations, kWeights };
inline constexpr std::size_t kGrid = 1;
enum Gradients : std::uint8_t { kDimage, kDcoordinates, kDweights };

struct Sampling {
  /// Of a problem whose inputs have passed the checks.
  explicit Sampling(const Signature& call);

  /// Of one head of one query.
  Index points() const { return levels * level_points; }
  /// The input that holds the points.
  std::size_t coordinates() const { return is_attention ? std::size_t{kLocations} : kGrid; }

  bool is_attention;
  PointRule rule;
  Index images;
  Index pixels;
  Index queries;
  Index heads = 1;
  /// Of one head.
  Index channels;
  Index levels = 1;
  Index level_points = 1;
  /// The image of `grid_sample`.
  ImageLevel only_level;
};

/// As `read_levels`, but it throws `InvalidArgument`.
void check_levels(const Sampling& sizes, const Index* shapes, const Index* starts,
                  ImageLevel* levels);

}  // namespace gradine::sampling
