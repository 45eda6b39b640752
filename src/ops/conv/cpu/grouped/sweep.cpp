#include "ops/conv/cpu/grouped/sweep.h"

#include <cmath>

#include "core/cache.h"

namespace gradine {
namespace {

/// Half a small L3. More data than this is not in the cache, and would not stay there.
constexpr Index kCachedBytes = 8 << 20;
/// A band of the larger tensor. Two bands of each, and the rows that the kernel reaches back to,
/// fit an L2 of 512 KB.
constexpr Index kBandBytes = 64 << 10;
/// The rows of y in a band that share their rows of x in L1. More would evict each other, and leave
/// too few bands.
constexpr Index kSharingRows = 2;
/// Rows are cut only if they are longer than this, since each cut may leave tiles part empty.
constexpr Index kShortestSegment = 64;
/// The multiply-adds from which it pays to divide the channels among tasks, each of which then
/// reads memory with gaps.
constexpr Index kSplitProducts = 4 * kTaskElements;

/// Prefetching costs a tenth or two where the data is in L3, and is several times as fast where it
/// is not, so only small tensors go without. A `stale` one, such as the x that a weight gradient
/// reads, is from the forward pass and has long left the cache.
bool counts_as_cached(const Correlation& whole, bool stale) {
  return whole.x.size_bytes() + whole.y.size_bytes() < kCachedBytes / (stale ? 8 : 2);
}

/// Whether the pixels of a tile fall in only one or two of the sets of L1, which repeat every 4 KB.
bool crowds_l1(const Correlation& whole, ConvPass pass) {
  const Buffer& strided = pass == ConvPass::backward_data ? whole.y : whole.x;
  constexpr Index kTwoSets = 2048;
  const Index pixel = strided.strides()[4] * size_of(strided.dtype());
  return pixel % kTwoSets * (whole.window[2].stride % kTwoSets) % kTwoSets == 0;
}

/// The kernel that takes a phase's kernel rows whole, or one of no taps.
template <class T>
TileKernel<T> whole_rows_for(const Correlation& phase, const ChannelLines& lines,
                             const TileKernels<T>& kernels) {
  const auto& [depth, height, width] = phase.window;
  if (lines.planes() > 1 || depth.kernel > 1 || width.dilation > 1) return {};
  for (const TileKernel<T>& kernel : kernels.whole_rows) {
    const TileLimits& limits = kernel.limits;
    const bool fits = limits.taps == width.kernel && limits.stride == width.stride;
    if (fits && limits.rotations == (lines.ring() > 1)) return kernel;
  }
  return {};
}

/// The row-major number in the whole kernel of a tap of the phase that begins at pixel `first`.
Index whole_tap(const Window& whole, const Correlation& phase, const Dims& first, const Dims& tap) {
  Index number = 0;
  for (int i = 0; i < kSpatialAxes; ++i) {
    const WindowAxis& axis = whole[i];
    Index own = tap[i];
    if (phase.flipped) {
      // It is the tap by which this pixel of dy meets the phase's first pixel of dx.
      const Index output = phase.window[i].input_at(0, tap[i]);
      own = (first[i] - axis.input_at(output, 0)) / axis.dilation;
    }
    number = number * axis.kernel + own;
  }
  return number;
}

/// The bytes of `x` by which a phase's last tap runs ahead of an output's own inputs.
Index lead_of(const Window& phase, const Spec& x) {
  Index lead = 0;
  for (int i = 0; i < kSpatialAxes; ++i) {
    const WindowAxis& axis = phase[i];
    const Index beyond = axis.input_at(0, axis.kernel - 1) + 1 - axis.stride;
    lead += std::clamp<Index>(beyond, 0, axis.in - 1) * x.strides()[2 + i];
  }
  return lead * size_of(x.dtype());
}

/// The rows of x and of y that a row of the sweep meets, in all its phases.
std::pair<WindowAxis, WindowAxis> reaches_of(const WindowAxis& height, ConvPass pass) {
  if (pass != ConvPass::backward_data) return {height, {.in = height.out, .out = height.out}};
  const Index stride = height.stride;
  const Index rows = ceil_div(height.in, stride);
  const Index before = floor_div(height.reach() - 1 - height.pad_begin, stride);
  const Index after = floor_div(stride - 1 + height.pad_begin, stride);
  return {{.in = height.out, .out = rows, .kernel = before + 1 + after, .pad_begin = before},
          {.in = height.in, .out = rows, .kernel = stride, .stride = stride}};
}

}  // namespace

template <class T>
TileSweep<T>::TileSweep(const TileKernels<T>& kernels, ChannelLines lines, const Correlation& whole,
                        ConvPass pass, Isa isa)
    : any_(kernels.any),
      lines_(std::move(lines)),
      whole_(whole),
      pass_(pass),
      line_size_(whole.w.count() / whole.y.shape()[1] * lines_.line()),
      x_cached_(counts_as_cached(whole, pass == ConvPass::backward_weights)),
      y_cached_(counts_as_cached(whole, false)) {
  const Correlation seen = stage(isa);
  crowded_ = crowds_l1(seen, pass);
  const bool backward = pass == ConvPass::backward_data;
  const std::vector<Correlation> phases = backward ? phases_of(seen) : std::vector{seen};
  Shape firsts;
  for (const WindowAxis& axis : whole.window) {
    firsts.push_back(backward ? std::min(axis.stride, axis.in) : 1);
  }
  // The first phase has the most pixels along each axis.
  cut_bands(phases[0].window);

  std::vector<Index> order;
  for_each_index(firsts, [&](const Dims& first) {
    const Correlation& phase = phases[phases_.size()];
    const TileKernel<T> whole_rows = whole_rows_for(phase, lines_, kernels);
    RowTiles tiles(phase,
                   {lines_.line(), lines_.planes(), lines_.plane_stride(),
                    line_size_ / whole.in_channels(), segment_, any_.limits, whole_rows.limits});
    const Index w = std::ssize(order) * lines_.line();
    for (const Dims& tap : tiles.taps()) {
      order.push_back(whole_tap(whole.window, phase, first, tap));
    }
    const Index y = offset_of({0, first[0], first[1], first[2]}, pixel_strides(seen.y));
    const Index x_step = phase.window[2].stride * phase.x.strides()[4];
    phases_.push_back({whole_rows, std::move(tiles), x_step, phase.y.strides()[4], y, w});
    x_lead_ = std::max(x_lead_, lead_of(phase.window, whole.x));
  });
  weights_ = PackedWeights(whole.w, order, lines_.line(), isa);
}

/// Returns the problem as the tiles see it.
template <class T>
Correlation TileSweep<T>::stage(Isa isa) {
  Correlation seen = whole_;
  const auto [x_reach, y_reach] = reaches_of(whole_.window[1], pass_);
  if (seen.x.dtype() != dtype_of<T>()) seen.x = x_staging_.emplace(seen.x, x_reach, isa).seen();
  if (seen.y.dtype() != dtype_of<T>()) seen.y = y_staging_.emplace(seen.y, y_reach, isa).seen();
  return seen;
}

template <class T>
void TileSweep<T>::cut_bands(const Window& window) {
  const Dims out = extents(window, &WindowAxis::out);
  rows_ = {whole_.y.shape()[0], out[0], out[1]};
  const Index bytes = std::max(whole_.x.count(), whole_.y.count()) * sizeof(T);
  const Index pixels = kBandBytes / ceil_div(bytes, rows_.product() * out[2]);
  segment_ =
      x_staging_ || y_staging_ ? out[2] : even_part(out[2], std::max(pixels, kShortestSegment));
  segments_ = ceil_div(out[2], segment_);
  // A band that is fetched must be one run of addresses.
  const bool shares_rows = x_cached_ || segments_ == 1;
  const Index sharing = std::min(shares_rows ? kSharingRows : 1, kChainPixels / segment_);
  band_ = crowded_ ? 1 : even_part(rows_.product(), std::max(sharing, pixels / out[2]));
}

template <class T>
void TileSweep<T>::share_out(Planner& plan, Index shares) {
  const double products = static_cast<double>(whole_.y.count()) / lines_.line() * line_size_;
  // Lines have sums of their own, so the threads may decide how they are split.
  const auto tasks =
      static_cast<Index>(std::min<double>(products / kSplitProducts, plan.threads()));
  shares_ = shares;
  splits_ = std::clamp<Index>(ceil_div(tasks, shares), 1, lines_.separate());
  band_rows_ = plan.worker_scratch<TileRow>(band_, shares_ * splits_);
  if (x_staging_) x_staging_->reserve(plan, band_, shares_ * splits_);
  if (y_staging_) y_staging_->reserve(plan, band_, shares_ * splits_);
}

template <class T>
template <class Body>
void TileSweep<T>::for_line_ranges(const Run& run, const Body& body) const {
  // A transposition moves elements several times as slowly as a copy.
  parallel_ranges(run.context(), lines_.count(), 4 * line_size_, body);
}

template <class T>
void TileSweep<T>::correlate(const Run& run, T* packed) const {
  const bool non_temporal = !y_staging_ && whole_.y.size_bytes() >= kCachedBytes &&
                            whole_.y.shape()[1] % kLineChannels<T> == 0 &&
                            streams_across(phases_[0].y_step * sizeof(T)) &&
                            past_line(run.data<T>(whole_.y)) == 0;
  const auto pack = [&](Index first, Index last) {
    weights_.pack(run, lines_, first, last, packed);
  };
  if (shares_ > 1) for_line_ranges(run, pack);
  parallel_for(run.context(), shares_ * splits_, [&](Index index, int worker) {
    Task task = task_at(run, index, worker);
    task.packed = packed;
    task.non_temporal = non_temporal;
    if (shares_ == 1) pack(task.first_line, task.last_line);
    sweep(task);
  });
}

template <class T>
void TileSweep<T>::weight_gradients(const Run& run, T* sums) const {
  parallel_for(run.context(), shares_ * splits_, [&](Index index, int worker) {
    Task task = task_at(run, index, worker);
    task.packed = sums + index / splits_ * packed_size();
    std::fill(task.packed + task.first_line * line_size_, task.packed + task.last_line * line_size_,
              T{0});
    sweep(task);
    if (shares_ == 1) weights_.unpack(run, lines_, task.first_line, task.last_line, sums);
  });
}

template <class T>
void TileSweep<T>::unpack(const Run& run, const T* packed) const {
  for_line_ranges(
      run, [&](Index first, Index last) { weights_.unpack(run, lines_, first, last, packed); });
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
BandPrefetcher TileSweep<T>::prefetcher(const Task& task, const Buffer& data, Index lead,
                                        Index band) const {
  const double band_bytes =
      static_cast<double>(data.size_bytes()) * band_ / (rows_.product() * segments_);
  const double band_pixels = band_ * segment_ * std::ssize(phases_);
  // Strides beyond the kernel's reach leave most of x unread.
  if (band_bytes > band_pixels * packed_size() * sizeof(T)) return {};
  const double gap = band_bytes / BandPrefetcher::kStreams;
  const double line_bytes = gap / lines_.count();
  const char* const start = task.run.template data<const char>(data) + lead +
                            static_cast<Index>(band * band_bytes + task.first_line * line_bytes);
  return {start, start, static_cast<Index>(gap),
          static_cast<Index>(std::ceil(line_bytes / band_pixels))};
}

template <class T>
TileRun<T> TileSweep<T>::start(const Task& task, const Phase& phase) const {
  const Run& run = task.run;
  return {.x_pitch = phase.tiles.x_pitch(),
          .w_pitch = phase.tiles.w_pitch(),
          .x = x_staging_ ? task.x.copy : run.data<T>(whole_.x),
          .y = (y_staging_ ? task.y.copy : run.data<T>(whole_.y)) + phase.y,
          .x_step = phase.x_step,
          .y_step = phase.y_step,
          .lines = lines_.starts().subspan(task.first_line, task.last_line - task.first_line),
          .w = task.packed + task.first_line * line_size_ + phase.w,
          .ring = lines_.ring(),
          .rotation_size = line_size_ / lines_.ring(),
          .bias = run.data<T>(whole_.bias),
          .non_temporal = task.non_temporal,
          .crowded = crowded_};
}

template <class T>
void TileSweep<T>::take_rows(Task& task, Index band) const {
  const Block rows{band * band_, std::min(band_, rows_.product() - band * band_)};
  const Index first = lines_.starts()[task.first_line];
  const Block channels{first, lines_.starts()[task.last_line - 1] + lines_.line() - first};
  if (x_staging_) {
    task.x = x_staging_->hold(task.run, task.worker, rows, channels);
    x_staging_->read(task.run, task.x);
  }
  if (y_staging_) {
    task.y = y_staging_->hold(task.run, task.worker, rows, channels);
    if (!writes_y()) y_staging_->read(task.run, task.y);
  }
}

template <class T>
void TileSweep<T>::sweep_band(const Task& task, const Phase& phase, Index band,
                              BandPrefetchers* ahead) const {
  TileRow* const rows = task.run.data(band_rows_, task.worker);
  TileRow* end = rows;
  Dims at = unravel(band / segments_ * band_, rows_);
  for (Index i = 0; i < band_; ++i) {
    end = phase.tiles.add_row(at, end);
    if (!advance(at, rows_)) break;
  }
  for (TileRow& row : std::span(rows, end)) {
    row.x -= task.x.origin;
    row.y -= task.y.origin;
  }
  TileRun<T> tiles = start(task, phase);
  tiles.rows = {rows, end};
  tiles.ahead = ahead;
  const T* const x = tiles.x;
  T* const y = tiles.y;
  const Index segment = band % segments_;
  for (const TileStretch& stretch : phase.tiles.segment(segment)) {
    const Index pixel = segment * segment_ + stretch.first_pixel;
    tiles.x = x + pixel * tiles.x_step;
    tiles.y = y + pixel * tiles.y_step;
    tiles.pixels = stretch.pixels;
    tiles.tiles = stretch.tiles;
    tiles.slides = stretch.slides.data();
    tiles.layer_slides = stretch.layer_slides;
    (stretch.whole_rows ? phase.whole_rows : any_).run(tiles);
  }
}

template <class T>
void TileSweep<T>::sweep(Task& task) const {
  BandPrefetchers ahead;
  for (Index band = task.first_band; band < task.last_band; ++band) {
    take_rows(task, band);
    ahead.x = prefetcher(task, whole_.x, x_lead_, band + 1);
    if (!y_cached_ && !task.non_temporal) ahead.y = prefetcher(task, whole_.y, 0, band + 1);
    for (const Phase& phase : phases_) sweep_band(task, phase, band, x_cached_ ? nullptr : &ahead);
    if (y_staging_ && writes_y()) y_staging_->write(task.run, task.y);
  }
}

template class TileSweep<float>;
template class TileSweep<double>;

}  // namespace gradine
