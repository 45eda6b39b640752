#include "ops/sampling/gpu/kernels.h"

#include "gpu/kernels/kernel-inl.h"

namespace gradine::gpu {
namespace {

using sampling::ImageLevel;

/// The neighbouring pixels that a point reads along one axis. Taps that share one are merged.
template <class T>
struct PixelRun {
  GRADINE_DEVICE PixelRun(const sampling::PointRule& rule, T coordinate, std::int32_t extent) {
    const auto size = static_cast<T>(extent);
    const sampling::Placed<T> at = rule.place(coordinate, size);
    poison = at.position * 0;
    const bool is_cubic = rule.mode == GridMode::bicubic;
    const T base = rule.taps() == 1 ? std::rint(at.position) : std::floor(at.position);
    std::array<int, 4> pixels{};
    int last = -1;
#pragma unroll
    for (int k = 0; k < 4; ++k) {
      const T pixel = is_cubic ? rule.padded(base + static_cast<T>(k - 1), size) : base + k;
      pixels[k] = k < rule.taps() && pixel >= 0 && pixel < size ? static_cast<int>(pixel) : -1;
      if (pixels[k] >= 0) first = last < 0 ? pixels[k] : std::min(first, pixels[k]);
      last = std::max(last, pixels[k]);
    }
    count = last + 1 - first;
#pragma unroll
    for (int k = 0; k < 4; ++k) {
      const auto [weight, slope] = filter(rule.taps(), k, at.position - base);
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        weights[j] += pixels[k] == first + j ? weight : 0;
        slopes[j] += pixels[k] == first + j ? slope * at.lever : 0;
      }
    }
  }

  /// The weight of tap `k` at the fraction `t`, and its derivative.
  GRADINE_DEVICE static std::array<T, 2> filter(int taps, int k, T t) {
    if (taps == 1) return {1, 0};
    if (taps == 2) return {k == 0 ? 1 - t : t, k == 0 ? T{-1} : T{1}};
    // Keys's cubic at the distances u and 1 + u.
    constexpr auto kA = static_cast<T>(sampling::kCubic);
    const T u = k < 2 ? t : 1 - t;
    const T sign = k < 2 ? 1 : -1;
    if (k == 0 || k == 3) return {kA * u * (1 - u) * (1 - u), sign * kA * (1 - u) * (1 - 3 * u)};
    return {((kA + 2) * u - (kA + 3)) * u * u + 1, sign * (3 * (kA + 2) * u - 2 * (kA + 3)) * u};
  }

  int first = 0;
  int count;
  std::array<T, 4> weights{};
  /// The weights' derivatives in the coordinate.
  std::array<T, 4> slopes{};
  /// 0, or NaN if the coordinate counts as NaN.
  T poison;
};

template <class T>
GRADINE_DEVICE ImageLevel level_at(const PointSet<T>& set, Index level) {
  return set.table != nullptr ? set.table[level] : set.only_level;
}

template <class T>
struct SampledPoint {
  GRADINE_DEVICE SampledPoint(const PointSet<T>& set, Index number)
      : row(set.level_points.quotient(number)),
        level(level_at(set, set.levels.peel(row))),
        across(set.rule, load(set.coordinates, 2 * number), level.width),
        down(set.rule, load(set.coordinates, 2 * number + 1), level.height),
        weight(set.weights ? load(set.weights, number) : 1) {
    Index query = row;
    const Index head = set.heads.peel(query);
    const Index pixel = level.start + Index{down.first} * level.width + across.first;
    cell = (set.queries.quotient(query) * set.pixels + pixel) * set.heads.value() + head;
  }

  GRADINE_DEVICE T poison() const { return across.poison + down.poison; }

  /// Calls `visit(i, j, float4)` for the pixel in row `i` and column `j` of the runs.
  template <class Visit>
  GRADINE_DEVICE void for_each_pixel(const PointSet<T>& set, Index channel,
                                     const Visit& visit) const {
    const int size = float4_count(channel, set.channels);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        if (i >= down.count || j >= across.count) continue;
        const Index at = cell + (Index{i} * level.width + j) * set.heads.value();
        visit(i, j, load_float4(set.image, at * set.channels + channel, size));
      }
    }
  }

  Index row;
  ImageLevel level;
  PixelRun<T> across;
  PixelRun<T> down;
  T weight;
  Index cell;
};

}  // namespace

GRADINE_DEVICE void ReadLevels::operator()(const Thread& thread) const {
  if (thread.global() > 0) return;
  for (Index level = 0; level < levels; ++level) table[level] = {};
  sampling::read_levels(shapes, starts, levels, pixels, table,
                        [&](sampling::LevelFault fault, Index a, Index b, Index c) {
                          report(thread, faults[fault], a, b, c);
                        });
}

template <class T>
GRADINE_DEVICE void SamplePoints<T>::operator()(const Thread& thread) const {
  Index row = thread.global();
  const Index channel = set.float4s.peel(row) * kFloat4Size;
  if (row >= set.rows) return;
  Float4<T> sums{};
  for (Index number = row * set.points; number < (row + 1) * set.points; ++number) {
    const SampledPoint<T> point(set, number);
    Float4<T> values{point.poison(), point.poison(), point.poison(), point.poison()};
    point.for_each_pixel(set, channel, [&](int i, int j, const Float4<T>& pixel) {
      const T weight = point.down.weights[i] * point.across.weights[j];
      for (int c = 0; c < kFloat4Size; ++c) values[c] = std::fma(weight, pixel[c], values[c]);
    });
    for (int c = 0; c < kFloat4Size; ++c) sums[c] = std::fma(point.weight, values[c], sums[c]);
  }
  store_float4(y, row * set.channels + channel, float4_count(channel, set.channels), sums);
}

template <class T>
GRADINE_DEVICE void PointGradients<T>::operator()(const Thread& thread) const {
  const int lanes = 1 << lane_bits;
  const int lane = thread.index() % lanes;
  const Index number = thread.global() >> lane_bits;
  const Index count = set.rows * set.points;
  // Lanes past the end must still come to the shuffles.
  const SampledPoint<T> point(set, std::min(number, count - 1));
  std::array<Sum<T>, 3> sums;
  for (Index channel = Index{lane} * kFloat4Size; channel < set.channels;
       channel += Index{lanes} * kFloat4Size) {
    const Float4<T> arriving =
        load_float4(dy, point.row * set.channels + channel, float4_count(channel, set.channels));
    std::array<T, 3> terms{};
    point.for_each_pixel(set, channel, [&](int i, int j, const Float4<T>& pixel) {
      T dot = 0;
      for (int c = 0; c < kFloat4Size; ++c) dot = std::fma(arriving[c], pixel[c], dot);
      terms[0] = std::fma(point.down.weights[i] * point.across.slopes[j], dot, terms[0]);
      terms[1] = std::fma(point.down.slopes[i] * point.across.weights[j], dot, terms[1]);
      terms[2] = std::fma(point.down.weights[i] * point.across.weights[j], dot, terms[2]);
    });
    for (int i = 0; i < 3; ++i) sums[i].add(terms[i]);
  }
  std::array<T, 3> totals{};
  for (int i = 0; i < 3; ++i) {
    totals[i] = warp_reduce(thread, sums[i].value(), Plus(), lanes) + point.poison();
  }
  if (lane > 0 || number >= count) return;
  if (dweights) store(dweights, number, totals[2]);
  if (!dcoordinates) return;
  store(dcoordinates, 2 * number, totals[0] * point.weight);
  store(dcoordinates, 2 * number + 1, totals[1] * point.weight);
}

template <class T>
GRADINE_DEVICE void ListPoints<T>::operator()(const Thread& thread) const {
  const Index number = thread.global();
  if (number >= lists.samples) return;
  const SampledPoint<T> point(set, number);
  lists.enter(thread, number, point.down.count > 0 && point.across.count > 0 ? point.cell : -1);
  const auto weighted = [&](int i) {
    return i < point.down.count ? point.weight * point.down.weights[i] : 0;
  };
  shares[number] = {float4_of(weighted), point.across.weights};
}

template <class T>
GRADINE_DEVICE void GatherPoints<T>::operator()(const Thread& thread) const {
  Index cell = thread.global();
  const Index channel = set.float4s.peel(cell) * kFloat4Size;
  if (cell >= lists.cells) return;
  Index image = set.heads.quotient(cell);
  const auto pixel = static_cast<std::int32_t>(pixels.peel(image));
  // After a fault in the levels, a pixel may lie in none.
  std::int32_t width = 0;
  std::int32_t row = -1;
  std::int32_t column = 0;
  for (Index l = 0; l < set.levels.value(); ++l) {
    const ImageLevel level = level_at(set, l);
    if (pixel < level.start || pixel - level.start >= level.height * level.width) continue;
    width = level.width;
    row = (pixel - level.start) / width;
    column = (pixel - level.start) % width;
  }

  const int size = float4_count(channel, set.channels);
  Float4<Sum<T>> sums;
  for (int i = 0; i < set.rule.taps() && i <= row; ++i) {
    for (int j = 0; j < set.rule.taps() && j <= column; ++j) {
      lists.for_each(cell - (Index{i} * width + j) * set.heads.value(), [&](Index number) {
        const T down = shares[number].down[i];
        const T across = shares[number].across[j];
        if (down == 0 || across == 0) return;
        const Float4<T> arriving =
            load_float4(dy, row_points.quotient(number) * set.channels + channel, size);
        for (int c = 0; c < kFloat4Size; ++c) sums[c].add(down * across * arriving[c]);
      });
    }
  }
  store_float4(dimage, cell * set.channels + channel, size, values_of(sums));
}

KernelTable sampling_kernels() {
  return kernels<ReadLevels>() +
         real_kernels<SamplePoints, PointGradients, ListPoints, GatherPoints>();
}

}  // namespace gradine::gpu
