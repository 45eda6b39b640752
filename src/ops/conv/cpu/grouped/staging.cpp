#include "ops/conv/cpu/grouped/staging.h"

#include "ops/conv/cpu/grouped/kernels.h"

namespace gradine {
namespace {

/// Pixels at a multiple of this many bytes crowd a quarter of the sets of L1, or fewer.
constexpr Index kCrowdingPitch = 1024;

template <class T>
Index pitch_for(Index channels) {
  const bool crowds = channels * sizeof(T) % kCrowdingPitch == 0;
  return crowds ? channels + kCacheLine / sizeof(T) : channels;
}

}  // namespace

bool can_stage(const Correlation& problem) {
  // Beyond this the rows have left the cache by the time that the tiles come to them.
  constexpr Index kMostElements = 512 << 10;
  const auto& [depth, height, width] = problem.window;
  if (depth.in > 1 || depth.out > 1) return false;
  // A band takes whole rows, and a weight gradient sums it in one chain.
  if (std::max(width.in, width.out) > kChainPixels) return false;
  // Converting a shared row again costs as much as so many taps.
  constexpr Index kTapsOfRow = 4;
  if (height.reach() - height.stride > height.kernel * width.kernel / kTapsOfRow) return false;
  const Index rows =
      height.reach() + height.stride + std::abs(height.pad_begin) + std::abs(height.pad_end);
  const auto fits = [&](const Spec& data) {
    return data.shape()[1] * data.shape()[4] <= kMostElements / rows;
  };
  return fits(problem.x) && fits(problem.y);
}

template <class T>
RowStaging<T>::RowStaging(const Buffer& data, const WindowAxis& reach, Isa isa)
    : data_(data),
      reach_(reach),
      width_(data.shape()[4]),
      channels_(data.shape()[1]),
      pitch_(pitch_for<T>(channels_)),
      reader_(data.dtype(), dtype_of<T>(), false, isa),
      writer_(dtype_of<T>(), data.dtype(), false, isa) {}

template <class T>
Buffer RowStaging<T>::seen() const {
  const Index image = reach_.in * width_ * pitch_;
  const Layout layout = Layout::strided({image, 1, image, width_ * pitch_, pitch_});
  return data_.view(Spec(data_.shape(), dtype_of<T>(), layout));
}

template <class T>
void RowStaging<T>::reserve(Planner& plan, Index band, Index tasks) {
  const Index images = std::min(ceil_div(band - 1, reach_.out) + 1, data_.shape()[0]);
  // Each image adds the rows that its windows overhang, and those that they leave out.
  const Index unmet = std::max<Index>(reach_.in - reach_.out * reach_.stride, 0);
  const Index extra = reach_.reach() + std::abs(reach_.pad_begin) + unmet;
  const Index rows = std::min(band * reach_.stride + images * extra, images * reach_.in);
  copies_ = plan.worker_scratch<T>(rows * width_ * pitch_, tasks);
}

template <class T>
auto RowStaging<T>::hold(const Run& run, int worker, Block band, Block channels) const -> Held {
  const auto row_at = [&](Index output, Index ahead) {
    const Index row = reach_.input_at(output % reach_.out, 0) + ahead;
    return output / reach_.out * reach_.in + std::clamp<Index>(row, 0, reach_.in);
  };
  const Index first = row_at(band.first, 0);
  const Index last = row_at(band.first + band.count - 1, reach_.reach());
  return {run.data(copies_, worker), first * width_ * pitch_, {first, last - first}, channels};
}

template <class T>
void RowStaging<T>::read(const Run& run, const Held& held) const {
  for_each_stretch(run, held, [&](const std::byte* data, std::byte* copy, Index count) {
    reader_.run(data, copy, count, false);
  });
}

template <class T>
void RowStaging<T>::write(const Run& run, const Held& held) const {
  for_each_stretch(run, held, [&](std::byte* data, const std::byte* copy, Index count) {
    writer_.run(copy, data, count, false);
  });
}

/// Calls `visit(data, copy, elements)` for what is contiguous in both.
template <class T>
template <class Visit>
void RowStaging<T>::for_each_stretch(const Run& run, const Held& held, const Visit& visit) const {
  const auto [first_channel, channels] = held.channels;
  const Index pixels = held.rows.count * width_;
  const Index together = channels == pitch_ ? pixels : 1;
  for (Index pixel = 0; pixel < pixels; pixel += together) {
    const Index element = (held.rows.first * width_ + pixel) * channels_ + first_channel;
    visit(run.data<std::byte>(data_) + element * reader_.from_size(),
          reinterpret_cast<std::byte*>(held.copy + pixel * pitch_ + first_channel),
          together * channels);
  }
}

template class RowStaging<float>;
template class RowStaging<double>;

}  // namespace gradine
