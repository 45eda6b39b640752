#include "ops/deform_conv/gpu/kernels.h"

#include "ops/common/gpu/corners-inl.h"

namespace gradine::gpu {
namespace {

/// A float4 of an offset group's channels.
struct ChannelFloat4 {
  template <class T>
  constexpr ChannelFloat4(const DeformSamples<T>& all, Index offset_group, Index number) {
    Index run = offset_group * all.float4s.value() + number;
    const Index in_run = all.run_float4s.peel(run) * kFloat4Size;
    size = float4_count(in_run, all.run_channels);
    channel = run * all.run_channels + in_run;
    const Index group = all.group_channels.quotient(channel);
    column = channel + group * (all.taps.value() - 1) * all.group_channels.value();
  }

  int size = 0;
  Index channel = 0;
  /// In a row of the columns, at tap 0.
  Index column = 0;
};

template <class T>
struct Sample {
  GRADINE_DEVICE Sample(const DeformSamples<T>& all, Index number) {
    const Index per_row = all.offset_groups.value() * all.taps.value();
    plane = all.first_row * per_row + number;
    Index tap = all.taps.peel(number);
    offset_group = all.offset_groups.peel(number);
    place = number * all.taps.value() * all.channels + tap * all.group_channels.value();

    image = all.first_row + number;
    const auto position = [&](const auto& axis, Index own_tap, Index which) {
      const Index start = axis.out.peel(image) * axis.stride + own_tap * axis.dilation;
      return static_cast<T>(start - axis.padding) + load(all.offsets, 2 * plane + which);
    };
    const T x = position(all.across, all.kernel_width.peel(tap), 1);
    const T y = position(all.down, tap, 0);
    down = zero_padded_neighbours(y, all.down.in);
    across = zero_padded_neighbours(x, all.across.in);
    // A NaN must show even if the other offset moves the sample out of the image.
    outside = all.down.in * all.across.in > 0 && (is_nan(x) || is_nan(y)) ? x + y : 0;
    if (all.mask) mask = load(all.mask, plane);
  }

  GRADINE_DEVICE bool counts() const { return down.counts && across.counts; }

  GRADINE_DEVICE Corners<T> corners(const DeformSamples<T>& all,
                                    const ChannelFloat4& vector) const {
    const Index first = image * all.down.in * all.across.in * all.channels + vector.channel;
    return Corners<T>(all.x, first, vector.size, all.across.in, all.channels, down, across);
  }

  /// Its place in the mask, and in the columns at channel 0.
  Index plane;
  Index place;
  Index image;
  Index offset_group;
  Neighbours<T> down;
  Neighbours<T> across;
  /// Its value and slopes if it does not count.
  T outside;
  T mask = 1;
};

/// The weights of the pixel `low` and of the one after it.
template <class T>
constexpr std::array<T, 2> cell_weights(const Neighbours<T>& pair) {
  if (pair.high == pair.low) return {pair.low_weight + pair.high_weight, 0};
  return {pair.low_weight, pair.high_weight};
}

}  // namespace

template <class T>
GRADINE_DEVICE void DeformableIm2col<T>::operator()(const Thread& thread) const {
  Index number = thread.global();
  const Index own = samples.float4s.peel(number);
  if (number >= samples.count) return;
  const Sample<T> sample(samples, number);
  const ChannelFloat4 vector(samples, sample.offset_group, own);
  Float4<T> values{sample.outside, sample.outside, sample.outside, sample.outside};
  if (sample.counts()) {
    const Corners<T> corners = sample.corners(samples, vector);
    for (int c = 0; c < kFloat4Size; ++c) values[c] = corners.value(c);
  }
  for (T& value : values) value *= sample.mask;
  store_float4(samples.columns, sample.place + vector.column, vector.size, values);
}

template <class T>
GRADINE_DEVICE void SampleGradients<T>::operator()(const Thread& thread) const {
  const int lanes = 1 << lane_bits;
  const int lane = thread.index() % lanes;
  const Index number = thread.global() >> lane_bits;
  // Lanes past the end must still come to the shuffles.
  const Sample<T> sample(samples, std::min(number, samples.count - 1));
  std::array<Sum<T>, 3> sums;
  for (Index own = lane; sample.counts() && own < samples.float4s.value(); own += lanes) {
    const ChannelFloat4 vector(samples, sample.offset_group, own);
    const Float4<T> arriving =
        load_float4(samples.columns, sample.place + vector.column, vector.size);
    const Corners<T> corners = sample.corners(samples, vector);
    std::array<T, 3> terms{};
    for (int c = 0; c < kFloat4Size; ++c) {
      terms[0] = std::fma(arriving[c], corners.slope_down(c), terms[0]);
      terms[1] = std::fma(arriving[c], corners.slope_across(c), terms[1]);
      terms[2] = std::fma(arriving[c], corners.value(c), terms[2]);
    }
    for (int i = 0; i < 3; ++i) sums[i].add(terms[i]);
  }
  std::array<T, 3> totals{};
  for (int i = 0; i < 3; ++i) {
    totals[i] = warp_reduce(thread, sums[i].value(), Plus(), lanes) + sample.outside;
  }
  if (lane > 0 || number >= samples.count) return;
  if (dmask) store(dmask, sample.plane, totals[2]);
  if (!doffsets) return;
  store(doffsets, 2 * sample.plane, totals[0] * sample.mask);
  store(doffsets, 2 * sample.plane + 1, totals[1] * sample.mask);
}

template <class T>
GRADINE_DEVICE void ListSamples<T>::operator()(const Thread& thread) const {
  const Index number = thread.global();
  if (number >= samples.count) return;
  const Sample<T> sample(samples, number);
  const Index row = (sample.image - first_image) * samples.down.in + sample.down.low;
  const Index pixel = row * samples.across.in + sample.across.low;
  const Index cell = pixel * samples.offset_groups.value() + sample.offset_group;
  lists.enter(thread, number, sample.counts() ? cell : -1);

  const std::array<T, 2> v = cell_weights(sample.down);
  const std::array<T, 2> u = cell_weights(sample.across);
  CellEntry<T> entry{sample.place, {}};
  for (int i = 0; i < 4; ++i) {
    const bool is_reached = v[i / 2] != 0 && u[i % 2] != 0;
    entry.weights[i] = is_reached ? v[i / 2] * u[i % 2] * sample.mask : 0;
  }
  entries[number] = entry;
}

template <class T>
GRADINE_DEVICE void GatherCells<T>::operator()(const Thread& thread) const {
  Index cell = thread.global();
  const Index own = samples.float4s.peel(cell);
  if (cell >= lists.cells) return;
  Index pixel = cell;
  const ChannelFloat4 vector(samples, samples.offset_groups.peel(pixel), own);
  const Index at =
      (first_image * height.value() * width.value() + pixel) * samples.channels + vector.channel;
  const Index column = width.peel(pixel);
  const Index row = height.peel(pixel);

  Float4<Sum<T>> sums;
  const auto add = [&](const Float4<T>& terms, T weight) {
    for (int c = 0; c < kFloat4Size; ++c) sums[c].add(terms[c] * weight);
  };
  if (adds) add(load_float4(dx, at, vector.size), 1);
  for (int corner = 0; corner < 4; ++corner) {
    const int up = corner / 2;
    const int left = corner % 2;
    if (row < up || column < left) continue;
    const Index from = cell - (up * width.value() + left) * samples.offset_groups.value();
    lists.for_each(from, [&](Index number) {
      const T weight = entries[number].weights[corner];
      if (weight == 0) return;
      add(load_float4(samples.columns, entries[number].place + vector.column, vector.size), weight);
    });
  }
  store_float4(dx, at, vector.size, values_of(sums));
}

KernelTable deform_conv_kernels() {
  return real_kernels<DeformableIm2col, SampleGradients, ListSamples, GatherCells>();
}

}  // namespace gradine::gpu
