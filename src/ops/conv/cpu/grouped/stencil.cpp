#include "ops/conv/cpu/grouped/stencil.h"

#include <utility>

#include "ops/conv/cpu/grouped/kernels.h"

namespace gradine {
namespace {

const StencilKernel* stencil_for(const Correlation& phase, ConvPass pass, Isa isa) {
  const auto& [depth, height, width] = phase.window;
  if (width.dilation > 1 || height.kernel * phase.in_channels() > kMostStencilRows) return nullptr;
  const std::span list = StencilKernels::get(isa).list;
  const bool is_square =
      height.kernel == width.kernel && height.stride == width.stride && height.dilation == 1;
  for (const bool square : {is_square, false}) {
    const StencilForm form{phase.x.dtype(), phase.groups() == 1, pass == ConvPass::backward_weights,
                           width.kernel,    width.stride,        square};
    const auto found = std::ranges::find(list, form, &StencilKernel::form);
    if (found != list.end()) return &*found;
  }
  return nullptr;
}

/// Without rings of lanes: a dense layer has a plane for each input channel.
ChannelLines stencil_lines(const Spec& w, Isa isa) {
  return {w, StencilKernels::get(isa).lanes, 1};
}

}  // namespace

bool StencilSweep::supports(const Correlation& whole, ConvPass pass, Isa isa) {
  const WindowAxis& depth = whole.window[0];
  const bool is_depthwise = whole.in_channels() == 1 && whole.out_channels() == 1 &&
                            whole.groups() >= StencilKernels::get(isa).lanes;
  if ((!is_depthwise && whole.groups() > 1) || whole.x.dtype() != whole.y.dtype() ||
      std::max({depth.in, depth.out, depth.kernel}) > 1 || depth.pad_begin != 0)
    return false;
  const std::vector phases =
      pass == ConvPass::backward_data ? phases_of(whole) : std::vector{whole};
  return std::ranges::all_of(
      phases, [&](const Correlation& phase) { return stencil_for(phase, pass, isa) != nullptr; });
}

StencilSweep::StencilSweep(const Correlation& whole, ConvPass pass, Isa isa)
    : BandTasks(stencil_lines(whole.w, isa), whole, pass),
      kernels_(&StencilKernels::get(isa)),
      x_strides_(pixel_strides(whole.x)),
      element_(size_of(whole.x.dtype())),
      is_crowded_(pass != ConvPass::backward_weights &&
                  whole.y.shape()[1] * element_ % kTwoSetsPitch == 0) {
  Index most_rows = kChainPixels;
  add_phases(whole, isa, [&](const Correlation& phase, Index y, Index w) {
    phases_.push_back({stencil_for(phase, pass, isa), phase.window, pixel_strides(phase.y), y, w});
    most_rows = std::min(most_rows, phases_.back().kernel->rows);
    std::vector<Dims> taps;
    for_each_index(extents(phase.window, &WindowAxis::kernel),
                   [&](const Dims& tap) { taps.push_back(tap); });
    return taps;
  });
  // Two bands of each tensor fit an L2 of 512 KB. A cut costs a few columns of x twice, so short
  // rows stay whole.
  constexpr Index kBytes = 96 << 10;
  constexpr Index kShortest = 16;
  const auto& [depth, height, width] = phases_.front().window;
  const Index images = whole.y.shape()[0];
  // Only a full band takes the branchless path through a long kernel.
  band_rows_ = phases_.front().kernel->form.is_square ? even_part(height.out, most_rows)
                                                      : std::min(height.out, most_rows);
  const Index pixel_bytes = ceil_div(std::max(whole.x.size_bytes(), whole.y.size_bytes()),
                                     images * height.out * width.out);
  band_columns_ = even_part(width.out, std::clamp(kBytes / pixel_bytes / band_rows_, kShortest,
                                                  kChainPixels / most_rows));
  bands_ = {images, ceil_div(height.out, band_rows_), ceil_div(width.out, band_columns_)};
}

Index StencilSweep::reserve(Planner& plan, Index tasks) {
  const Index pixels = band_rows_ * band_columns_;
  if (is_crowded_) staging_ = plan.worker_scratch<std::byte>(pixels * kStagedPitch, tasks);
  return pixels;
}

SpatialTile StencilSweep::box_of(Index band) const {
  const Index row = band / bands_[2] % bands_[1] * band_rows_;
  const Index column = band % bands_[2] * band_columns_;
  const auto& [depth, height, width] = phases_.front().window;
  return {
      {band / (bands_[1] * bands_[2]), 0, row, column},
      {1, 1, std::min(band_rows_, height.out - row), std::min(band_columns_, width.out - column)}};
}

Index StencilSweep::list_pixels(Index band, Index* offsets) const {
  const SpatialTile box = box_of(band);
  list_offsets(box, phases_.front().y_strides, offsets);
  return box.pixels();
}

void StencilSweep::sweep_phase(const Task& task, const Phase& phase, const SpatialTile& box,
                               const SpatialTile& next) const {
  const auto& [depth, height, width] = phase.window;
  const Index rows = std::min(box.extents[2], height.out - box.first[2]);
  const Index columns = std::min(box.extents[3], width.out - box.first[3]);
  if (rows <= 0 || columns <= 0) return;

  std::array<StencilRow, kMostStencilRows> kernel_rows;
  unsigned input_rows = 0;
  for (Index tap = 0; tap < height.kernel; ++tap) {
    unsigned inside = 0;
    for (Index i = 0; i < rows; ++i) {
      const Index row = height.input_at(box.first[2] + i, tap);
      if (row < 0 || row >= height.in) continue;
      inside |= 1U << i;
      if (phase.kernel->form.is_square) input_rows |= 1U << (i * height.stride + tap);
    }
    for (Index channel = 0; channel < whole_.in_channels(); ++channel)
      kernel_rows[channel * height.kernel + tap] = {tap * height.dilation * x_strides_[2] + channel,
                                                    inside};
  }
  const auto origin_of = [&](const SpatialTile& band) {
    const Pixel corner{band.first[0], 0, phase.window[1].input_at(band.first[2], 0),
                       phase.window[2].input_at(band.first[3], 0)};
    return Origin{offset_of(corner, x_strides_), phase.y + offset_of(band.first, phase.y_strides)};
  };
  const Index staged_step = kStagedPitch / element_;
  sweep_lines(task, phase,
              {.rows = rows,
               .columns = columns,
               .x_step = x_strides_[3],
               .y_step = is_crowded_ ? staged_step : phase.y_strides[3],
               .x_pitch = height.stride * x_strides_[2],
               .y_pitch = is_crowded_ ? columns * staged_step : phase.y_strides[2],
               .fetch_step = phase.y_strides[3] * element_,
               .fetch_pitch = phase.y_strides[2] * element_,
               .first_input = width.input_at(box.first[3], 0),
               .inputs = width.in,
               .input_pitch = x_strides_[2],
               .first_new_row = std::max<Index>(height.reach() - height.stride, 0),
               .new_rows = rows * std::min(height.stride, height.kernel),
               .kernel_rows = std::span(kernel_rows).first(height.kernel * whole_.in_channels()),
               .input_rows = input_rows,
               .channels = std::min(lines_.line(), whole_.y.shape()[1])},
              origin_of(box), origin_of(next));
}

void StencilSweep::sweep_lines(const Task& task, const Phase& phase, const StencilBand& band,
                               Origin origin, Origin next) const {
  const auto x = reinterpret_cast<std::uintptr_t>(task.run.at(whole_.x, 0)) + origin.x * element_;
  std::byte* const y = task.run.at(whole_.y, origin.y);
  const float* const bias = task.run.data<float>(whole_.bias);
  std::byte* const staging = task.run.data(staging_, task.worker);
  // In bytes, as all that follows.
  const Block channels = channels_of(task);
  const Index first = channels.first * element_;
  const Index end = first + channels.count * element_;
  // What lies `lead` further on in a pixel. Past the task's channels, that is in the next band.
  const auto ahead = [&](Index at, Index lead, Index to_next) {
    return at + lead < end ? lead : lead + to_next * element_ - std::max(end - first, lead);
  };

  alignas(kCacheLine) std::array<float, kLineChannels<float>> short_bias{};
  const bool has_whole_bias = bias != nullptr && band.channels == lines_.line();
  if (bias != nullptr && !has_whole_bias) std::copy_n(bias, band.channels, short_bias.begin());
  Index staged = 0;
  for (Index line = task.first_line; line < task.last_line; ++line) {
    const Index channel = lines_.starts()[line];
    const Index at = channel * element_;
    phase.kernel->run(band, {.x = phase.kernel->form.is_dense ? x : x + at,
                             .y = is_crowded_ ? staging + staged : y + at,
                             .w = task.packed + line * line_size_ + phase.w,
                             .bias = has_whole_bias ? bias + channel : short_bias.data(),
                             .x_ahead = ahead(at, kCacheLine, next.x - origin.x),
                             .y_fetch = reinterpret_cast<std::uintptr_t>(y) + at +
                                        ahead(at, kCacheLine, next.y - origin.y)});
    if (!is_crowded_) continue;
    staged += lines_.line() * element_;
    if (staged < kStagedBytes && line + 1 < task.last_line) continue;
    const Index from = at + lines_.line() * element_ - staged;
    for (Index row = 0; row < band.rows; ++row) {
      kernels_->spread(staging + row * band.y_pitch * element_, band.columns, staged,
                       y + row * band.fetch_pitch + from, band.fetch_step);
    }
    staged = 0;
  }
}

void StencilSweep::sweep(const Task& task) const {
  SpatialTile next = box_of(task.first_band);
  for (Index band = task.first_band; band < task.last_band; ++band) {
    const SpatialTile box = std::exchange(next, box_of(std::min(band + 1, bands() - 1)));
    for (const Phase& phase : phases_) sweep_phase(task, phase, box, next);
    finish(task, band);
  }
}

}  // namespace gradine
