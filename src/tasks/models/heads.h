// The layers that make a detector or a segmenter of a backbone.
#pragma once

#include <gradine/io/heads.h>

namespace gradine::tasks {

/// A head's inputs are the values of `maps()`. Its state is named "pyramid…", "boxes…" and
/// "classes…".
class DenseHead : public nn::MultiLayer {
 public:
  /// The layer that has a row for each class.
  static constexpr std::string_view kClassLayer = "classes.output";

  /// Those of the backbone's that it uses, from the finest to the coarsest.
  virtual const std::vector<io::FeatureMap>& maps() const = 0;
  /// The height and the width at which it works.
  virtual Shape grid() const = 0;
};

struct HeadPlan {
  /// All of the backbone's.
  std::vector<io::FeatureMap> maps;
  /// [C, H, W].
  Shape picture;
  std::int64_t classes = 0;
  /// The pixels across a cell of its grid, roughly.
  std::int64_t stride = 8;
  std::uint64_t seed = 0;
};

/// Anchor-free: each cell gives logits, and the distances to its object's four sides. These start
/// at those of a square with this side, in pixels.
std::unique_ptr<DenseHead> make_box_head(const HeadPlan& plan, double usual_side);
/// Logits [N, classes, H, W].
std::unique_ptr<DenseHead> make_mask_head(const HeadPlan& plan);

}  // namespace gradine::tasks
