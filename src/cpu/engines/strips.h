// The engine of pooling and resizing: it cuts a gather into strips and hands them to threads.
#pragma once

#include <memory>

#include "core/window_axis.h"
#include "cpu/engines/strip.h"
#include "runtime/planner.h"

namespace gradine {

/// A layout that strips can be cut from, dense [planes, spatial, channels], which `x` reaches at
/// the least cost. Where channels are few, the batch joins them.
struct PixelLayout {
  explicit PixelLayout(const Spec& x);

  Layout layout;
  Index planes;
  Index channels;
};

/// One spatial axis of a gather.
struct StripAxis {
  Index sources = 1;
  Index targets = 1;
  /// The sources of a target.
  std::function<Span(Index target)> span;
  /// A bound on the count of a span, and the step within it.
  Index most = 1;
  Index step = 1;
};

using StripAxes = std::array<StripAxis, kSpatialAxes>;

class Strips {
 public:
  Strips(const PixelLayout& pixels, StripAxes axes);

  /// Calls `visit` on strips that hold each target once.
  template <class Visit>
  void for_each(const Context& context, const Visit& visit) const {
    parallel_ranges(context, grid_.product(), cost_ * width_, [&](Index begin, Index end) {
      std::array<Span, kMostWidth> storage;
      std::span<const Span> widths;
      Dims at = unravel(begin, grid_);
      Strip next = strip(at);
      for (Index i = begin, column = -1; i < end; ++i) {
        if (column != at[0]) {
          column = at[0];
          widths = column == 0 ? first_widths_ : widths_of(column, storage);
        }
        Strip now = next;
        now.widths = widths;
        advance(at, grid_);
        next = strip(at);
        if (fetches_) queue_prefetch(next, now);
        visit(now);
      }
    });
  }

 private:
  /// The spans of a strip lie on the stack.
  static constexpr Index kMostWidth = 128;

  std::span<const Span> widths_of(Index column, std::span<Span> storage) const;
  /// All but the widths and what follows.
  Strip strip(const Dims& at) const;
  /// Tells `now` about the memory of `next`, which is taken to have the same columns.
  void queue_prefetch(const Strip& next, Strip& now) const;

  /// Copies share them, since spans may point into them.
  std::shared_ptr<const StripAxes> axes_;
  Index channels_;
  /// The time that one target takes, in elements of memory traffic.
  Index cost_;
  Index width_;
  bool fetches_;
  /// Columns, planes, layers and rows of strips. So the rows of a task share their spans of width.
  Shape grid_;
  /// Those of the first column, which is mostly the only one.
  std::vector<Span> first_widths_;
};

/// Adds the step that gives `kernel` every strip, with the memory of the buffers.
template <class... Elements, class... Buffers>
void add_strips(Planner& plan, const PixelLayout& pixels, const StripAxes& axes,
                void (*kernel)(const Strip&, Elements*...), const Buffers&... buffers) {
  plan.step([strips = Strips(pixels, axes), kernel, buffers...](const Run& run) {
    strips.for_each(run.context(),
                    std::bind(kernel, std::placeholders::_1, run.data<Elements>(buffers)...));
  });
}

}  // namespace gradine
