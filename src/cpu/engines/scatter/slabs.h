// How the ordered-scatter engine cuts its work.
//
// A slab is one image in a few channels that share their samples: one, `kNarrowChannels`, or up to
// `kMostVectors` whole vectors. A worker holds it channels-last, in L2 if it fits. A task owns a
// slab of the image's gradient, or a band of its pixels, and visits all outputs in a fixed order.
// So each pixel gets the same terms in the same order whoever holds it, with no atomics.
#pragma once

#include "cpu/engines/scatter/kernels.h"
#include "runtime/planner.h"

namespace gradine::ordered_scatter {

/// The channels of the fewest even slabs of whole vectors.
constexpr Index slab_width(Index channels, Index lanes, Index most_vectors = kMostVectors) {
  return even_part(ceil_div(channels, lanes), most_vectors) * lanes;
}

/// Which of a slab's tasks this is.
struct Band {
  /// Its part of `total` pixels, rows or outputs.
  Range of(Index total) const { return {number * total / count, (number + 1) * total / count}; }

  Index number = 0;
  Index count = 1;
};

class SlabTasks {
 public:
  /// A slab's bands repeat some of its work, so more of them would gain little.
  static constexpr Index kMostBands = 4;

  SlabTasks() = default;
  /// `cost` is the time of all work, in elements of memory traffic.
  SlabTasks(Index slabs, double cost, Index most_bands = kMostBands)
      : slabs_(slabs), most_bands_(most_bands), is_small_(cost < 2 * kTaskElements) {}

  /// For `Planner::worker_scratch`.
  Index most() const { return is_small_ ? 1 : slabs_ * most_bands_; }

  /// Calls `body(slab, band, worker)` in parallel. Slabs are cut only if threads outnumber them.
  template <class Body>
  void for_each(const Run& run, const Body& body) const {
    if (is_small_) {
      for (Index slab = 0; slab < slabs_; ++slab) body(slab, Band(), 0);
      return;
    }
    const Index wanted = ceil_div(thread_count(run.context()), std::max<Index>(slabs_, 1));
    const Index bands = std::min(wanted, most_bands_);
    parallel_for(run.context(), slabs_ * bands, [&](Index task, int worker) {
      body(task / bands, Band{task % bands, bands}, worker);
    });
  }

 private:
  Index slabs_ = 0;
  Index most_bands_ = 1;
  bool is_small_ = true;
};

/// Each worker's scratch for the `Sums` of a slab.
template <class T>
class SlabSums {
 public:
  SlabSums(Planner& plan, const SlabTasks& tasks, Index pixels, Index width)
      : width_(width),
        counts_(plan.worker_scratch<std::uint16_t>(pixels, tasks.most())),
        totals_(plan.worker_scratch<T>(checked_mul(pixels, width), tasks.most())) {}

  /// Sets a band of the pixels of `slab` to the sums of what `scatter(sums)` adds.
  template <class Scatter>
  void sum(const Run& run, int worker, T* slab, Range band, const Scatter& scatter) const {
    bool has_totals = false;
    const Sums<T> sums{
        {slab, width_}, band, run.data(counts_, worker), run.data(totals_, worker), &has_totals};
    std::fill_n(sums.image[band.begin], band.size() * width_, T{0});
    std::fill_n(sums.counts + band.begin, band.size(), 0);
    scatter(sums);
    for (Index pixel = band.begin; has_totals && pixel < band.end; ++pixel) {
      if (sums.counts[pixel] < Sums<T>::kBlock) continue;
      for (Index i = pixel * width_; i < (pixel + 1) * width_; ++i) slab[i] += sums.totals[i];
    }
  }

 private:
  Index width_;
  WorkerBuffer<std::uint16_t> counts_;
  WorkerBuffer<T> totals_;
};

}  // namespace gradine::ordered_scatter
