#include "ops/conv/grouped_sweep.h"

#include <cmath>

#include "ops/conv/partial_sums.h"

namespace gradine {
namespace {

/// A band of the larger tensor. Two bands of each, and the rows that the kernel reaches back to,
/// fit an L2 of 512 KB.
constexpr Index kBandBytes = 64 << 10;
/// Rows are cut only if they are longer than this, since each cut may leave tiles part empty.
constexpr Index kShortestSegment = 64;
/// A block's weights leave most of an L1 of 32 KB to the tiles' pixels.
constexpr Index kBlockBytes = 12 << 10;
/// Half a small L3. More data than this is not in the cache, and would not stay there.
constexpr Index kCachedBytes = 8 << 20;
/// Multiply-adds that are worth a task of a part of the channels, which reads memory in pieces.
constexpr double kSplitProducts = 32 * kTaskElements;

}  // namespace

template <class T>
TileSweep<T>::TileSweep(Planner& plan, ChannelLines lines, const Correlation& whole,
                        const std::vector<Correlation>& phases)
    : kernels_(&GroupedKernels<T>::get(plan.isa())), lines_(std::move(lines)), whole_(whole) {
  // The first phase has the most pixels along each axis.
  const Dims out = extents(phases[0].window, &WindowAxis::out);
  const Index batch = whole.y.shape()[0];
  const Index bytes = std::max(whole.x.size_bytes(), whole.y.size_bytes());
  const Index pixels = kBandBytes / ceil_div(bytes, batch * out.product());
  const Index segment = even_part(out[2], std::max(pixels, kShortestSegment));
  segments_ = {batch, out[0], out[1], ceil_div(out[2], segment)};
  band_ = std::max<Index>(pixels / segment, 1);
  band_pixels_ = band_ * segment * std::ssize(phases);
  for (const Correlation& phase : phases) add_phase(phase, segment);
}

template <class T>
void TileSweep<T>::add_phase(const Correlation& phase, Index segment) {
  const auto slides = [&](const auto& each) { return count_slides(phase.window[2], each.taps); };
  const SlideKernels<T> kernels = std::ranges::min(kernels_->by_taps, {}, slides);
  RowTiles tiles(phase, {kLineChannels<T>, lines_.planes(), lines_.plane_stride(), kernels.taps,
                         kernels.most_pixels, segment});
  const Index line_size = phase.in_channels() * std::ssize(tiles.taps()) * kLineChannels<T>;
  phases_.push_back({phase, kernels, std::move(tiles), packed_size_, line_size});
  packed_size_ += lines_.count() * line_size;

  Index lead = 0;
  for (int i = 0; i < kSpatialAxes; ++i) {
    const WindowAxis& axis = phase.window[i];
    const Index beyond = axis.input_at(0, axis.kernel - 1) + 1 - axis.stride;
    lead += std::clamp<Index>(beyond, 0, axis.in - 1) * phase.x.strides()[2 + i];
  }
  x_lead_ = std::max(x_lead_, lead);
}

template <class T>
void TileSweep<T>::share_out(Planner& plan, Index shares) {
  const double products =
      static_cast<double>(bands()) * band_pixels_ / phases_.size() * packed_size_;
  const auto tasks = static_cast<Index>(std::min<double>(products / kSplitProducts, kConvTasks));
  shares_ = shares;
  splits_ = std::clamp<Index>(ceil_div(tasks, shares), 1, lines_.separate());
  const Index slides = lines_.planes() * whole_.window[0].kernel * whole_.window[2].kernel;
  slides_ = plan.worker_scratch<Slide>(slides, shares_ * splits_);
}

/// Calls `visit(w, offsets, packed, line)` for each packed line of weights: lane `l` of the line
/// at offset `packed` is `w[offsets[l]]`.
template <class T>
template <class Visit>
void TileSweep<T>::for_each_packed_line(const Run& run, const Visit& visit) const {
  const auto visit_line = [&](const Phase& phase, Index line) {
    T* const w = run.data<T>(phase.problem.w);
    Index packed = phase.packed + line * phase.line_size;
    std::array<Index, kLineChannels<T>> offsets;
    for (Index turn = 0; turn < lines_.ring(); ++turn) {
      for (Index plane = 0; plane < lines_.planes(); ++plane) {
        lines_.list_weights(line, turn, plane, offsets.data());
        for (const Index tap : phase.tiles.taps()) {
          visit(w + tap, offsets, packed, line);
          packed += kLineChannels<T>;
        }
      }
    }
  };
  // Single elements move several times as slowly as a task's vectors would.
  const Index cost = 4 * packed_size_ / lines_.count();
  parallel_ranges(run.context(), lines_.count(), cost, [&](Index first, Index last) {
    for (const Phase& phase : phases_) {
      for (Index line = first; line < last; ++line) visit_line(phase, line);
    }
  });
}

template <class T>
void TileSweep<T>::pack(const Run& run, T* packed) const {
  for_each_packed_line(run, [&](const T* w, const auto& offsets, Index at, Index) {
    for (Index lane = 0; lane < kLineChannels<T>; ++lane) packed[at + lane] = w[offsets[lane]];
  });
}

template <class T>
void TileSweep<T>::unpack(const Run& run, const T* packed) const {
  for_each_packed_line(run, [&](T* w, const auto& offsets, Index at, Index line) {
    const auto [first, last] = lines_.own_lanes(line);
    for (Index lane = first; lane < last; ++lane) w[offsets[lane]] = packed[at + lane];
  });
}

template <class T>
void TileSweep<T>::correlate(const Run& run, T* packed) const {
  const bool streams = whole_.y.size_bytes() >= kCachedBytes &&
                       whole_.y.shape()[1] % kLineChannels<T> == 0 &&
                       reinterpret_cast<std::uintptr_t>(run.data<T>(whole_.y)) % kCacheLine == 0;
  parallel_for(run.context(), shares_ * splits_, [&](Index index, int worker) {
    Task task = task_at(run, index, worker);
    task.kernel = &SlideKernels<T>::correlate;
    task.packed = packed;
    task.streams = streams;
    sweep(task);
    if (streams) kernels_->end_streaming();
  });
}

template <class T>
void TileSweep<T>::weight_gradients(const Run& run, T* sums) const {
  parallel_for(run.context(), shares_ * splits_, [&](Index index, int worker) {
    Task task = task_at(run, index, worker);
    task.kernel = &SlideKernels<T>::add_weight_gradient;
    task.packed = sums + index / splits_ * packed_size_;
    const Index size = phases_[0].line_size;
    std::fill(task.packed + task.first_line * size, task.packed + task.last_line * size, T{0});
    sweep(task);
  });
}

template <class T>
auto TileSweep<T>::task_at(const Run& run, Index index, int worker) const -> Task {
  const auto [first_band, last_band] = share_of(bands(), index / splits_, shares_);
  const auto [first_line, last_line] = share_of(lines_.separate(), index % splits_, splits_);
  return {run,       worker,     first_band,
          last_band, first_line, last_line == lines_.separate() ? lines_.count() : last_line};
}

/// Fetches a band's part of `data` in step with the tiles of the band before it. Tasks that split
/// the lines split this work too.
template <class T>
Prefetcher TileSweep<T>::prefetcher(const Task& task, const Buffer& data, Index lead,
                                    Index band) const {
  const double band_bytes = static_cast<double>(data.size_bytes()) * band_ / segments_.product();
  // Strides beyond the kernel's reach leave most of x unread.
  if (band_bytes > static_cast<double>(band_pixels_) * packed_size_ * sizeof(T)) return {};
  const double gap = band_bytes / Prefetcher::kStreams;
  const double line_bytes = gap / lines_.count();
  const char* const start = reinterpret_cast<const char*>(task.run.template data<T>(data) + lead) +
                            static_cast<Index>(band * band_bytes + task.first_line * line_bytes);
  return {start, start, static_cast<Index>(gap),
          static_cast<Index>(std::ceil(line_bytes / band_pixels_))};
}

template <class T>
void TileSweep<T>::sweep(const Task& task) const {
  Prefetchers ahead;
  const bool cached = whole_.x.size_bytes() + whole_.y.size_bytes() < kCachedBytes;
  TileRun<T> tiles{.ring = lines_.ring(),
                   .bias = task.run.template data<T>(whole_.bias),
                   .streams = task.streams,
                   .ahead = cached ? nullptr : &ahead};
  const Index line_bytes = std::max<Index>(packed_size_ / lines_.count() * sizeof(T), 1);
  const Index block = even_part(task.last_line - task.first_line, kBlockBytes / line_bytes);
  for (Index band = task.first_band; band < task.last_band; ++band) {
    ahead.x = prefetcher(task, whole_.x, x_lead_, band + 1);
    if (!task.streams) ahead.y = prefetcher(task, whole_.y, 0, band + 1);
    const Dims start = unravel(band * band_, segments_);
    const Index count = std::min(band_, segments_.product() - band * band_);
    for (Index line = task.first_line; line < task.last_line; line += block) {
      tiles.lines = lines_.starts().subspan(line, std::min(block, task.last_line - line));
      Dims segment = start;
      for (Index i = 0; i < count; ++i, advance(segment, segments_)) {
        for (const Phase& phase : phases_) sweep_segment(task, phase, segment, line, tiles);
      }
    }
  }
}

template <class T>
void TileSweep<T>::sweep_segment(const Task& task, const Phase& phase, const Dims& segment,
                                 Index first_line, TileRun<T>& tiles) const {
  const Correlation& problem = phase.problem;
  if (segment[1] >= problem.window[0].out || segment[2] >= problem.window[1].out) return;
  const Run& run = task.run;
  const RowTiles::Inside inside = phase.tiles.inside(segment[1], segment[2]);
  const Dims& y_strides = problem.y.strides();
  T* const y = run.data<T>(problem.y) + segment[0] * y_strides[0] + segment[1] * y_strides[2] +
               segment[2] * y_strides[3];
  tiles.rows = inside.rows;
  tiles.x_pitch = phase.tiles.x_pitch();
  tiles.w_pitch = phase.tiles.w_pitch();
  tiles.x = run.data<T>(problem.x) + segment[0] * problem.x.strides()[0];
  tiles.x_step = problem.window[2].stride * problem.x.strides()[4];
  tiles.y_step = y_strides[4];
  tiles.w = task.packed + phase.packed + first_line * phase.line_size;
  tiles.turn_size = lines_.planes() * std::ssize(phase.tiles.taps()) * kLineChannels<T>;

  Slide* const slides = run.data(slides_, task.worker);
  for (const Stretch& stretch : phase.tiles.segment(segment[3])) {
    tiles.pixels = stretch.pixels;
    tiles.tiles = stretch.tiles;
    tiles.slides = phase.tiles.repeat(stretch.slides, inside, slides);
    tiles.singles = phase.tiles.repeat(stretch.singles, inside, slides + tiles.slides.size());
    tiles.y = y + stretch.first_pixel * tiles.y_step;
    (phase.kernels.*task.kernel)(tiles);
  }
}

template class TileSweep<float>;
template class TileSweep<double>;

}  // namespace gradine
