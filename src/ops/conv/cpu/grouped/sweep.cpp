#include "ops/conv/cpu/grouped/sweep.h"

#include <cmath>

#include "core/cache.h"

namespace gradine {
namespace {

/// A band of the larger tensor. Two bands of each, and the rows that the kernel reaches back to,
/// fit an L2 of 512 KB.
constexpr Index kBandBytes = 64 << 10;
/// The rows of y in a band that share their rows of x in L1. More would evict each other, and leave
/// too few bands.
constexpr Index kSharingRows = 2;
/// Rows are cut only if they are longer than this, since each cut may leave tiles part empty.
constexpr Index kShortestSegment = 64;
/// Prefetching costs a tenth or two where the data is in L3, and is several times as fast where it
/// is not, so only small tensors go without. A `stale` one, such as the x that a weight gradient
/// reads, is from the forward pass and has long left the cache.
bool counts_as_cached(const Correlation& whole, bool stale) {
  return whole.x.size_bytes() + whole.y.size_bytes() < kCachedBytes / (stale ? 8 : 2);
}

/// Whether the pixels of a tile fall in only one or two of the sets of L1.
bool crowds_l1(const Correlation& whole, ConvPass pass) {
  const Buffer& strided = pass == ConvPass::backward_data ? whole.y : whole.x;
  const Index pixel = strided.strides()[4] * size_of(strided.dtype());
  return pixel % kTwoSetsPitch * (whole.window[2].stride % kTwoSetsPitch) % kTwoSetsPitch == 0;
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
    : Base(std::move(lines), whole, pass),
      any_(kernels.any),
      x_cached_(counts_as_cached(whole, pass == ConvPass::backward_weights)),
      y_cached_(counts_as_cached(whole, false)) {
  const Correlation seen = stage(isa);
  crowded_ = crowds_l1(seen, pass);
  this->add_phases(seen, isa, [&](const Correlation& phase, Index y, Index w) {
    // The first phase has the most pixels along each axis.
    if (phases_.empty()) cut_bands(phase.window);
    const TileKernel<T> whole_rows = whole_rows_for(phase, lines_, kernels);
    RowTiles tiles(phase,
                   {lines_.line(), lines_.planes(), lines_.plane_stride(),
                    line_size_ / whole.in_channels(), segment_, any_.limits, whole_rows.limits});
    const Index x_step = phase.window[2].stride * phase.x.strides()[4];
    phases_.push_back({whole_rows, std::move(tiles), x_step, phase.y.strides()[4], y, w});
    x_lead_ = std::max(x_lead_, lead_of(phase.window, whole.x));
    return phases_.back().tiles.taps();
  });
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
Index TileSweep<T>::reserve(Planner& plan, Index tasks) {
  band_rows_ = plan.worker_scratch<TileRow>(band_, tasks);
  if (x_staging_) x_staging_->reserve(plan, band_, tasks);
  if (y_staging_) y_staging_->reserve(plan, band_, tasks);
  return band_ * segment_;
}

template <class T>
Index TileSweep<T>::list_pixels(Index band, Index* offsets) const {
  const Index width = whole_.y.shape()[4];
  const Index channels = whole_.y.shape()[1];
  const Index row = band / segments_ * band_;
  const Index column = band % segments_ * segment_;
  const SpatialTile box{
      {0, 0, row, column},
      {1, 1, std::min(band_, rows_.product() - row), std::min(segment_, width - column)}};
  list_offsets(box, {0, 0, width * channels, channels}, offsets);
  return box.pixels();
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
  if (band_bytes > band_pixels * this->packed_size() * sizeof(T)) return {};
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
void TileSweep<T>::sweep(const Base::Task& given) const {
  Task task{given};
  task.non_temporal = writes_y() && !y_staging_ && !this->has_epilogue() &&
                      whole_.y.size_bytes() >= kCachedBytes &&
                      whole_.y.shape()[1] % kLineChannels<T> == 0 &&
                      streams_across(phases_[0].y_step * sizeof(T)) &&
                      past_line(task.run.template data<T>(whole_.y)) == 0;
  BandPrefetchers ahead;
  for (Index band = task.first_band; band < task.last_band; ++band) {
    take_rows(task, band);
    ahead.x = prefetcher(task, whole_.x, x_lead_, band + 1);
    if (!y_cached_ && !task.non_temporal) ahead.y = prefetcher(task, whole_.y, 0, band + 1);
    for (const Phase& phase : phases_) sweep_band(task, phase, band, x_cached_ ? nullptr : &ahead);
    if (y_staging_ && writes_y()) y_staging_->write(task.run, task.y);
    this->finish(task, band);
  }
}

template class TileSweep<float>;
template class TileSweep<double>;

}  // namespace gradine
