#include "ops/conv/grouped_sweep.h"

#include <cmath>

namespace gradine {
namespace {

/// A band of the larger tensor. Both tensors' bands and the next ones fit an L2 of 512 KB.
constexpr Index kBandBytes = 64 << 10;
/// A block's weights leave part of an L1 of 32 KB to the tiles' pixels.
constexpr Index kBlockBytes = 20 << 10;
/// A result this large has left the caches before it is read again.
constexpr Index kStreamedBytes = 8192 << 10;
/// Multiply-adds that are worth a task: a 3x3 kernel's on `kTaskElements`.
constexpr double kTaskProducts = 9 * kTaskElements;

}  // namespace

template <class T>
Sweep<T>::Sweep(Planner& plan, ChannelLines lines, const Correlation& whole,
                const std::vector<Correlation>& phases)
    : kernels_(&GroupedKernels<T>::get(plan.isa())), lines_(std::move(lines)), whole_(whole) {
  // The first phase has the most pixels along each axis.
  const Dims out = extents(phases[0].window, &WindowAxis::out);
  const Index pixels = whole.y.shape()[0] * out.product();
  const Index pixel_bytes = ceil_div(std::max(whole.x.size_bytes(), whole.y.size_bytes()), pixels);
  const Index band_pixels = std::max(kBandBytes / pixel_bytes, 8 * kernels_->most_pixels);
  const Index segment = even_part(out[2], band_pixels);
  segments_ = {whole.y.shape()[0], out[0], out[1], ceil_div(out[2], segment)};
  segment_pixels_ = segment * std::ssize(phases);
  band_ = band_pixels / segment;

  for (const Correlation& phase : phases) {
    RowTiles tiles(phase, {kLineChannels<T>, kernels_->most_pixels, segment});
    const Index line_size = whole.in_channels() * std::ssize(tiles.taps()) * kLineChannels<T>;
    phases_.push_back({phase, std::move(tiles), packed_size_, line_size});
    packed_size_ += lines_.count() * line_size;

    Index lead = 0;
    for (int i = 0; i < kSpatialAxes; ++i) {
      const WindowAxis& axis = phase.window[i];
      const Index beyond = axis.input_at(0, axis.kernel - 1) + 1 - axis.stride;
      lead += std::clamp<Index>(beyond, 0, axis.in - 1) * whole.x.strides()[2 + i];
    }
    x_lead_ = std::max(x_lead_, lead);
  }
  block_ = kBlockBytes * lines_.count() / std::max<Index>(packed_size_ * sizeof(T), 1);
}

template <class T>
void Sweep<T>::share_out(Planner& plan, Index shares) {
  const double products = static_cast<double>(segments_.product()) * segment_pixels_ /
                          std::ssize(phases_) * packed_size_;
  const auto tasks = static_cast<Index>(std::min<double>(products / kTaskProducts, kConvTasks));
  shares_ = shares;
  splits_ = std::clamp<Index>(ceil_div(tasks, shares), 1, lines_.separate());
  const Index rows = lines_.planes() * whole_.window[0].kernel * whole_.window[1].kernel;
  rows_ = plan.worker_scratch<KernelRow>(rows, shares_ * splits_);
  slides_ = plan.worker_scratch<Slide>(rows * whole_.window[2].kernel, shares_ * splits_);
}

/// Calls `visit(w, offsets, packed, line)` for each packed line of weights: lane `l` of the line
/// at offset `packed` is `w[offsets[l]]`.
template <class T>
template <class Visit>
void Sweep<T>::for_each_packed_line(const Run& run, const Visit& visit) const {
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
void Sweep<T>::pack(const Run& run, T* packed) const {
  for_each_packed_line(run, [&](const T* w, const auto& offsets, Index at, Index) {
    for (Index lane = 0; lane < kLineChannels<T>; ++lane) packed[at + lane] = w[offsets[lane]];
  });
}

template <class T>
void Sweep<T>::unpack(const Run& run, const T* packed) const {
  for_each_packed_line(run, [&](T* w, const auto& offsets, Index at, Index line) {
    const auto [first, last] = lines_.own_lanes(line);
    for (Index lane = first; lane < last; ++lane) w[offsets[lane]] = packed[at + lane];
  });
}

template <class T>
void Sweep<T>::correlate(const Run& run, T* packed) const {
  const bool streams = whole_.y.size_bytes() >= kStreamedBytes &&
                       whole_.y.shape()[1] % kLineChannels<T> == 0 &&
                       reinterpret_cast<std::uintptr_t>(run.data<T>(whole_.y)) % kCacheLine == 0;
  parallel_for(run.context(), shares_ * splits_, [&](Index task, int worker) {
    sweep(run, part_of_task(task), kernels_->correlate, packed, streams, worker);
    if (streams) kernels_->end_streaming();
  });
}

template <class T>
void Sweep<T>::weight_gradients(const Run& run, T* sums) const {
  parallel_for(run.context(), shares_ * splits_, [&](Index task, int worker) {
    const Part part = part_of_task(task);
    T* const share = sums + task / splits_ * packed_size_;
    const Index line_size = phases_[0].line_size;
    std::fill(share + part.first_line * line_size, share + part.last_line * line_size, T{0});
    sweep(run, part, kernels_->add_weight_gradient, share, false, worker);
  });
}

template <class T>
auto Sweep<T>::part_of_task(Index task) const -> Part {
  const Index share = task / splits_;
  const Index split = task % splits_;
  return {share * bands() / shares_, (share + 1) * bands() / shares_,
          split * lines_.separate() / splits_,
          split + 1 == splits_ ? lines_.count() : (split + 1) * lines_.separate() / splits_};
}

/// Fetches the part of a tensor that belongs to the band at `segment`, in step with the tiles of
/// the band before it. Tasks that split the lines split this work too.
template <class T>
Prefetcher Sweep<T>::prefetcher(const T* data, Index count, Index segment, Index first_line) const {
  const double segment_bytes = static_cast<double>(count) * sizeof(T) / segments_.product();
  const double line_bytes = segment_bytes / lines_.count();
  const double pixel_bytes = line_bytes / segment_pixels_;
  const auto rounds = static_cast<Index>(std::ceil(pixel_bytes / kCacheLine));
  // Strides beyond the kernel's reach leave most of x unread.
  if (rounds * kLineChannels<T> > packed_size_ / lines_.count()) return {};
  const auto start = static_cast<Index>(segment * segment_bytes + first_line * band_ * line_bytes);
  return {reinterpret_cast<const char*>(data) + start,
          static_cast<Index>(std::ceil(pixel_bytes / rounds)), rounds};
}

template <class T>
void Sweep<T>::sweep(const Run& run, const Part& part, Kernel kernel, T* packed, bool streams,
                     int worker) const {
  TileRun<T> tiles;
  tiles.apart = lines_.vector_stride();
  tiles.ring = lines_.ring();
  tiles.bias = run.data<T>(whole_.bias);
  tiles.streams = streams;
  const Index block = even_part(part.last_line - part.first_line, block_);
  for (Index band = part.first_band; band < part.last_band; ++band) {
    const Index end = std::min((band + 1) * band_, segments_.product());
    tiles.x_ahead =
        prefetcher(run.data<T>(whole_.x) + x_lead_, whole_.x.count(), end, part.first_line);
    if (!streams) {
      tiles.y_ahead = prefetcher(run.data<T>(whole_.y), whole_.y.count(), end, part.first_line);
    }
    const Dims start = unravel(band * band_, segments_);
    for (Index line = part.first_line; line < part.last_line; line += block) {
      tiles.lines = lines_.all().subspan(line, std::min(block, part.last_line - line));
      Dims segment = start;
      for (Index i = band * band_; i < end; ++i, advance(segment, segments_)) {
        sweep_segment(run, segment, line, kernel, packed, tiles, worker);
      }
    }
  }
}

template <class T>
void Sweep<T>::sweep_segment(const Run& run, const Dims& segment, Index first_line, Kernel kernel,
                             T* packed, TileRun<T>& tiles, int worker) const {
  KernelRow* const rows = run.data(rows_, worker);
  const Dims& x_strides = whole_.x.strides();
  tiles.x = run.data<T>(whole_.x) + segment[0] * x_strides[0];
  for (const Phase& phase : phases_) {
    const Window& window = phase.problem.window;
    if (segment[1] >= window[0].out || segment[2] >= window[1].out) continue;
    const Dims& y_strides = phase.problem.y.strides();
    T* const y = run.data<T>(phase.problem.y) + segment[0] * y_strides[0] +
                 segment[1] * y_strides[2] + segment[2] * y_strides[3];
    const std::span inside(rows, phase.tiles.list_rows(segment[1], segment[2], lines_.planes(),
                                                       lines_.plane_stride(), rows));
    tiles.x_step = window[2].stride * x_strides[4];
    tiles.y_step = y_strides[4];
    tiles.w = packed + phase.packed + first_line * phase.line_size;
    tiles.turn_size = phase.line_size / lines_.ring();
    for (const Stretch& stretch : phase.tiles.segment(segment[3])) {
      tiles.pixels = stretch.pixels;
      tiles.tiles = stretch.tiles;
      Slide* const slides = run.data(slides_, worker);
      Slide* end = slides;
      for (const KernelRow& row : inside) {
        for (const Slide& s : stretch.slides)
          *end++ = {row.x + s.x, row.w + s.w, s.taps, s.padding};
      }
      tiles.slides = {slides, end};
      tiles.y = y + stretch.first_pixel * tiles.y_step;
      kernel(tiles);
    }
  }
}

template class Sweep<float>;
template class Sweep<double>;

}  // namespace gradine
