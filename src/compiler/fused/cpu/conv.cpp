// Convolution with an epilogue that activates its result, or takes its batch statistics, while each
// block of it is still in the cache.
#include "compiler/fused/cpu/microkernels.h"
#include "compiler/fused/cpu/moment_kernels.h"
#include "cpu/gemm/microkernel.h"
#include "cpu/gemm/scaled.h"
#include "ops/conv/cpu/grouped/grouped.h"
#include "ops/conv/cpu/im2col/im2col.h"
#include "ops/conv/cpu/implicit_gemm/implicit_gemm.h"
#include "ops/conv/cpu/winograd/winograd.h"
#include "ops/norm/cpu/channels_forward.h"

namespace gradine::fused {
namespace {

ConvShape shape_of(const Signature& call) {
  return conv_shape({"x", call.inputs[0].shape()}, {"w", call.inputs[1].shape()},
                    call.options<ConvAndOptions>());
}

bool takes_statistics(const Signature& call) {
  return std::any_of(call.outputs.begin() + 1, call.outputs.end(),
                     [](const Spec& spec) { return bool(spec); });
}

void infer_conv(Inference& call) {
  namespace port = norm::forward;
  const Formula& activation = call.options<ConvAndOptions>().activation;
  require(activation.name.empty() || is_activation(activation), "'{}' is no activation",
          activation.name);
  const Shape y = shape_of(call).y_shape();
  for (std::size_t i = port::kBias; i <= port::kRunningVariance; ++i) call.expect_shape(i, {y[1]});
  call.deduce_like(0, y, call.inputs[0]);
  for (std::size_t i = port::kMean; i <= port::kNextVariance; ++i) {
    const std::optional<int> running = call.op->outputs[i].advances;
    if (!running || call.inputs[*running])
      call.deduce(i, {y[1]}, running ? call.inputs[*running].dtype() : call.compute_type());
  }
  require(!takes_statistics(call) || y.product() > y[1],
          "y has shape {}, expected more than one value a channel", y);
}

template <class T>
void activate(const norm::Activation<T>& activation, T* y, Index pitch, const Finished& block) {
  const auto [first, width] = block.channels;
  for_each_run(block.pixels, pitch, [&](Index pixel, Index count) {
    const bool is_whole = width == pitch;
    for (Index i = 0; i < (is_whole ? 1 : count); ++i) {
      T* const row = y + block.origin + block.pixels[pixel] + i * pitch + first;
      activation({row}, row, is_whole ? count * pitch : width);
    }
  });
}

/// The moments of each part of y, from which the outputs after y follow.
template <class T>
class PartMoments {
 public:
  /// `y` is the algorithm's result, which may be a staging buffer.
  PartMoments(Planner& plan, const Buffer& y)
      : y_(y),
        channels_(y.shape()[1]),
        pitch_(round_up(channels_, kLine)),
        kernels_(&MomentKernels<T>::get(plan.isa())),
        measure_(kernels_->find(y.dtype(), plan.output(0).dtype())) {}

  /// Reserves scratch for so many parts, and returns what measures one.
  Epilogue reserve(Planner& plan, Index parts) {
    moments_ = plan.temporary(Spec({parts, 3, pitch_}, dtype_of<T>()));
    counts_ = plan.temporary(Spec({parts}, DType::i64));
    return [self = *this](const Run& run, const Finished& block) { self.measure(run, block); };
  }

  /// Adds the steps that write the outputs.
  void add_totals(Planner& plan) const {
    namespace port = norm::forward;
    const auto& options = plan.options<ConvAndOptions>();
    const Buffer statistics = array_of<norm::Statistics>(plan, channels_);
    const Buffer mean = norm::output_or_scratch<T>(plan, port::kMean, channels_);
    const Buffer inverse = norm::output_or_scratch<T>(plan, port::kInverseDeviation, channels_);
    plan.step([=, self = *this, epsilon = options.epsilon](const Run& run) {
      auto* const totals = run.data<norm::Statistics>(statistics);
      T* const means = run.data<T>(mean);
      T* const inverses = run.data<T>(inverse);
      self.for_totals(run, [&](Index c, const norm::Moments& moments) {
        totals[c] = {moments.mean(), moments.variance()};
        means[c] = moments.mean();
        inverses[c] = norm::inverse_deviation_of(moments.variance(), epsilon);
      });
    });
    norm::add_running_updates<T>(plan, statistics, y_.count() / channels_, options.momentum);
  }

 private:
  MomentRows<T> rows_of(T* moments, Index part, Index channel) const {
    return {moments + part * 3 * pitch_ + channel, pitch_};
  }

  void measure(const Run& run, const Finished& block) const {
    const auto& [part, pixels, channels, origin] = block;
    measure_(run.at(y_, origin + channels.first), pixels, channels.count,
             rows_of(run.data<T>(moments_), part, channels.first));
    if (channels.first == 0) run.data<Index>(counts_)[part] = std::ssize(pixels);
  }

  /// Adds up the parts in order, for a cache line of channels at a time.
  template <class Keep>
  void for_totals(const Run& run, const Keep& keep) const {
    const std::span pixels(run.data<Index>(counts_), counts_.count());
    const Index cost = kLine * (std::ssize(pixels) + norm::kScalarCost);
    const Index all_pixels = y_.count() / channels_;
    parallel_ranges(run.context(), pitch_ / kLine, cost, [&](Index begin, Index end) {
      for (Index first = begin * kLine; first < end * kLine; first += kLine) {
        std::array<double, 3 * kLine> storage;
        const MomentRows<double> totals{storage.data(), kLine};
        kernels_->add_up(rows_of(run.data<T>(moments_), 0, first), pixels, totals);
        for (Index c = 0; c < std::min(kLine, channels_ - first); ++c)
          keep(first + c, {static_cast<double>(all_pixels), totals.centers[c], totals.sums()[c],
                           totals.squares()[c]});
      }
    });
  }

  static constexpr Index kLine = kLineElements<T>;

  Buffer y_;
  Index channels_;
  /// The channels in whole cache lines.
  Index pitch_;
  const MomentKernels<T>* kernels_;
  MomentKernels<T>::Measure* measure_;
  /// [parts, 3, pitch], and the pixels of each part.
  Buffer moments_;
  Buffer counts_;
};

/// Calls `first` and then `second`, either of which may be empty.
Epilogue in_turn(Epilogue first, Epilogue second) {
  if (!first || !second) return first ? first : second;
  return [first = std::move(first), second = std::move(second)](const Run& run,
                                                                const Finished& block) {
    first(run, block);
    second(run, block);
  };
}

/// What `plan_conv` needs to know of an algorithm.
struct Forward {
  void (*add_steps)(Planner&, const Correlation&);
  DType operands;
  bool converts;
  /// Otherwise its parts are the GEMM's boxes.
  bool has_own_parts;
};

template <class T>
void plan_with(Planner& plan, const Forward& algorithm) {
  const ConvShape shape = shape_of(plan.signature());
  const Index channels = shape.y_shape()[1];
  const auto activation = activation_of<T>(plan, plan.options<ConvAndOptions>().activation);
  std::optional<PartMoments<T>> moments;
  const auto correlate = [&](Planner&, Correlation problem) {
    if (activation.microkernel != nullptr) {
      problem.epilogue = [=, y = problem.y](const Run& run, const Finished& block) {
        activate(activation, run.data<T>(y), channels, block);
      };
    }
    if (takes_statistics(plan.signature())) {
      moments.emplace(plan, problem.y);
      if (algorithm.has_own_parts) {
        problem.statistics = [&](Index parts) { return moments->reserve(plan, parts); };
      } else {
        problem.epilogue = in_turn(problem.epilogue, moments->reserve(plan, count_boxes(shape)));
      }
    }
    algorithm.add_steps(plan, problem);
  };
  ConvStaging(plan, shape, algorithm.operands, algorithm.converts)
      .forward(correlate, plan.input(0), plan.input(1), plan.input(2), plan.output(0));
  if (moments) moments->add_totals(plan);
}

template <class T, class Algorithm, DType kOperands = dtype_of<T>()>
void plan_conv(Planner& plan) {
  plan_with<T>(plan, {Algorithm::forward, kOperands, requires { Algorithm::kConverts;
}
, requires { Algorithm::kHasOwnParts; }
}  // namespace
);
}  // namespace gradine::fused

ConvCall conv_call(const Signature& call) {
  return {shape_of(call), ConvPass::forward, call.precision, call.inputs[1]};
}

template <template <class> class Algorithm>
Implementation implementation(std::string_view name) {
  return conv_implementation<Algorithm, conv_call>(name, plan_conv<float, Algorithm<float>>,
                                                   plan_conv<double, Algorithm<double>>);
}

Implementation in_int16() {
  return gemm::in_int16(plan_conv<float, Int16Gemm>, [](const Signature& call) {
    return Int16Gemm::is_preferred(conv_call(call));
  });
}

/// For an algorithm that writes y in its own type.
Support supports_result(const Signature& call) {
  const DType y = call.outputs[0].dtype();
  if (y == call.compute_type()) return kSupported;
  if (!call.options<ConvAndOptions>().activation.name.empty())
    return "it activates only in the type of its sums";
  return call.compute_type() == DType::f32 && size_of(y) == 2
             ? kSupported
             : Support("it needs a result in the type of its sums, or in 16 bits");
}

Implementation by_groups() {
  Implementation grouped = implementation<GroupedConv>("grouped");
  grouped.supports = [](const Signature& call) {
    const auto supports = call.compute_type() == DType::f64 ? GroupedConv<double>::supports
                                                            : GroupedConv<float>::supports;
    const Support support = supports(conv_call(call));
    return support ? supports_result(call) : support;
  };
  return grouped;
}

Implementation by_pairs() {
  return gemm::in_pairs(plan_conv<float, ImplicitGemm, DType::bf16>, [](const Signature& call) {
    const Support support = supports_bf16(call, conv_call(call));
    return support ? supports_result(call) : support;
  });
}

}  // namespace

Operator conv_operator() {
  using Options = ConvAndOptions;
  const Operator& norm = find_operator("batch_norm");
  std::vector<Port> inputs = norm.inputs;
  inputs[1] = {"w"};
  return {.name = "conv_and",
          .inputs = inputs,
          .outputs = norm.outputs,
          .options = {{"stride", static_cast<Ints Options::*>(&Options::stride)},
                      {"padding", static_cast<Padding Options::*>(&Options::padding)},
                      {"dilation", static_cast<Ints Options::*>(&Options::dilation)},
                      {"groups", static_cast<Index Options::*>(&Options::groups)},
                      {"activation", &Options::activation},
                      {"momentum", &Options::momentum},
                      {"epsilon", &Options::epsilon}},
          .infer = infer_conv,
          .implementations = {by_groups(), by_pairs(), in_int16(),
                              implementation<WinogradConv>("winograd"),
                              implementation<Im2colConv>("columns"),
                              implementation<ImplicitGemmConv>("gemm")},
          .reference =
              [](const Arrays& arrays) { reference::conv_and(arrays, shape_of(arrays.signature)); },
          .flops = [](const Signature& call) { return shape_of(call).flops(); },
          .examples = {}};
}

}  // namespace gradine::fused
