#include "ops/conv/cpu/im2col/im2col.h"

#include "core/geometry.h"
#include "cpu/gemm/driver.h"
#include "ops/conv/cpu/patches.h"

namespace gradine {
namespace {

/// These bound a block of the column matrix, and the weight gradient's one chain of sums.
constexpr Index kMostTaps = 49;
constexpr Index kMostPixels = 1024;

Index pixels_of(const ConvShape& shape) { return shape.y_shape().product() / shape.out_channels; }

bool is_oihw(const Spec& w) { return w == Spec(w.shape(), w.dtype()); }

/// The weight gradient. Rows of the GEMM are output channels, its depth is pixels, and its columns
/// are the rest of dw in the order of memory, so that it writes dw in place. In `oihw` those are
/// input channels by taps. In `ohwi` they are input channels, and each tap is a group of its own.
class Im2colWeightsStep : public gemm::Driver {
 public:
  /// `dy` has each channel's pixels side by side.
  Im2colWeightsStep(Planner& plan, const WeightGradient& problem)
      : Driver(gemm::microkernel(problem.x.dtype(), plan.isa())),
        problem_(problem),
        taps_(has_taps_innermost(problem.dw) ? problem.shape.taps() : 1),
        ins_(problem.shape.in_channels, gemm::kShallowGradientColumns / taps_, kernel().nr),
        patches_(problem.shape.window, problem.x, ins_.longest(), gemm::kBlockRows, plan.isa()),
        dy_pixels_(patches_, pixel_strides(problem.dy)),
        patch_taps_(patches_.tap_offsets()),
        dw_taps_(tap_offsets(problem.dw)),
        patch_columns_(nested(multiples(ins_.longest(), 1), Offsets(patch_taps_).first(taps_))),
        dy_rows_(multiples(problem.shape.out_channels, problem.dy.strides()[1])),
        dw_rows_(multiples(problem.shape.out_channels, problem.dw.strides()[1])) {
    using enum gemm::Form::Order;
    const Buffer& dw = problem.dw;
    schedule(plan,
             {.groups = Blocks(problem.shape.taps() / taps_),
              .rows = {Blocks(problem.shape.out_channels)},
              .columns = {ins_, taps_},
              .depth = {Blocks(patches_.count(), 1), patches_.largest().pixels()},
              .b = {taps_ == 1 ? along_lines : scattered},
              .result = dw,
              .accumulates = dw.accumulates(),
              .cold_pitch = dw.size_bytes() >= gemm::kColdGradientBytes ? dw.strides()[1] : 0});
    patch_ = worker_scratch<std::byte>(plan, patches_.size_bytes());
  }

 private:
  gemm::Operand a(const gemm::Task& task) const override {
    const Buffer& dy = problem_.dy;
    const SpatialTile box = patches_.box(task.depth.first);
    return {task.at(dy, dy_rows_[task.rows.first] + offset_of(box.first, pixel_strides(dy))),
            Offsets(dy_rows_).first(task.rows.count), dy_pixels_[box]};
  }

  gemm::Operand b(const gemm::Task& task) const override {
    const SpatialTile box = patches_.box(task.depth.first);
    const std::byte* const x = task.at(problem_.x, task.columns.first);
    if (task.group == 0) patches_.gather(x, box, task.columns.count, task.own(patch_));
    return {patches_.find(x, box, patch_taps_[task.group], task.own(patch_)),
            Offsets(patch_columns_).first(task.columns.count * taps_), patches_.positions(box)};
  }

  gemm::Result c(const gemm::Task& task) const override {
    const Index first = problem_.dw.offset({0, task.rows.first, task.columns.first, 0, 0, 0});
    return {task.at(problem_.dw, first + dw_taps_[task.group]), dw_rows_.data()};
  }

  WeightGradient problem_;
  /// The taps that count among the columns: all in `oihw`, and one in `ohwi`.
  Index taps_;
  Blocks ins_;
  Patches patches_;
  PixelOffsets dy_pixels_;
  std::vector<Index> patch_taps_;
  std::vector<Index> dw_taps_;
  std::vector<Index> patch_columns_;
  std::vector<Index> dy_rows_;
  std::vector<Index> dw_rows_;
  WorkerBuffer<std::byte> patch_;
};

/// Sets each pixel of dx to the bias plus its entries of `terms`, which has a row for each pixel of
/// dy, in the order of one output channel's weights.
template <class T>
void add_col2im(Planner& plan, const Correlation& problem, const Buffer& terms) {
  const Shape pixels = joined({problem.y.shape()[0]}, part_of(problem.y.shape(), 2));
  plan.step([=, window = problem.window, dx = problem.y, bias = problem.bias,
             step = problem.w.strides()[1], taps = tap_offsets(problem.w)](const Run& run) {
    const Index channels = dx.shape()[1];
    const Dims kernel = extents(window, &WindowAxis::kernel);
    const T* const start = run.data<T>(bias);
    parallel_ranges(
        run.context(), pixels.product(), channels * std::ssize(taps), [&](Index begin, Index end) {
          for (Index pixel = begin; pixel < end; ++pixel) {
            const Dims at = unravel(pixel, pixels);
            std::array<const T*, kMostTaps> sources;
            std::size_t count = 0;
            auto tap_offset = taps.begin();
            for_each_index(kernel, [&](const Dims& tap) {
              Index offset = at[0] * terms.strides()[0] + *tap_offset++;
              for (int i = 0; i < kSpatialAxes; ++i) {
                const Index distance = at[1 + i] - window[i].input_at(0, tap[i]);
                const Index output = distance / window[i].stride;
                if (distance < 0 || distance % window[i].stride != 0 || output >= window[i].out)
                  return;
                offset += output * terms.strides()[2 + i];
              }
              sources[count++] = run.data<T>(terms) + offset;
            });
            T* const row = run.data<T>(dx) + pixel * channels;
            for (Index c = 0; c < channels; ++c) {
              T sum = start != nullptr ? start[c] : 0;
              for (const T* source : std::span(sources).first(count)) sum += source[c * step];
              row[c] = sum;
            }
          }
        });
  });
}

}  // namespace

template <class T>
Support Im2colConv<T>::supports(const ConvCall& call) {
  const auto& [shape, pass, precision, w] = call;
  if (shape.is_empty()) return "it needs data";
  if (shape.groups > 1 || shape.taps() > kMostTaps || pixels_of(shape) > kMostPixels) {
    return "it needs one group, a small kernel and few pixels";
  }
  const bool is_ohwi = w.rank() == shape.axes + 2 &&
                       w == Spec(w.shape(), w.dtype(), Layout::channels_last(w.rank()));
  if (w.dtype() != dtype_of<T>() || !(is_oihw(w) || is_ohwi)) {
    return "it needs oihw or ohwi weights, in the type of its sums";
  }
  return kSupported;
}

template <class T>
bool Im2colConv<T>::is_preferred(const ConvCall& call) {
  const auto& [shape, pass, precision, w] = call;
  constexpr Index kFewestChannels = 64;
  if (std::min(shape.in_channels, shape.out_channels) < kFewestChannels) return false;
  if (pass == ConvPass::backward_weights) {
    // It saves a transposition of dw, and costs one of dy.
    constexpr Index kFewestWeights = 32 << 10;
    constexpr Index kWeightsAPixel = 128;
    return w.count() >= std::max(kFewestWeights, kWeightsAPixel * pixels_of(shape));
  }
  const Index pixels = pixels_of(shape);
  if (pass == ConvPass::forward)
    return gemm::is_better_transposed(pixels, shape.out_channels, w.count() / shape.out_channels);
  // Other weights have their results side by side, so the implicit GEMM packs them by a plain copy.
  // The matrix of terms stays no larger than the weights, and takes less time than packing them.
  constexpr Index kFewestWeights = 256 << 10;
  constexpr Index kWeightsAPixel = 4096;
  return is_oihw(w) && shape.taps() > 1 && pixels <= shape.out_channels &&
         w.count() >= std::max(kFewestWeights, kWeightsAPixel * pixels);
}

template <class T>
void Im2colConv<T>::backward_data(Planner& plan, const Correlation& problem) {
  const Index depth = problem.in_channels();
  const Index columns = problem.w.count() / depth;
  Shape shape = problem.x.shape();
  shape[1] = columns;
  const Buffer terms =
      plan.temporary(Spec(shape, dtype_of<T>(), Layout::channels_last(shape.size())));
  Window pixels = problem.window;
  for (WindowAxis& axis : pixels) axis = {.in = axis.out, .out = axis.out};
  const Buffer matrix =
      problem.w.view({1, columns, depth, 1, 1, 1}, {columns * depth, 1, columns, 1, 1, 1});
  ImplicitGemm::forward(plan, {pixels, problem.x, matrix, {}, terms});
  add_col2im<T>(plan, problem, terms);
}

template <class T>
void Im2colConv<T>::backward_weights(Planner& plan, const WeightGradient& problem) {
  const auto& [shape, x, dy, dw] = problem;
  const Buffer planes = plan.converted(dy, dy.dtype(), Layout::ordered({1, 0, 2, 3, 4}));
  plan.step(Im2colWeightsStep(plan, {shape, x, planes, dw}));
}

template struct Im2colConv<float>;
template struct Im2colConv<double>;

}  // namespace gradine
