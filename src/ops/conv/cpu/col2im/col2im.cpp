#include "ops/conv/cpu/col2im/col2im.h"

#include "cpu/gemm/blocks.h"
#include "cpu/gemm/microkernel.h"
#include "ops/conv/cpu/box.h"
#include "ops/conv/cpu/col2im/kernels.h"

namespace gradine {
namespace {

/// A data gradient. A task owns a box of dx, and takes every pixel of dy that reaches it. It adds
/// them up on a canvas with a margin for the taps that fall outside, so nothing is ever clipped.
template <class T>
class Col2imStep {
 public:
  Col2imStep(Planner& plan, const Correlation& problem)
      : problem_(problem),
        gemm_(&gemm::float_microkernel<T>(plan.isa())),
        kernels_(&Col2imKernels<T>::get(plan.isa())),
        channels_(problem.out_channels()),
        kernel_(extents(problem.window, &WindowAxis::kernel)),
        terms_(kernel_.product() * channels_),
        packed_(pack_weights(plan)),
        depth_(multiples(problem.in_channels(), 1)),
        terms_rows_(multiples(kPixelsAtOnce, terms_)),
        cuts_{cut_along(0), cut_along(1), cut_along(2)} {
    balance(plan, {&cuts_[0], &cuts_[1], &cuts_[2]}, problem.y.shape()[0],
            static_cast<double>(problem.x.count()) * static_cast<double>(terms_));
    tasks_ = {problem.y.shape()[0], cuts_[0].count(), cuts_[1].count(), cuts_[2].count()};

    strides_.back() = channels_;
    for (int i = kSpatialAxes - 1; i >= 0; --i) {
      strides_[i] = strides_[i + 1] * (cuts_[i].longest() + 2 * (kernel_[i] - 1));
      most_sources_ *= ceil_div(cuts_[i].longest() + kernel_[i] - 1, problem.window[i].stride);
    }
    for_each_row({{}, {1, kernel_[0], kernel_[1], 1}}, strides_,
                 [&](Index row) { runs_.push_back(row); });
    scratch_ = plan.worker_scratch<T>(canvas_size() + kPixelsAtOnce * terms_ + gemm_->lanes,
                                      tasks_.product());
    offsets_ = plan.worker_scratch<Index>(2 * most_sources_, tasks_.product());
  }

  void operator()(const Run& run) const {
    parallel_for(run.context(), tasks_.product(),
                 [&](Index task, int worker) { compute(run, unravel(task, tasks_), worker); });
  }

 private:
  /// Their terms stay in L1.
  static constexpr Index kPixelsAtOnce = 24;

  /// Panels of [channels of dy, taps by channels of dx].
  Buffer pack_weights(Planner& plan) const {
    const Buffer rows =
        plan.converted(problem_.w, dtype_of<T>(), Layout::ordered({0, 2, 3, 4, 5, 1}));
    return plan.converted(rows.view(Spec({problem_.in_channels(), terms_}, dtype_of<T>())),
                          dtype_of<T>(), gemm_->packed({1, 0}, 1, 0));
  }

  /// Boxes of about 16,000 pixels, whose canvas stays in L2.
  Blocks cut_along(int axis) const {
    constexpr std::array<Index, 4> kSideByAxes{1, 16384, 128, 24};
    const auto axes =
        std::ranges::count_if(problem_.window, [](const WindowAxis& a) { return a.in > 1; });
    return {problem_.window[axis].in, kSideByAxes[axes]};
  }

  Index canvas_size() const { return strides_[0] + gemm_->lanes; }

  void compute(const Run& run, const Dims& task, int worker) const {
    SpatialTile owned{{task[0]}, {1}};
    SpatialTile sources = owned;
    SpatialTile on_canvas{{}, {1}};
    Pixel source_steps{};
    Index origin = 0;
    for (int i = 0; i < kSpatialAxes; ++i) {
      const WindowAxis& axis = problem_.window[i];
      const auto [first, count] = cuts_[i][task[i + 1]];
      const Index corner = first - (axis.kernel - 1);
      const Index begin =
          std::clamp<Index>(ceil_div(corner + axis.pad_begin, axis.stride), 0, axis.out);
      const Index end =
          std::clamp(ceil_div(first + count + axis.pad_begin, axis.stride), begin, axis.out);
      owned.set(i, first, count);
      on_canvas.set(i, first - corner, count);
      sources.set(i, begin, end - begin);
      source_steps[i + 1] = end - begin > 1 ? axis.stride * strides_[i + 1] : 0;
      origin += end > begin ? (axis.input_at(begin, 0) - corner) * strides_[i + 1] : 0;
    }

    T* const canvas = run.data(scratch_, worker);
    prime(canvas, run.data<T>(problem_.bias));
    Index* const dy_pixels = run.data(offsets_, worker);
    Index* const canvas_pixels = dy_pixels + most_sources_;
    list_offsets(sources, pixel_strides(problem_.x), dy_pixels);
    list_offsets({{}, sources.extents}, source_steps, canvas_pixels, origin);
    for (Index i = 0; i < sources.pixels(); i += kPixelsAtOnce) {
      const Index count = std::min(kPixelsAtOnce, sources.pixels() - i);
      add_pixels(run, dy_pixels + i, std::span(canvas_pixels + i, count), canvas);
    }

    const Pixel dx_strides = pixel_strides(problem_.y);
    for (Index d = 0; d < owned.extents[1]; ++d) {
      for (Index h = 0; h < owned.extents[2]; ++h) {
        const auto row = [&](const SpatialTile& box, const Pixel& strides) {
          return offset_of(box.first, strides) + offset_of({0, d, h, 0}, strides);
        };
        std::copy_n(canvas + row(on_canvas, strides_), owned.extents[3] * channels_,
                    run.data<T>(problem_.y) + row(owned, dx_strides));
      }
    }
  }

  void prime(T* canvas, const T* bias) const {
    std::fill_n(canvas, canvas_size(), T{0});
    for (Index at = 0; bias != nullptr && at < strides_[0]; at += channels_) {
      std::copy_n(bias, channels_, canvas + at);
    }
  }

  void add_pixels(const Run& run, const Index* dy_pixels, std::span<const Index> canvas_pixels,
                  T* canvas) const {
    T* const terms = canvas + canvas_size();
    gemm_->multiply({.rows = std::ssize(canvas_pixels),
                     .columns = terms_,
                     .depth = std::ssize(depth_),
                     .a = run.data<T>(problem_.x),
                     .a_rows = dy_pixels,
                     .a_depth = depth_.data(),
                     .b = run.data<T>(packed_),
                     .b_panel_stride = packed_.strides()[1],
                     .c = terms,
                     .c_rows = terms_rows_.data()});
    kernels_->add({terms, terms_, canvas_pixels, runs_, kernel_.back() * channels_, canvas});
  }

  Correlation problem_;
  const gemm::Microkernel* gemm_;
  const Col2imKernels<T>* kernels_;
  Index channels_;
  Dims kernel_;
  /// What one pixel contributes.
  Index terms_;
  Buffer packed_;
  std::vector<Index> depth_;
  std::vector<Index> terms_rows_;
  std::array<Blocks, kSpatialAxes> cuts_;
  /// Images, then blocks along each axis.
  Shape tasks_;
  /// Of the canvas.
  Pixel strides_{};
  std::vector<Index> runs_;
  Index most_sources_ = 1;
  WorkerBuffer<T> scratch_;
  WorkerBuffer<Index> offsets_;
};

}  // namespace

template <class T>
Support Col2imConv<T>::supports(const ConvCall& call) {
  const auto& [shape, pass, precision, w] = call;
  constexpr Index kMostChannels = 7;
  constexpr Index kMostTerms = 1024;
  const bool forward = pass == ConvPass::forward;
  const Index channels = forward ? shape.out_channels : shape.in_channels;
  if (shape.groups > 1 || channels > kMostChannels)
    return "it needs one group and a result of few channels";
  if (shape.taps() == 1 || shape.taps() > kMostTerms / channels)
    return "it needs several taps, but not hundreds";
  for (const WindowAxis& axis : shape.window) {
    if (axis.dilation > 1 || (forward && axis.stride > 1))
      return "it needs taps that fall side by side";
  }
  return kSupported;
}

/// Adding a pixel's terms to the canvas costs more than a GEMM over as few channels would.
template <class T>
bool Col2imConv<T>::is_preferred(const ConvCall& call) {
  const ConvShape& shape = call.shape;
  if (call.pass == ConvPass::forward) return shape.in_channels > shape.out_channels;
  return shape.out_channels > shape.in_channels ||
         extents(shape.window, &WindowAxis::stride).product() > 1;
}

/// At stride 1, a convolution is the data gradient of the one with reversed taps.
template <class T>
void Col2imConv<T>::forward(Planner& plan, const Correlation& problem) {
  Correlation reversed = problem;
  reversed.w = with_reversed_taps(problem.w);
  for (WindowAxis& axis : reversed.window) {
    std::swap(axis.in, axis.out);
    axis.pad_begin = axis.kernel - 1 - axis.pad_begin;
  }
  backward_data(plan, reversed);
}

template <class T>
void Col2imConv<T>::backward_data(Planner& plan, const Correlation& problem) {
  plan.step(Col2imStep<T>(plan, problem));
}

template struct Col2imConv<float>;
template struct Col2imConv<double>;

}  // namespace gradine
