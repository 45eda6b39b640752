// The walk of the microkernels in stencil_kernels.h over y, which all three passes share.
#pragma once

#include "ops/conv/cpu/grouped/stencil_kernels.h"
#include "ops/conv/cpu/grouped/tasks.h"

namespace gradine {

/// The most kernel rows over all input channels of a dense layer.
inline constexpr Index kMostStencilRows = 32;

class StencilSweep final : public BandTasks<float> {
 public:
  /// Whether there are microkernels for all phases of the problem, with its tensors as they are.
  static bool supports(const Correlation& whole, ConvPass pass, Isa isa);

  StencilSweep(const Correlation& whole, ConvPass pass, Isa isa);

  Index bands() const override { return bands_.product(); }

 private:
  struct Phase {
    const StencilKernel* kernel;
    Window window;
    Pixel y_strides;
    /// Where its pixels begin in y, and its taps in a packed line.
    Index y;
    Index w;
  };

  /// The offsets of a band's first tap in x, and of its first pixel in y.
  struct Origin {
    Index x;
    Index y;
  };

  Index reserve(Planner& plan, Index tasks) override;
  void sweep(const Task& task) const override;
  Index list_pixels(Index band, Index* offsets) const override;

  /// The band's pixels in the first phase, which has the most.
  SpatialTile box_of(Index band) const;
  /// `next` is the band that follows.
  void sweep_phase(const Task& task, const Phase& phase, const SpatialTile& box,
                   const SpatialTile& next) const;
  void sweep_lines(const Task& task, const Phase& phase, const StencilBand& band, Origin origin,
                   Origin next) const;

  const StencilKernels* kernels_;
  std::vector<Phase> phases_;
  Pixel x_strides_;
  /// The bytes of an element of x and y.
  Index element_;
  /// Whether a line of y falls in the same one or two sets of L1 in all pixels. Stores that follow
  /// each other into one set take twice as long as all else, so they go through `staging_`.
  bool is_crowded_;
  WorkerBuffer<std::byte> staging_;
  Index band_rows_ = 0;
  Index band_columns_ = 0;
  /// Images, blocks of rows, segments.
  Shape bands_;
};

}  // namespace gradine
