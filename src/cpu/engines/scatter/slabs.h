// How the ordered-scatter engine cuts its work.
//
// A slab is one image in a few channels that share their samples: one, `kNarrowChannels`, or up to
// `kMostVectors` whole vectors. A worker holds it channels-last, in L2 if it fits. A task owns a
// slab of the image's gradient, or a band of its pixels, and visits all outputs in a fixed order.
// So each pixel gets the same terms in the same order whoever holds it, with no atomics.
#pragma once

#include <utility>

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
  SlabTasks() = default;
  /// `cost` is the time of all work, in elements of memory traffic.
  SlabTasks(Index slabs, double cost) : slabs_(slabs), is_small_(cost < 2 * kTaskElements) {}

  /// For `Planner::worker_scratch`.
  Index most() const { return is_small_ ? 1 : slabs_ * kMostBands; }

  /// Calls `body(slab, band, worker)` in parallel. Slabs are cut only if threads outnumber them.
  template <class Body>
  void for_each(const Run& run, const Body& body) const {
    if (is_small_) {
      for (Index slab = 0; slab < slabs_; ++slab) body(slab, Band(), 0);
      return;
    }
    const Index wanted = ceil_div(thread_count(run.context()), std::max<Index>(slabs_, 1));
    const Index bands = std::min(wanted, kMostBands);
    parallel_for(run.context(), slabs_ * bands, [&](Index task, int worker) {
      body(task / bands, Band{task % bands, bands}, worker);
    });
  }

 private:
  /// A slab's bands repeat some of its work, so more of them would gain little.
  static constexpr Index kMostBands = 4;

  Index slabs_ = 0;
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

/// What `SlabSums` needs beside the slab.
template <class T>
struct CarryScratch {
  CarryScratch(Planner& plan, const SlabTasks& tasks, Index pixels, Index width,
               bool carries = true)
      : counts(plan, tasks, pixels, 1), totals(plan, tasks, carries ? pixels : 0, width) {}

  SlabScratch<std::uint16_t> counts;
  SlabScratch<T> totals;
};

/// A task's sums, for a band of the pixels of a slab.
template <class T>
class SlabSums {
 public:
  SlabSums(const Run& run, int worker, const CarryScratch<T>& scratch, Rows<T> slab, Range band)
      : sums_{slab, band, scratch.counts.open(run, worker), scratch.totals.open(run, worker),
              &has_totals_},
        zeroed_(band.begin) {}
  SlabSums(const SlabSums&) = delete;
  SlabSums& operator=(const SlabSums&) = delete;

  /// For terms on the pixels before `end`. Pixels are zeroed when they are first asked for, so a
  /// walk from the top down finds them in the cache.
  const Sums<T>& up_to(Index end) {
    const Index count = std::clamp(end, zeroed_, sums_.band.end) - zeroed_;
    std::fill_n(sums_.image[zeroed_], count * sums_.image.stride, T{0});
    std::fill_n(sums_.counts + zeroed_, count, 0);
    zeroed_ += count;
    return sums_;
  }

  /// Carries all sums over to their totals, for a caller that counts its terms itself.
  void carry() {
    const Index width = sums_.image.stride;
    for (Index pixel = sums_.band.begin; pixel < zeroed_; ++pixel) {
      const bool has_total = std::exchange(sums_.counts[pixel], kBlock) >= kBlock;
      for (Index i = pixel * width; i < (pixel + 1) * width; ++i) {
        sums_.totals[i] = (has_total ? sums_.totals[i] : 0) + std::exchange(sums_.image.data[i], 0);
      }
    }
    has_totals_ = true;
  }

  /// Leaves the whole sums in the slab, and returns the band's first pixel.
  const T* finish() {
    const Index width = up_to(sums_.band.end).image.stride;
    for (Index pixel = sums_.band.begin; has_totals_ && pixel < sums_.band.end; ++pixel) {
      if (sums_.counts[pixel] < kBlock) continue;
      for (Index i = pixel * width; i < (pixel + 1) * width; ++i) {
        sums_.image.data[i] += sums_.totals[i];
      }
    }
    return sums_.image[sums_.band.begin];
  }

 private:
  static constexpr int kBlock = Sums<T>::kBlock;

  bool has_totals_ = false;
  Sums<T> sums_;
  Index zeroed_;
};

}  // namespace gradine::ordered_scatter
