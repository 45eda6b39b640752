// The gradient of the image. Both kernels add a pixel's terms in the same order.
#include "ops/roi/gpu/finder-inl.h"

namespace gradine::gpu {
namespace {

/// The sum of the weights that a line's samples give to a pixel.
template <class T>
GRADINE_DEVICE T weight_on(Method method, const BinLine<T>& line, int pixel, Index size) {
  if (takes_whole_pixels(method)) return 1;
  const auto pair = [&](Index i) { return neighbours_of(method, line, i, size); };
  // All of a few samples cost less than a search, and keep the lanes together.
  constexpr int kFewSamples = 4;
  const bool searches = line.end - line.begin > kFewSamples;
  int i = line.begin;
  if (searches) {
    i = static_cast<int>(first_where(i, line.end, [&](Index n) { return pair(n).high >= pixel; }));
  }
  Sum<T> weight;
#pragma unroll 1
  for (; i < line.end; ++i) {
    const PixelPair<T> own = pair(i);
    if (searches && own.low > pixel) break;
    weight.add((own.low == pixel ? own.low_weight : 0) + (own.high == pixel ? own.high_weight : 0));
  }
  return weight.value();
}

/// The share of a bin's gradient that a pixel gets, before any `count` or `argmax`.
template <class T>
GRADINE_DEVICE T share_of(const PooledGradient<T>& pooled, const ImagePlane& plane,
                          const BoxBin& own, int row, int column) {
  const roi::Pooling& pooling = pooled.grid.pooling;
  const TracedBin<T>& bin = pooled.bins[plane.number_of(pooled.grid, own)];
  const T weight = weight_on(pooling.method, bin.down, row, pooling.down.size) *
                   weight_on(pooling.method, bin.across, column, pooling.across.size);
  return pooled.count || pooled.argmax != nullptr ? weight : weight / bin.count;
}

/// What a bin adds to a pixel in `size` channels from `channel` on, among those of all classes.
template <class T>
GRADINE_DEVICE Float4<T> terms_of(const PooledGradient<T>& pooled, const BoxBin& own, T share,
                                  Index pixel, Index channel, int size) {
  const RoiGrid& grid = pooled.grid;
  const Index at = (own.box * grid.bins.value() + own.bin) * grid.pooling.channels + channel;
  Float4<T> terms = load_float4(pooled.dy, at, size);
  for (T& term : terms) term *= share;
  if (pooled.count) {
    const Float4<T> given = load_float4(pooled.count, at, size);
    for (int c = 0; c < kFloat4Size; ++c) terms[c] = given[c] <= 0 ? 0 : terms[c] / given[c];
  }
  if (pooled.argmax != nullptr) {
    const Packed<std::int32_t> chosen = load_packed(pooled.argmax + at, size, 1);
    for (int c = 0; c < kFloat4Size; ++c) terms[c] = chosen.values[c] == pixel ? terms[c] : 0;
  }
  return terms;
}

/// One warp's part of `GatherTileGradients`.
template <class T>
class TileGradient {
  using Kernel = GatherTileGradients<T>;

 public:
  GRADINE_DEVICE TileGradient(const Kernel& kernel, const Thread& thread,
                              Kernel::WarpShared& memory)
      : kernel_(kernel), grid_(kernel.pooled.grid), thread_(thread), memory_(memory) {
    // Neighbouring warps read neighbouring channels of the same bins.
    Index number = thread.global_warp();
    const Index channel = kernel.float4s.peel(number) * kFloat4Size;
    plane_.label = grid_.classes.peel(number);
    size_ = float4_count(channel, grid_.class_channels);
    channel_ = plane_.label * grid_.class_channels + channel;
    const Index left = kernel.tiles_across.peel(number) * kernel.columns.value();
    const Index top = kernel.tiles_down.peel(number) * kernel.rows;
    const auto last = [](Index end, Index size) {
      return static_cast<int>(std::min(end, size) - 1);
    };
    tile_ = {static_cast<int>(top), last(top + kernel.rows, grid_.pooling.down.size),
             static_cast<int>(left),
             last(left + kernel.columns.value(), grid_.pooling.across.size)};
    plane_.group = grid_.groups.peel(number);
    plane_.image = number;
  }

  GRADINE_DEVICE void run() {
    if (plane_.image >= grid_.pooling.images) return;
    for (int i = thread_.lane(); i < size_ * pixels(); i += kLanes) memory_.sums[i] = {};
    BinFinder finder(thread_, grid_, kernel_.pooled.index, plane_, memory_.queue);
    while (finder.find(tile_)) add_bins(finder.take());
    thread_.warp_barrier();
    store_tile();
  }

 private:
  /// The pixels of the tile that a bin touches. Those of a warp's bins are numbered in turn.
  struct Patch {
    BoxBin bin;
    int first;
    int top;
    int left;
    int width;
  };

  GRADINE_DEVICE int columns() const { return static_cast<int>(kernel_.columns.value()); }
  GRADINE_DEVICE int pixels() const { return kernel_.rows * columns(); }

  GRADINE_DEVICE void add_bins(const BoxBin& own) {
    Rectangle part{0, -1, 0, 0};
    if (own.box >= 0) {
      part = common_part(kernel_.pooled.index.bins[plane_.number_of(grid_, own)], tile_);
    }
    const int width = part.right - part.left + 1;
    const int area = (part.bottom - part.top + 1) * width;
    int end = area;
    for (int gap = 1; gap < kLanes; gap *= 2) {
      const int before = thread_.shuffle(end, (thread_.lane() - gap) & (kLanes - 1));
      end += thread_.lane() >= gap ? before : 0;
    }
    const Patch patch{own, end - area, part.top, part.left, width};
    const int total = thread_.shuffle(end, kLanes - 1);
    for (int first = 0; first < total; first += kLanes) {
      const int pair = first + thread_.lane();
      int owner = 0;
      for (int gap = kLanes / 2; gap > 0; gap /= 2) {
        owner += thread_.shuffle(end, owner + gap - 1) <= pair ? gap : 0;
      }
      add_pair(thread_.shuffle(patch, owner), pair, pair < total);
    }
  }

  GRADINE_DEVICE void add_pair(const Patch& patch, int pair, bool exists) {
    const int row = patch.top + (pair - patch.first) / patch.width;
    const int column = patch.left + (pair - patch.first) % patch.width;
    const T share = exists ? share_of(kernel_.pooled, plane_, patch.bin, row, column) : 0;
    Float4<T> terms{};
    if (share != 0) {
      const Index pixel = row * grid_.pooling.across.size + column;
      terms = terms_of(kernel_.pooled, patch.bin, share, pixel, channel_, size_);
    }
    // Lanes that meet on a pixel take turns, in the order of their bins.
    const int slot = share != 0 ? (row - tile_.top) * columns() + column - tile_.left : -1;
    const int earlier = lanes_before(thread_, thread_.match(slot));
    for (int turn = slot < 0 ? -1 : earlier; thread_.ballot(turn >= 0) != 0; --turn) {
      if (turn == 0) {
        Sum<T>* sum = &memory_.sums[slot];
#pragma unroll
        for (int c = 0; c < kFloat4Size; ++c, sum += pixels()) {
          if (c < size_) sum->add(terms[c]);
        }
      }
      thread_.warp_barrier();
    }
  }

  GRADINE_DEVICE void store_tile() const {
    const roi::Pooling& pooling = grid_.pooling;
    const Index channel_step = pooling.groups() * pooling.pixels();
    const Index corner = (plane_.image * pooling.channels + channel_) * channel_step +
                         plane_.group * pooling.pixels() + tile_.top * pooling.across.size +
                         tile_.left;
    with_elements(kernel_.dx, [&]<class Stored>(Stored* dx) {
      for (int slot = thread_.lane(); slot < pixels(); slot += kLanes) {
        int row = slot;
        const int column = kernel_.columns.peel32(row);
        if (row > tile_.bottom - tile_.top || column > tile_.right - tile_.left) continue;
        Stored* const at = dx + corner + row * pooling.across.size + column;
        for (int c = 0; c < size_; ++c) {
          at[c * channel_step] = narrow<Stored>(memory_.sums[c * pixels() + slot].value());
        }
      }
    });
  }

  const Kernel& kernel_;
  const RoiGrid& grid_;
  const Thread& thread_;
  Kernel::WarpShared& memory_;
  ImagePlane plane_{};
  Rectangle tile_;
  /// The first channel, among those of all classes, and how many.
  Index channel_;
  int size_;
};

}  // namespace

template <class T>
GRADINE_DEVICE void GatherPixelGradients<T>::operator()(const Thread& thread,
                                                        WarpShared& queue) const {
  const RoiGrid& grid = pooled.grid;
  Index number = thread.global_warp();
  const Index first = chunks.peel(number) * kChannels + Index{thread.lane()} * kFloat4Size;
  const Index label = grid.classes.peel(number);
  const Index place = number;
  const auto column = static_cast<int>(width.peel(number));
  const auto row = static_cast<int>(height.peel(number));
  const Index group = grid.groups.peel(number);
  const ImagePlane plane{number, group, label};
  if (plane.image >= grid.pooling.images) return;

  // Calls `visit(q, channel, size)` for each of this lane's float4s.
  const auto for_each_float4 = [&](const auto& visit) {
#pragma unroll
    for (int q = 0; q < kFloat4s; ++q) {
      const Index channel = first + Index{q} * kFloat4Size * kLanes;
      const int size = float4_count(channel, grid.class_channels);
      if (size > 0) visit(q, label * grid.class_channels + channel, size);
    }
  };
  std::array<Float4<Sum<T>>, kFloat4s> sums;
  BinFinder finder(thread, grid, pooled.index, plane, queue);
  while (finder.find({row, row, column, column})) {
    // Each lane weighs one bin. Then all lanes add each of those.
    const BoxBin own = finder.take();
    const T own_share = own.box >= 0 ? share_of(pooled, plane, own, row, column) : 0;
    for_lanes_where(thread, own_share != 0, [&](int lane) {
      const BoxBin bin = thread.shuffle(own, lane);
      const T share = thread.shuffle(own_share, lane);
      for_each_float4([&](int q, Index channel, int size) {
        const Float4<T> terms =
            terms_of(pooled, bin, share, row * width.value() + column, channel, size);
        for (int c = 0; c < kFloat4Size; ++c) sums[q][c].add(terms[c]);
      });
    });
  }
  for_each_float4([&](int q, Index channel, int size) {
    store_float4(dx, place * grid.pooling.channels + channel, size, values_of(sums[q]));
  });
}

template <class T>
GRADINE_DEVICE void GatherTileGradients<T>::operator()(const Thread& thread,
                                                       WarpShared& memory) const {
  TileGradient<T>(*this, thread, memory).run();
}

KernelTable roi_gather_kernels() {
  return real_kernels<GatherPixelGradients, GatherTileGradients>();
}

}  // namespace gradine::gpu
