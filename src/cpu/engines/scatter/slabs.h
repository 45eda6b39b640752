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

/// Each worker's scratch for a slab of `width` values a pixel, with spare pixels before it.
template <class T>
class SlabScratch {
 public:
  SlabScratch() = default;
  SlabScratch(Planner& plan, const SlabTasks& tasks, Index pixels, Index width)
      : spare_(round_up(kSparePixels * width, kCacheLine / sizeof(T))),
        memory_(plan.worker_scratch<T>(spare_ + checked_mul(pixels, width), tasks.most())) {}

  /// Zeroes the spare pixels, and returns pixel 0.
  T* open(const Run& run, int worker) const {
    return std::fill_n(run.data(memory_, worker), spare_, T{0});
  }

 private:
  Index spare_ = 0;
  WorkerBuffer<T> memory_;
};

/// Keeps the `Sums` of a task's slab.
template <class T>
class SlabSums {
 public:
  SlabSums(Planner& plan, const SlabTasks& tasks, Index pixels, Index width)
      : width_(width), counts_(plan, tasks, pixels, 1), totals_(plan, tasks, pixels, width) {}

  /// Sets a band of the pixels of `slab` to the sums of what `scatter(sums_up_to)` adds.
  /// `sums_up_to(end)` gives the `Sums` for terms on the pixels before `end`. It zeroes those that
  /// are new, so a walk from the top down finds them in the cache.
  template <class Scatter>
  void sum(const Run& run, int worker, T* slab, Range band, const Scatter& scatter) const {
    bool has_totals = false;
    const Sums<T> sums{
        {slab, width_}, band, counts_.open(run, worker), totals_.open(run, worker), &has_totals};
    Index zeroed = band.begin;
    const auto sums_up_to = [&](Index end) -> const Sums<T>& {
      const Index count = std::clamp(end, zeroed, band.end) - zeroed;
      std::fill_n(sums.image[zeroed], count * width_, T{0});
      std::fill_n(sums.counts + zeroed, count, 0);
      zeroed += count;
      return sums;
    };
    scatter(sums_up_to);
    sums_up_to(band.end);
    for (Index pixel = band.begin; has_totals && pixel < band.end; ++pixel) {
      if (sums.counts[pixel] < Sums<T>::kBlock) continue;
      for (Index i = pixel * width_; i < (pixel + 1) * width_; ++i) slab[i] += sums.totals[i];
    }
  }

 private:
  Index width_;
  SlabScratch<std::uint16_t> counts_;
  SlabScratch<T> totals_;
};

}  // namespace gradine::ordered_scatter
