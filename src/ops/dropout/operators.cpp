#include <gradine/ops/dropout.h>

#include "core/geometry.h"
#include "cpu/engines/tiling.h"
#include "ops/dropout/cpu/kernels.h"
#include "ops/dropout/generator.h"
#include "ops/dropout/reference.h"
#include "ops/families.h"
#include "runtime/call.h"
#include "runtime/planner.h"

namespace gradine {
namespace {

void expect_i64(std::string_view name, const Spec& state) {
  require(!state || state.dtype() == DType::i64, "{} is {}, expected i64", name, state.dtype());
}

void infer_backward(Inference& call) {
  const auto [probability, stream] = call.options<DropoutOptions>();
  require(probability >= 0 && probability <= 1, "probability is {}, expected 0 to 1", probability);
  require(stream >= 0 && stream < kDropoutStreams, "stream is {}, expected 0 to {}", stream,
          kDropoutStreams - 1);
  expect_i64("state", call.inputs[1]);
  call.expect_shape(1, {2});
  call.deduce_like(0, call.inputs[0].shape(), call.inputs[0]);
}

void infer_forward(Inference& call) {
  infer_backward(call);
  call.deduce(1, {2}, DType::i64);
  expect_i64("next_state", call.outputs[1]);
}

/// Walks `x` in memory order. The two offsets are an element's address and its logical position.
Tiling<2> tiles_of(const Spec& x) {
  constexpr Index kTileElements = 4096;
  const Spec row_major(x.shape(), x.dtype());
  std::vector<Loop<2>> loops(x.rank());
  for (int axis = 0; axis < x.rank(); ++axis) {
    loops[axis] = {x.shape()[axis], {x.strides()[axis], row_major.strides()[axis]}};
  }
  loops = simplified(loops);
  const Index columns = std::min(loops.back().extent, kTileElements);
  return {loops, kTileElements / columns, columns};
}

/// `x` and `y` are dense and lie alike.
template <class T>
struct DropStep {
  void operator()(const Run& run) const {
    const auto& strides = tiles.row_strides();
    tiles.for_each_tile(run.context(), [&](const auto& corner, Index rows, Index columns) {
      for (Index row = 0; row < rows; ++row) {
        drop_row(run, corner[0] + row * strides[0], corner[1] + row * strides[1], columns);
      }
    });
  }

  /// Cuts the row where it passes into another segment.
  void drop_row(const Run& run, Index offset, Index position, Index size) const {
    const std::int64_t* const words = run.data<std::int64_t>(state);
    const Index step = std::max<Index>(tiles.column_strides()[1], 1);
    for (const Index end = offset + size; offset < end;) {
      const Index first = position % kDropoutSegment;
      const DropoutRow row{dropout_key(words[0], words[1], stream, position),
                           static_cast<std::uint32_t>(first), static_cast<std::uint32_t>(step),
                           std::min(end - offset, ceil_div(kDropoutSegment - first, step))};
      kernels.drop(run.data<T>(x) + offset, run.data<T>(y) + offset, row, threshold, scale);
      offset += row.size;
      position += row.size * step;
    }
  }

  DropoutKernels<T> kernels;
  Buffer x;
  Buffer y;
  Buffer state;
  Index stream;
  Tiling<2> tiles;
  T threshold;
  T scale;
};

template <class T>
void plan_backward(Planner& plan) {
  if (plan.input(0).count() == 0) return;
  const DropRule rule(plan.options<DropoutOptions>().probability);
  const Layout order = Layout::ordered(memory_order(plan.input(0)));
  const Buffer x = plan.input(0, dtype_of<T>(), order);
  plan.step(DropStep<T>{.kernels = DropoutKernels<T>::get(plan.isa()),
                        .x = x,
                        .y = plan.output(0, dtype_of<T>(), order),
                        .state = plan.input(1, DType::i64),
                        .stream = plan.options<DropoutOptions>().stream,
                        .tiles = tiles_of(x),
                        .threshold = static_cast<T>(rule.threshold),
                        .scale = static_cast<T>(rule.scale)});
}

/// The state advances last, since the next one may overwrite it.
template <class T>
void plan_forward(Planner& plan) {
  plan_backward<T>(plan);
  if (!plan.output(1)) return;
  plan.step([state = plan.input(1, DType::i64), next = plan.output(1, DType::i64)](const Run& run) {
    const std::uint64_t* const words = run.data<std::uint64_t>(state);
    std::ranges::copy(std::array{words[0], words[1] + 1}, run.data<std::uint64_t>(next));
  });
}

}  // namespace

std::vector<Operator> dropout_operators() {
  const Port state{.name = "state", .holds = Port::Holds::integers, .data = "integers:1000000"};
  const Port next{
      .name = "next_state", .holds = Port::Holds::integers, .optional = true, .advances = 1};
  const std::vector<Option> options{{"probability", &DropoutOptions::probability},
                                    {"stream", &DropoutOptions::stream}};
  return {
      {.name = "dropout",
       .doc = {"Zeroes each element with this probability, and divides the others by 1 - "
               "probability.\n\n"
               "`state` is the i64 pair (seed, counter), which decides what is dropped. "
               "`next_state` gets (seed, counter + 1), and may be `state` itself. One state has "
               "another mask in each `stream`.",
               "Zeroes each element with this probability, and divides the others by 1 - "
               "probability.\n\n"
               "`state` is the i64 pair (seed, counter). Write another counter to drop other "
               "elements. Expressions that share one `Var` for their state each have a mask of "
               "their own."},
       .results = "Dropped",
       .inputs = {{"x"}, state},
       .outputs = {{"y"}, next},
       .options = options,
       .infer = infer_forward,
       .implementations = {{"hash", by_type(plan_forward<float>, plan_forward<double>)}},
       .reference = reference::dropout,
       .gradient = {{"dropout_backward", {"dy", "state"}, {"dx"}}},
       .traits = {.in_place = true},
       .examples = {"x=3x101 state=2:i64",
                    "x=2x19x3x5:nhwc state=2:i64 next_state=auto probability=0.1 stream=3"}},
      {.name = "dropout_backward",
       .backward_of = "dropout",
       .doc = {"The gradient of `dropout`. `state` holds what it held before the forward pass."},
       .inputs = {{"dy"}, state},
       .outputs = {{"dx"}},
       .options = options,
       .infer = infer_backward,
       .implementations = {{"hash", by_type(plan_backward<float>, plan_backward<double>)}},
       .reference = reference::dropout,
       .traits = {.in_place = true},
       .examples = {"dy=2x19x3x5:nChw8c state=2:i64 probability=0.1 stream=1"}},
  };
}

Tensor dropout_state(std::uint64_t seed) {
  Tensor state = Tensor::zeros(Spec({2}, DType::i64));
  state.mutable_data<std::int64_t>()[0] = static_cast<std::int64_t>(seed);
  return state;
}

ops::DropoutResult ops::dropout(const Tensor& x, const Tensor& state, const Output& y,
                                const Output& next_state, const DropoutOptions& options,
                                const Context& context) {
  const std::vector<Tensor> results =
      call(families::dropout, "dropout", {x, state}, {y, next_state}, options, context);
  return {results[0], results[1]};
}

Tensor ops::dropout_backward(const Tensor& dy, const Tensor& state, const Output& dx,
                             const DropoutOptions& options, const Context& context) {
  return call(families::dropout, "dropout_backward", {dy, state}, {dx}, options, context)[0];
}

}  // namespace gradine
