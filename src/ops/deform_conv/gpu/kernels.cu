#include "ops/deform_conv/gpu/kernels.h"

#include "ops/common/gpu/corners-inl.h"

namespace gradine::gpu {
namespace {

/// A float4 of an offset group's channels.
struct ChannelFloat4 {
  template <class T>
  constexpr ChannelFloat4(const DeformSamples<T>& all, Index offset_group, Index number) {
    auto run = static_cast<int>(offset_group * all.float4s.value() + number);
    const int in_run = all.run_float4s.peel32(run) * kFloat4Size;
    const auto run_channels = static_cast<int>(all.run_channels);
    size = std::min(run_channels - in_run, int{kFloat4Size});
    channel = run * run_channels + in_run;
    const auto between_groups =
        static_cast<int>((all.taps.value() - 1) * all.group_channels.value());
    column = channel + all.group_channels.quotient32(channel) * between_groups;
  }

  int size = 0;
  int channel = 0;
  /// In a row of the columns, at tap 0.
  int column = 0;
};

/// From a sample's vertical offset to its horizontal one.
template <class T>
constexpr Index to_second_offset(const DeformSamples<T>& all) {
  return all.are_offsets_planar ? all.down.out.value() * all.across.out.value() : 1;
}

template <class T>
struct Sample {
  GRADINE_DEVICE Sample(const DeformSamples<T>& all, Index number) {
    const Index tap = all.taps.peel(number);
    offset_group = all.offset_groups.peel(number);
    place = number * all.taps.value() * all.channels + tap * all.group_channels.value();

    image = all.first_row + number;
    const Index column = all.across.out.peel(image);
    const Index row = all.down.out.peel(image);
    const Index pixels = all.down.out.value() * all.across.out.value();
    const Index pixel = row * all.across.out.value() + column;
    const Index per_pixel = all.offset_groups.value() * all.taps.value();
    const Index channel = offset_group * all.taps.value() + tap;
    in_mask = all.are_offsets_planar ? (image * per_pixel + channel) * pixels + pixel
                                     : (image * pixels + pixel) * per_pixel + channel;
    in_offsets = all.are_offsets_planar ? 2 * in_mask - pixel : 2 * in_mask;

    const auto position = [&](const auto& axis, Index output, Index own_tap, Index at) {
      const Index start = output * axis.stride + own_tap * axis.dilation;
      return static_cast<T>(start - axis.padding) + load(all.offsets, at);
    };
    Index tap_row = tap;
    const Index tap_column = all.kernel_width.peel(tap_row);
    const T x = position(all.across, column, tap_column, in_offsets + to_second_offset(all));
    const T y = position(all.down, row, tap_row, in_offsets);
    down = zero_padded_neighbours(y, all.down.in);
    across = zero_padded_neighbours(x, all.across.in);
    // A NaN must show even if the other offset moves the sample out of the image.
    outside = all.down.in * all.across.in > 0 && (is_nan(x) || is_nan(y)) ? x + y : 0;
    if (all.mask) mask = load(all.mask, in_mask);
  }

  GRADINE_DEVICE bool counts() const { return down.counts && across.counts; }

  GRADINE_DEVICE Corners<T> corners(const DeformSamples<T>& all, const Reals<T>& x,
                                    const ChannelFloat4& vector) const {
    const Index first = image * all.down.in * all.across.in * all.channels + vector.channel;
    return Corners<T>(x, first, vector.size, all.across.in, all.channels, down, across);
  }

  /// Its place in the mask, in the offsets, and in the columns at channel 0.
  Index in_mask;
  Index in_offsets;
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
  const int lanes = 1 << samples.lane_bits;
  const Index number = thread.global() >> samples.lane_bits;
  if (number >= samples.count) return;
  const Sample<T> sample(samples, number);
  const auto float4s = static_cast<int>(samples.float4s.value());
  with_known_type(samples.x, [&](const Reals<T>& x) {
#pragma unroll 1
    for (int own = thread.index() & (lanes - 1); own < float4s; own += lanes) {
      const ChannelFloat4 vector(samples, sample.offset_group, own);
      Float4<T> values{sample.outside, sample.outside, sample.outside, sample.outside};
      if (sample.counts()) {
        const Corners<T> corners = sample.corners(samples, x, vector);
        for (int c = 0; c < kFloat4Size; ++c) values[c] = corners.value(c);
      }
      for (T& value : values) value *= sample.mask;
      store_float4(samples.columns, sample.place + vector.column, vector.size, values);
    }
  });
}

template <class T>
GRADINE_DEVICE void SampleGradients<T>::operator()(const Thread& thread) const {
  const int lanes = 1 << samples.lane_bits;
  const int lane = thread.index() % lanes;
  const Index number = thread.global() >> samples.lane_bits;
  // Lanes past the end must still come to the shuffles.
  const Sample<T> sample(samples, std::min(number, samples.count - 1));
  std::array<Sum<T>, 3> sums;
  for (Index own = lane; sample.counts() && own < samples.float4s.value(); own += lanes) {
    const ChannelFloat4 vector(samples, sample.offset_group, own);
    const Float4<T> arriving =
        load_float4(samples.columns, sample.place + vector.column, vector.size);
    const Corners<T> corners = sample.corners(samples, samples.x, vector);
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
  if (dmask) store(dmask, sample.in_mask, totals[2]);
  if (!doffsets) return;
  store(doffsets, sample.in_offsets, totals[0] * sample.mask);
  store(doffsets, sample.in_offsets + to_second_offset(samples), totals[1] * sample.mask);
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
