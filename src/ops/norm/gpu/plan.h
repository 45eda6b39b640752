// Plans the norms on a GPU. The compiler's fused norms are planned from these parts too.
#pragma once

#include <gradine/ops/norm.h>

#include "gpu/engines/launch.h"
#include "ops/norm/buffers.h"
#include "ops/norm/gpu/kernels.h"

namespace gradine::gpu {

/// Cuts the strands into parts until there is enough work for a GPU, and a thread's sums are short
/// enough to need no compensation.
inline ChannelSweep in_parts(ChannelSweep sweep) {
  constexpr Index kMostTerms = 64;
  const Index wanted = ceil_div(kBusyBlocks, std::max<Index>(sweep.blocks(), 1));
  const Index terms = ceil_div(sweep.float4s, wanted * sweep.teams.size());
  sweep.part_float4s = std::clamp(terms, 2 * Teams::kMemberTerms, kMostTerms) * sweep.teams.size();
  sweep.parts = ceil_div(sweep.float4s, sweep.part_float4s);
  return sweep;
}

template <class T>
class NormPlan {
 public:
  static void batch(Planner& plan) {
    const auto& options = plan.options<BatchNormOptions>();
    NormPlan steps(plan);
    steps.normalize(steps.of_batch(), options.epsilon, &options);
  }

  static void group(Planner& plan) {
    NormPlan steps(plan);
    steps.normalize(steps.of_images(), plan.options<GroupNormOptions>().epsilon, nullptr);
  }

  static void batch_backward(Planner& plan) {
    NormPlan steps(plan);
    steps.differentiate(steps.of_batch(), plan.options<BatchNormOptions>().training);
  }

  static void group_backward(Planner& plan) {
    NormPlan steps(plan);
    steps.differentiate(steps.of_images(), true);
  }

  /// RMS norm is not `centered`.
  static void layer(Planner& plan, bool centered) {
    NormPlan steps(plan, Layout());
    const Lines rows = steps.rows();
    const auto parameters = steps.parameters(plan.options<LayerNormOptions>().epsilon, centered);
    const Buffer y = writable<T>(plan, norm::forward::kY, Layout());
    launch(plan, rows.blocks(), [=, x = steps.x_](const Run& run) {
      return NormalizeRows<T>{rows, centered, reals<T>(run, x), parameters(run), reals<T>(run, y)};
    });
  }

  static void layer_backward(Planner& plan, bool centered) {
    NormPlan steps(plan, Layout());
    const Lines rows = steps.rows();
    const norm::Saved saved = steps.saved_inputs(centered);
    if (norm::wants_parameters(plan)) {
      const ChannelSweep columns = in_parts({1, rows.count, rows.size, 1, 1});
      const Buffer partials =
          steps.add_sums(columns, saved.dy, saved.mean, saved.inverse_deviation);
      steps.add_parameter_gradients(columns, partials, {});
    }
    if (plan.output(norm::backward::kDx).count() == 0) return;
    const Buffer dx = writable<T>(plan, norm::backward::kDx, Layout());
    launch(plan, rows.blocks(), [=](const Run& run) {
      return DifferentiateRows<T>{rows, centered, bound(run, saved), reals<T>(run, dx)};
    });
  }

  /// It reads the plan's first input as x, channels first or last.
  explicit NormPlan(Planner& plan)
      : NormPlan(plan, norm::channels_first(plan.input(0))
                           ? Layout()
                           : Layout::channels_last(plan.input(0).rank())) {}

  ChannelSweep of_batch() const { return sweep_of(1, x_.shape()[0], x_.shape()[1]); }
  /// The plan's tensors of x's shape, in x's layout.
  Buffer data_input(std::size_t port) { return readable<T>(plan_, plan_.input(port), layout_); }
  Buffer data_output() { return writable<T>(plan_, 0, layout_); }
  const Buffer& x() const { return x_; }

  /// `measured` says that the statistics came from x, so that gradients flow through them.
  /// `gate(run)` gives what dy passes through first.
  template <class BindGate = NoGate (*)(const Run&)>
  void differentiate(const ChannelSweep& sweep, bool measured, const BindGate& gate = &no_gate) {
    const norm::Saved saved = saved_inputs();
    const bool for_parameters = norm::wants_parameters(plan_);
    const bool for_x = plan_.output(norm::backward::kDx).count() > 0;
    const Buffer partials =
        measured || for_parameters ? add_sums(sweep, saved.dy, saved.mean, {}, gate) : Buffer();
    // In a batch norm, one launch joins the sums for both.
    const bool at_once = for_x && for_parameters && sweep.sets == 1 && sweep.group_channels == 1;
    if (for_parameters && !at_once) {
      add_parameter_gradients(sweep, partials, saved.inverse_deviation);
    }
    if (!for_x) return;

    const Buffer dscale = at_once ? dense_output(norm::backward::kDscale) : Buffer();
    const Buffer dbias = at_once ? dense_output(norm::backward::kDbias) : Buffer();
    const Buffer affines = array_of<norm::Affine<T>>(plan_, sweep.sets * sweep.channels);
    const Teams teams = group_teams(sweep, measured || at_once);
    launch(plan_, teams.blocks(sweep.statistics()), [=](const Run& run) {
      return DifferentiateGroups<T>{sweep,
                                    teams,
                                    measured,
                                    run.data<norm::Slopes>(partials),
                                    bound(run, saved),
                                    run.data<norm::Affine<T>>(affines),
                                    reals<T>(run, dscale),
                                    reals<T>(run, dbias)};
    });
    add_map(sweep, affines, measured, saved.dy, gate);
  }

 private:
  static NoGate no_gate(const Run& /*run*/) { return {}; }

  NormPlan(Planner& plan, const Layout& layout)
      : plan_(plan), layout_(layout), x_(readable<T>(plan, plan.input(0), layout)) {}

  ChannelSweep of_images() const {
    return sweep_of(x_.shape()[0], 1, plan_.options<GroupNormOptions>().groups);
  }

  ChannelSweep sweep_of(Index sets, Index images, Index groups) const {
    const Index channels = x_.shape()[1];
    const Index positions = part_of(x_.shape(), 2).product();
    if (norm::channels_first(plan_.input(0))) {
      return in_parts({sets, images, channels, positions, groups});
    }
    // With one channel, channels-last and channels-first are the same layout.
    if (channels == 1) return in_parts({sets, 1, 1, images * positions, groups});
    return in_parts({sets, images * positions, channels, 1, groups});
  }

  Lines rows() const {
    const int axis = resolve_axis(plan_.options<LayerNormOptions>().axis, x_.rank());
    return {part_of(x_.shape(), 0, axis).product(), part_of(x_.shape(), axis).product(), 1};
  }

  Buffer dense_input(std::size_t port) { return readable<T>(plan_, plan_.input(port), Layout()); }
  Buffer dense_output(std::size_t port) { return writable<T>(plan_, port, Layout()); }

  /// Returns a function that binds the parameters when the plan runs.
  auto parameters(double epsilon, bool centered = true) {
    using namespace norm::forward;
    const Buffer scale = dense_input(kScale);
    const Buffer bias = centered ? dense_input(kBias) : Buffer();
    const Buffer mean = centered ? dense_output(kMean) : Buffer();
    const Buffer inverse = dense_output(centered ? kInverseDeviation : norm::rms::kResultInverse);
    return [=](const Run& run) {
      return NormParameters<T>{epsilon, reals<T>(run, scale), reals<T>(run, bias),
                               reals<T>(run, mean), reals<T>(run, inverse)};
    };
  }

  norm::Saved saved_inputs(bool centered = true) {
    using namespace norm::backward;
    const Buffer inverse = dense_input(centered ? kInverseDeviation : norm::rms::kInputInverse);
    return {x_, data_input(kDy), dense_input(kScale),
            centered ? dense_input(kMean) : norm::all_zero<T>(plan_, inverse.count()), inverse};
  }

  static NormSaved<T> bound(const Run& run, const norm::Saved& saved) {
    return {reals<T>(run, saved.x), reals<T>(run, saved.dy), reals<T>(run, saved.scale),
            reals<T>(run, saved.mean), reals<T>(run, saved.inverse_deviation)};
  }

  template <class BindGate = NoGate (*)(const Run&)>
  Buffer add_sums(const ChannelSweep& sweep, const Buffer& dy = {}, const Buffer& mean = {},
                  const Buffer& image_inverse = {}, const BindGate& gate = &no_gate) {
    Buffer partials =
        array_of<norm::Slopes>(plan_, sweep.sets * sweep.channels * sweep.parts.value());
    launch(plan_, partials.count() == 0 ? 0 : sweep.blocks(), [=, x = x_](const Run& run) {
      return SumChannels<T, decltype(gate(run))>{sweep,
                                                 reals<T>(run, x),
                                                 reals<T>(run, dy),
                                                 reals<T>(run, mean),
                                                 reals<T>(run, image_inverse),
                                                 run.data<norm::Slopes>(partials),
                                                 gate(run)};
    });
    return partials;
  }

  /// Sets the first output, unless that is skipped.
  template <class BindGate>
  void add_map(const ChannelSweep& sweep, const Buffer& affines, bool maps_x, const Buffer& dy,
               const BindGate& gate) {
    using Gate = std::invoke_result_t<BindGate, const Run&>;
    const Buffer x = maps_x || !std::is_same_v<Gate, NoGate> ? x_ : Buffer();
    const Buffer result = data_output();
    launch(plan_, result.count() == 0 ? 0 : sweep.blocks(), [=](const Run& run) {
      return ApplyAffines<T, Gate>{sweep,
                                   run.data<norm::Affine<T>>(affines),
                                   maps_x,
                                   reals<T>(run, x),
                                   reals<T>(run, dy),
                                   reals<T>(run, result),
                                   gate(run)};
    });
  }

  static Teams group_teams(const ChannelSweep& sweep, bool measured) {
    return Teams::along(sweep.group_channels * (measured ? sweep.parts.value() : 1));
  }

  /// `batch` is null for group norm.
  void normalize(const ChannelSweep& sweep, double epsilon, const BatchNormOptions* batch) {
    using namespace norm::forward;
    const bool measured = batch == nullptr || batch->training;
    const double momentum = batch != nullptr ? batch->momentum : 0;
    std::array<Buffer, 2> running;
    std::array<Buffer, 2> next;
    if (batch != nullptr) {
      running = {dense_input(kRunningMean), dense_input(kRunningVariance)};
      next = {dense_output(kNextMean), dense_output(kNextVariance)};
    }
    const Buffer partials = measured ? add_sums(sweep) : Buffer();
    const Buffer affines = array_of<norm::Affine<T>>(plan_, sweep.sets * sweep.channels);
    const Teams teams = group_teams(sweep, measured);
    launch(plan_, teams.blocks(sweep.statistics()),
           [=, x = x_, given = parameters(epsilon)](const Run& run) {
             return NormalizeGroups<T>{sweep,
                                       teams,
                                       reals<T>(run, x),
                                       measured,
                                       run.data<norm::Slopes>(partials),
                                       given(run),
                                       {reals<T>(run, running[0]), reals<T>(run, running[1])},
                                       {reals<T>(run, next[0]), reals<T>(run, next[1])},
                                       momentum,
                                       run.data<norm::Affine<T>>(affines)};
           });
    add_map(sweep, affines, true, {}, &no_gate);
  }

  void add_parameter_gradients(const ChannelSweep& sweep, const Buffer& partials,
                               const Buffer& inverse) {
    const Buffer dscale = dense_output(norm::backward::kDscale);
    const Buffer dbias =
        norm::bias_gradient(plan_) ? dense_output(norm::backward::kDbias) : Buffer();
    const Teams teams = Teams::along(sweep.sets * sweep.parts.value());
    launch(plan_, teams.blocks(sweep.channels), [=](const Run& run) {
      return SumParameterGradients<T>{sweep,
                                      teams,
                                      run.data<norm::Slopes>(partials),
                                      reals<T>(run, inverse),
                                      reals<T>(run, dscale),
                                      reals<T>(run, dbias)};
    });
  }

  Planner& plan_;
  Layout layout_;
  Buffer x_;
};

}  // namespace gradine::gpu
