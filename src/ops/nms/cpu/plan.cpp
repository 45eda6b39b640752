#include "ops/nms/cpu/plan.h"

#include <gradine/ops/nms.h>

#include "ops/common/sampling.h"
#include "ops/nms/cpu/kernels.h"
#include "ops/nms/rules.h"
#include "runtime/array_of.h"

namespace gradine {
namespace {

template <class T>
struct Entry {
  Index label;
  Index row;
  T score;
  bool suppressed;

  /// The order of the visits within a class, and of the result.
  static bool before(const Entry& a, const Entry& b) {
    if (a.score > b.score) return true;
    if (a.score < b.score) return false;
    return is_nan(a.score) == is_nan(b.score) ? a.row < b.row : is_nan(a.score);
  }
};

/// Sorts the boxes by class and score, and goes through each class in waves. Threads test a wave
/// against the boxes that earlier waves kept, which is nearly all the work. One thread then settles
/// the wave within itself.
template <class T>
class Suppression {
 public:
  explicit Suppression(Planner& plan)
      : overlaps_(NmsKernels<T>::get(plan.isa()).overlaps),
        threshold_(rounded_down<T>(plan.options<NmsOptions>().iou_threshold)),
        boxes_(plan.input(0, dtype_of<T>())),
        scores_(plan.input(1, dtype_of<T>())),
        classes_(plan.signature().inputs.size() > 2 ? plan.input(2, DType::i64) : Buffer()),
        keep_(plan.output(0, DType::i64)),
        count_(plan.output(1, DType::i64)),
        entries_(array_of<Entry<T>>(plan, scores_.count())),
        kept_(
            plan.temporary(Spec({4, scores_.count() + NmsKernels<T>::kOverread}, dtype_of<T>()))) {
    plan.fill(0, kept_);
  }

  void operator()(const Run& run) const {
    const std::span<Entry<T>> entries = sorted_entries(run);
    for (auto begin = entries.begin(); begin != entries.end();) {
      const auto end = std::find_if(begin, entries.end(),
                                    [&](const Entry<T>& e) { return e.label != begin->label; });
      suppress(run, {begin, end});
      begin = end;
    }

    const auto dropped = std::ranges::remove_if(entries, &Entry<T>::suppressed);
    const std::span<Entry<T>> kept = entries.first(entries.size() - dropped.size());
    if (classes_) std::ranges::sort(kept, Entry<T>::before);
    Index* const rest = std::ranges::transform(kept, run.data<Index>(keep_), &Entry<T>::row).out;
    std::fill_n(rest, dropped.size(), -1);
    *run.data<Index>(count_) = std::ssize(kept);
  }

 private:
  /// A box meets on average half a wave on one thread, and a wave is enough for 64 tasks.
  static constexpr Index kWave = 512;

  std::span<Entry<T>> sorted_entries(const Run& run) const {
    const T* const boxes = run.data<const T>(boxes_);
    const T* const scores = run.data<const T>(scores_);
    const Index* const classes = run.data<const Index>(classes_);
    const std::span entries(run.data<Entry<T>>(entries_), scores_.count());
    for (Index row = 0; row < scores_.count(); ++row) {
      const T* const box = boxes + 4 * row;
      require(has_finite_corners(box), kBadNmsBox, row, box[0], box[1], box[2], box[3]);
      entries[row] = {classes ? classes[row] : 0, row, scores[row], false};
    }
    std::ranges::sort(entries, [](const Entry<T>& a, const Entry<T>& b) {
      return a.label != b.label ? a.label < b.label : Entry<T>::before(a, b);
    });
    return entries;
  }

  /// Marks the boxes of one class.
  void suppress(const Run& run, std::span<Entry<T>> entries) const {
    const T* const boxes = run.data<const T>(boxes_);
    const auto column = [&](Index i) { return run.data<T>(kept_) + i * kept_.strides()[0]; };
    const BoxColumns<T> kept{column(0), column(1), column(2), column(3)};
    Index count = 0;
    for (Index first = 0; first < std::ssize(entries); first += kWave) {
      const auto wave = entries.subspan(first, std::min(kWave, std::ssize(entries) - first));
      const Index earlier = count;
      parallel_ranges(run.context(), std::ssize(wave), earlier, [&](Index begin, Index end) {
        for (Entry<T>& entry : wave.subspan(begin, end - begin)) {
          entry.suppressed = overlaps_(boxes + 4 * entry.row, kept, 0, earlier, threshold_);
        }
      });
      for (Entry<T>& entry : wave) {
        const T* const box = boxes + 4 * entry.row;
        entry.suppressed = entry.suppressed || overlaps_(box, kept, earlier, count, threshold_);
        if (entry.suppressed) continue;
        for (Index i = 0; i < 4; ++i) column(i)[count] = box[i];
        ++count;
      }
    }
  }

  decltype(NmsKernels<T>::overlaps) overlaps_;
  T threshold_;
  Buffer boxes_;
  Buffer scores_;
  Buffer classes_;
  Buffer keep_;
  Buffer count_;
  Buffer entries_;
  /// The coordinates of the boxes that one class has kept so far.
  Buffer kept_;
};

}  // namespace

template <class T>
void plan_nms(Planner& plan) {
  plan.step(Suppression<T>(plan));
}

template void plan_nms<float>(Planner&);
template void plan_nms<double>(Planner&);

}  // namespace gradine
