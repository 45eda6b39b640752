// A transposed convolution is a convolution with x and y exchanged. So each of the six operators is
// one of three passes, and is written once for both kinds of options.
#pragma once

#include "ops/conv/cpu/algorithm.h"
#include "ops/conv/reference.h"
#include "runtime/reduction.h"

namespace gradine::conv_passes {

template <class Options>
constexpr bool kTransposed = std::is_same_v<Options, ConvTransposeOptions>;

template <class Options>
Shape result_shape(const ConvShape& shape) {
  return kTransposed<Options> ? shape.x_shape() : shape.y_shape();
}

/// Carries data through the weights, from the convolution's x side to its y side or back.
template <class Algorithm>
void carry(Planner& plan, const ConvStaging& staging, ConvPass pass, const Buffer& bias) {
  if (pass == ConvPass::forward) {
    staging.forward(Algorithm::forward, plan.input(0), plan.input(1), bias, plan.output(0));
  } else {
    staging.backward_data(Algorithm::backward_data, plan.input(0), plan.input(1), bias,
                          plan.output(0));
  }
}

inline void carry(const ConvShape& shape, ConvPass pass, const Arrays& arrays) {
  const auto run =
      pass == ConvPass::forward ? reference::conv_forward : reference::conv_backward_data;
  run(shape, arrays.inputs[0], arrays.inputs[1], arrays.outputs[0]);
}

template <class Options>
struct Forward {
  static constexpr auto kPass = kTransposed<Options> ? ConvPass::backward_data : ConvPass::forward;

  static ConvShape shape(const Signature& call) {
    return conv_shape({"x", call.inputs[0].shape()}, {"w", call.inputs[1].shape()},
                      call.options<Options>());
  }

  static void infer(Inference& call) {
    const Shape y = result_shape<Options>(shape(call));
    call.expect_shape(2, {y[1]});
    call.deduce_like(0, y, call.inputs[0]);
  }

  template <class Algorithm>
  static void plan(Planner& plan, const ConvStaging& staging) {
    carry<Algorithm>(plan, staging, kPass, plan.input(2));
  }

  static void reference(const Arrays& arrays) {
    carry(shape(arrays.signature), kPass, arrays);
    reference::add_bias(arrays.inputs[2], arrays.outputs[0]);
  }
};

template <class Options>
struct BackwardData {
  static constexpr auto kPass = kTransposed<Options> ? ConvPass::forward : ConvPass::backward_data;

  static ConvShape shape(const Signature& call) {
    return conv_shape({"dx", call.outputs[0].shape()}, {"w", call.inputs[1].shape()},
                      call.options<Options>());
  }

  static void infer(Inference& call) {
    call.deduce_like(0, call.given_shape(0), call.inputs[0]);
    call.expect_shape(0, result_shape<Options>(shape(call)));
  }

  template <class Algorithm>
  static void plan(Planner& plan, const ConvStaging& staging) {
    carry<Algorithm>(plan, staging, kPass, {});
  }

  static void reference(const Arrays& arrays) { carry(shape(arrays.signature), kPass, arrays); }
};

template <class Options>
struct BackwardWeights {
  static constexpr auto kPass = ConvPass::backward_weights;
  /// The inputs that stand on the convolution's x side and on its y side.
  static constexpr std::size_t kX = kTransposed<Options> ? 1 : 0;
  static constexpr std::size_t kY = 1 - kX;

  /// Empty if only the bias gradient is asked for.
  static ConvShape shape(const Signature& call) {
    if (!call.outputs[0]) return {};
    return conv_shape({"x", call.inputs[0].shape()}, {"dw", call.outputs[0].shape()},
                      call.options<Options>());
  }

  static void infer(Inference& call) {
    require(call.wants(0) || call.wants(1),
            "neither dw nor dbias is asked for; pass a tensor or a shape for dw");
    const DType sums = call.compute_type();
    if (call.wants(0)) {
      call.deduce(0, call.given_shape(0), sums);
      call.expect_shape(1, result_shape<Options>(shape(call)));
    }
    call.expect_rank(1, 3, 5);
    call.deduce(1, {call.inputs[1].shape()[1]}, sums);
  }

  template <class Algorithm>
  static void plan(Planner& plan, const ConvStaging& staging) {
    const int rank = plan.input(1).rank();
    std::array inputs{plan.input(0), plan.input(1)};
    // One copy serves both gradients.
    if (plan.output(1)) {
      inputs[1] = plan.input(1, staging.dtype(), Layout::channels_last(rank));
    }
    if (plan.output(0)) {
      staging.backward_weights(Algorithm::backward_weights, inputs[kX], inputs[kY], plan.output(0));
    }
    if (!plan.output(1)) return;
    const Dims all_but_channels = joined({0}, part_of(identity_order(rank), 2));
    add_reduction(plan, staging.sum_type(), Reduction::sum, inputs[1], all_but_channels,
                  plan.output(1));
  }

  static void reference(const Arrays& arrays) {
    if (arrays.outputs[0]) {
      reference::conv_backward_weights(shape(arrays.signature), arrays.inputs[kX],
                                       arrays.inputs[kY], arrays.outputs[0]);
    }
    reference::bias_gradient(arrays.inputs[1], arrays.outputs[1]);
  }
};

}  // namespace gradine::conv_passes
