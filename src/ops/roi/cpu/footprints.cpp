#include "ops/roi/cpu/footprints.h"

#include <ranges>

#include "core/cache.h"
#include "runtime/array_of.h"

namespace gradine::roi {
namespace {

/// Tracing a strip that is longer costs less than reading its bin.
constexpr Index kMostKeptTaps = 16;

/// Tracing a strip takes about as long as moving this many elements.
constexpr Index kStripCost = 64;

/// Merges the taps of samples that come in ascending order.
template <class T>
class TapWriter {
 public:
  explicit TapWriter(Tap<T>* to) : to_(to) {}

  std::int32_t count() const { return count_; }

  /// The pixel is a new one, the last one, or the one before that.
  void add(Index pixel, T weight, T slope) {
    double& weights = weights_[pixel & 1];
    double& slopes = slopes_[pixel & 1];
    const bool is_new = pixel > last_;
    weights = is_new ? weight : weights + weight;
    slopes = is_new ? slope : slopes + slope;
    count_ += static_cast<std::int32_t>(is_new);
    last_ = std::max(last_, pixel);
    to_[count_ - 1 - (last_ - pixel)] = {.weight = static_cast<T>(weights),
                                         .pixel = static_cast<std::int32_t>(pixel),
                                         .slope = static_cast<T>(slopes)};
  }

 private:
  Tap<T>* to_;
  std::int32_t count_ = 0;
  Index last_ = -1;
  /// Of the last two pixels, by parity.
  std::array<double, 2> weights_{};
  std::array<double, 2> slopes_{};
};

/// The samples that may count. Those of a huge box are found by bisection.
template <class T>
Range near_image(const Samples<T>& samples, Index size) {
  if (samples.count <= kMostKeptTaps || samples.length < 0) return {0, samples.count};
  const auto all = std::views::iota(Index{0}, samples.count);
  const auto first_that = [&](const auto& is_past) -> Index {
    return std::ranges::partition_point(all, [&](Index i) { return !is_past(samples[i]); }) -
           all.begin();
  };
  return {first_that([](T position) { return !(position < -1); }),
          first_that([&](T position) { return position > static_cast<T>(size); })};
}

/// Returns the number of samples that count.
template <class T>
Index add_samples(const Samples<T>& samples, Method method, Index size, TapWriter<T>& taps) {
  const Range range = near_image(samples, size);
  Index counted = 0;
  for (Index i = range.begin; i < range.end; ++i) {
    const T position = samples[samples.length < 0 ? samples.count - 1 - i : i];
    const Neighbours<T> pair = method == Method::corners ? floor_and_ceiling(position, size)
                                                         : clamped_neighbours(position, size);
    if (!pair.counts) continue;
    taps.add(pair.low, pair.low_weight, pair.low_slope);
    taps.add(pair.high, pair.high_weight, pair.high_slope);
    if (is_nan(position)) return samples.count;
    ++counted;
  }
  return counted;
}

std::vector<Index> parts_of_bins(const Pooling& pooling, const PoolingAxis& axis) {
  std::vector<Index> parts(axis.bins);
  for (Index bin = 0; bin < axis.bins; ++bin) parts[bin] = part_of_bin(pooling, axis, bin);
  return parts;
}

}  // namespace

template <class T>
Footprints<T>::Footprints(Planner& plan, const Pooling& pooling, Index tasks)
    : pooling_(pooling),
      part_down_(parts_of_bins(pooling, pooling.down)),
      part_across_(parts_of_bins(pooling, pooling.across)),
      strips_down_(checked_mul(pooling.down.bins, pooling.across.parts)),
      strips_per_class_(strips_down_ + checked_mul(pooling.down.parts, pooling.across.bins)),
      capacity_(pooling.samples > 0 ? std::min(2 * pooling.samples, kMostKeptTaps) : kMostKeptTaps),
      rois_(row_major_input(plan, "rois", dtype_of<T>())),
      offsets_(row_major_input(plan, "offsets", dtype_of<T>())) {
  const Index per_box = checked_mul(pooling.classes, strips_per_class_);
  const Index strips = checked_mul(pooling.boxes, per_box);
  const Index batch = even_part(pooling.boxes, kTaskElements / kStripCost / per_box);
  const Index batches = ceil_div(pooling.boxes, batch);
  boxes_ = array_of<Box>(plan, pooling.boxes);
  strips_ = array_of<Strip>(plan, strips);
  taps_ = array_of<Tap<T>>(plan, checked_mul(strips, capacity_));
  spare_ = plan.worker_scratch<Tap<T>>(pooling.down.size + pooling.across.size,
                                       std::max(tasks, batches));

  plan.step([table = *this, batch, batches](const Run& run) {
    const Index count = table.pooling_.boxes;
    check_boxes(run.data<const T>(table.rois_), table.pooling_);
    Box* const boxes = run.data<Box>(table.boxes_);
    parallel_for(run.context(), batches, [&](Index task, int worker) {
      for (Index box = task * batch; box < std::min(count, (task + 1) * batch); ++box) {
        boxes[box] = table.fill(run, box, run.data(table.spare_, worker));
      }
    });
    std::sort(boxes, boxes + count);
  });
}

template <class T>
std::span<const Box> Footprints<T>::boxes_of(const Run& run, Index image) const {
  const std::span<const Box> boxes(run.data<Box>(boxes_), pooling_.boxes);
  const auto found = std::ranges::equal_range(boxes, image, {}, &Box::image);
  return {found.begin(), found.end()};
}

template <class T>
void Footprints<T>::prefetch(const Run& run, const Bins& bins) const {
  const Index first = first_strip(bins.box, bins.label);
  for (const auto strip : {&Footprints::strip_down, &Footprints::strip_across}) {
    const Index begin = first + (this->*strip)(bins.rows.begin, bins.columns.begin);
    const Index end = first + (this->*strip)(bins.rows.end - 1, bins.columns.end - 1) + 1;
    gradine::prefetch(run.data<Strip>(strips_) + begin, (end - begin) * sizeof(Strip));
    gradine::prefetch(run.data<Tap<T>>(taps_) + begin * capacity_,
                      (end - begin) * capacity_ * sizeof(Tap<T>));
  }
}

template <class T>
Side<T> Footprints<T>::side(const Run& run, Index box, Axis axis) const {
  const T* const corners =
      run.data<const T>(rois_) + box * kBoxValues + (axis == Axis::down ? 2 : 1);
  return side_of(pooling_, corners[0], corners[2]);
}

template <class T>
const T* Footprints<T>::offsets(const Run& run, Index box, Index label) const {
  if (!offsets_) return nullptr;
  return run.data<const T>(offsets_) + (box * pooling_.classes + label) * 2 * pooling_.parts();
}

template <class T>
auto Footprints<T>::trace(Axis axis, Side<T> side, Index bin, const T* offsets, Index part,
                          Tap<T>* to) const -> Strip {
  const PoolingAxis& along = axis == Axis::down ? pooling_.down : pooling_.across;
  if (pooling_.method == Method::average || pooling_.method == Method::maximum) {
    const Range pixels = pixels_of(pooling_, along, side, bin);
    const auto count = static_cast<std::int32_t>(pixels.size());
    for (Index i = 0; i < count; ++i) to[i] = {1, static_cast<std::int32_t>(pixels.begin + i), 0};
    return {count, count};
  }

  T offset = 0;
  if (offsets != nullptr) {
    const T across = offsets[part];
    const T down = offsets[pooling_.parts() + part];
    offset = axis == Axis::down ? down : across;
    // A NaN must show even if the other offset moves the bin out of the image.
    if (std::isunordered(across, down)) offset = NAN;
  }
  const Samples<T> samples = samples_of(pooling_, along, side, bin, offset);
  TapWriter<T> taps(to);
  const Index counted = add_samples(samples, pooling_.method, along.size, taps);
  return {taps.count(),
          static_cast<std::int32_t>(pooling_.method == Method::corners ? counted : samples.count)};
}

template <class T>
const Tap<T>* Footprints<T>::retrace(const Run& run, int worker, const Bins& bins, Axis axis,
                                     Index i, Index j) const {
  Tap<T>* const to = run.data(spare_, worker) + (axis == Axis::down ? 0 : pooling_.down.size);
  trace(axis, side(run, bins.box, axis), axis == Axis::down ? i : j,
        offsets(run, bins.box, bins.label), part(i, j), to);
  return to;
}

template <class T>
Box Footprints<T>::fill(const Run& run, Index box, Tap<T>* spare) const {
  Strip* strip = run.data<Strip>(strips_) + first_strip(box, 0);
  Tap<T>* taps = run.data<Tap<T>>(taps_) + first_strip(box, 0) * capacity_;
  const std::array sides{side(run, box, Axis::down), side(run, box, Axis::across)};
  const bool all_fit = capacity_ == 2 * pooling_.samples;
  Index top = pooling_.down.size;
  Index bottom = 0;
  const auto add = [&](Axis axis, Index bin, const T* shifts, Index part) {
    Tap<T>* const to = all_fit ? taps : spare;
    *strip = trace(axis, sides[static_cast<int>(axis)], bin, shifts, part, to);
    const Index count = strip->taps;
    if (!all_fit && count <= capacity_) std::copy_n(spare, count, taps);
    if (count > 0 && axis == Axis::down) {
      top = std::min<Index>(top, to[0].pixel);
      bottom = std::max<Index>(bottom, to[count - 1].pixel + 1);
    }
    ++strip;
    taps += capacity_;
  };
  const Index parts = pooling_.across.parts;
  for (Index label = 0; label < pooling_.classes; ++label) {
    const T* const shifts = offsets(run, box, label);
    for (Index i = 0; i < pooling_.down.bins; ++i) {
      for (Index p = 0; p < parts; ++p) add(Axis::down, i, shifts, part_down_[i] * parts + p);
    }
    for (Index p = 0; p < pooling_.down.parts; ++p) {
      for (Index j = 0; j < pooling_.across.bins; ++j)
        add(Axis::across, j, shifts, p * parts + part_across_[j]);
    }
  }
  const auto image = static_cast<Index>(run.data<const T>(rois_)[box * kBoxValues]);
  return {.image = image, .top = std::min(top, bottom), .bottom = bottom, .index = box};
}

template class Footprints<float>;
template class Footprints<double>;

}  // namespace gradine::roi
