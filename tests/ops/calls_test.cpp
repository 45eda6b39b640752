// Each function of `gradine::ops` hands its arguments, in their order, to the operator of its name.
// These are the ones that their families test only through problem strings.
#include "support/testing.h"

namespace test::calls {
namespace {

namespace ops = gr::ops;

template <class Call, std::size_t... kIn, std::size_t... kOut>
Result spreads(const gr::check::Case& what, const Call& call, std::index_sequence<kIn...> /*in*/,
               std::index_sequence<kOut...> /*out*/) {
  return passed(gr::check::compare(
      what, [&](auto in, auto out) { call(in[kIn]..., gr::Output(out[kOut])...); }));
}

/// `function` solves the problem when given its tensors, its options if it has any, and a context.
template <class Returned, class... Parameters>
Result solves(Returned (*function)(const Parameters&...), const std::string& problem) {
  constexpr std::size_t kInputs = (std::is_same_v<Parameters, gr::Tensor> + ...);
  constexpr std::size_t kOutputs = (std::is_same_v<Parameters, gr::Output> + ...);
  using Next = std::tuple_element_t<kInputs + kOutputs, std::tuple<Parameters...>>;
  const gr::check::Case what(problem);
  const auto call = [&](const auto&... tensors) {
    if constexpr (std::is_same_v<Next, gr::Context>) {
      function(tensors..., {});
    } else {
      function(tensors..., std::any_cast<const Next&>(what.problem.options), {});
    }
  };
  return spreads(what, call, std::make_index_sequence<kInputs>(),
                 std::make_index_sequence<kOutputs>());
}

/// The problem's operator is the function's namesake.
#define EXPECT_SOLVES(op, words) EXPECT_TRUE(solves(ops::op, #op " " words))

TEST(Calls, OfActivations) {
  EXPECT_SOLVES(relu_backward, "x=20 dy=20");
  EXPECT_SOLVES(relu6_backward, "x=20 x~normal:3,4 dy=20");
  EXPECT_SOLVES(leaky_relu_backward, "x=20 dy=20 slope=0.3");
  EXPECT_SOLVES(sigmoid_backward, "y=20 dy=20");
  EXPECT_SOLVES(tanh_backward, "y=20 dy=20");
  EXPECT_SOLVES(silu_backward, "x=20 dy=20");
  EXPECT_SOLVES(gelu_backward, "x=20 dy=20 form=tanh");
  EXPECT_SOLVES(hard_sigmoid_backward, "x=20 dy=20");
  EXPECT_SOLVES(hard_swish_backward, "x=20 dy=20");
}

TEST(Calls, OfArithmetic) {
  EXPECT_SOLVES(clip_backward, "x=20 dy=20 min=-0.2 max=0.7");
  EXPECT_SOLVES(abs_backward, "x=20 dy=20");
  EXPECT_SOLVES(sqrt_backward, "y=20 dy=20");
  EXPECT_SOLVES(erf_backward, "x=20 dy=20");
  EXPECT_SOLVES(mul, "a=20 b=20");
  EXPECT_SOLVES(maximum_backward, "a=20 b=20 dy=20 da=auto db=auto");
  EXPECT_SOLVES(minimum_backward, "a=20 b=20 dy=20 da=auto db=auto");
  EXPECT_SOLVES(pow_backward, "a=20 b=20 dy=20 da=auto db=auto");
}

TEST(Calls, OfRoundingAndDivision) {
  EXPECT_SOLVES(sin, "x=20");
  EXPECT_SOLVES(cos, "x=20");
  EXPECT_SOLVES(floor, "x=20");
  EXPECT_SOLVES(ceil, "x=20");
  EXPECT_SOLVES(round, "x=20");
  EXPECT_SOLVES(trunc, "x=20");
  EXPECT_SOLVES(floor_divide, "a=20 b=20");
  EXPECT_SOLVES(remainder, "a=20 b=20");
  EXPECT_SOLVES(fmod, "a=20 b=20");
  EXPECT_SOLVES(remainder_backward, "a=20 b=20 dy=20 da=auto db=auto");
  EXPECT_SOLVES(fmod_backward, "a=20 b=20 dy=20 da=auto db=auto");
}

TEST(Calls, OfLogic) {
  EXPECT_SOLVES(equal, "a=40 b=40");
  EXPECT_SOLVES(not_equal, "a=40 b=40");
  EXPECT_SOLVES(less, "a=40 b=40");
  EXPECT_SOLVES(less_equal, "a=40 b=40");
  EXPECT_SOLVES(greater, "a=40 b=40");
  EXPECT_SOLVES(greater_equal, "a=40 b=40");
  EXPECT_SOLVES(logical_and, "a=40 b=40");
  EXPECT_SOLVES(logical_or, "a=40 b=40");
  EXPECT_SOLVES(logical_xor, "a=40 b=40");
  EXPECT_SOLVES(logical_not, "x=20");
  EXPECT_SOLVES(is_nan, "x=20");
  EXPECT_SOLVES(is_inf, "x=20");
  EXPECT_SOLVES(where, "condition=20:bool a=20 b=20");
  EXPECT_SOLVES(where_backward, "condition=20:bool dy=20 da=20 db=20");
}

TEST(Calls, OfLosses) {
#define LOSS_WORDS "prediction=20 target=20 dy=20 dprediction=auto dtarget=auto reduction=none"
  EXPECT_SOLVES(mse_loss_backward, LOSS_WORDS);
  EXPECT_SOLVES(smooth_l1_loss_backward, LOSS_WORDS " beta=0.5");
  EXPECT_SOLVES(binary_cross_entropy_backward, LOSS_WORDS);
  EXPECT_SOLVES(binary_cross_entropy_with_logits_backward, LOSS_WORDS);
  EXPECT_SOLVES(sigmoid_focal_loss, "prediction=20 target=20 gamma=1");
  EXPECT_SOLVES(sigmoid_focal_loss_backward, LOSS_WORDS " gamma=1");
#undef LOSS_WORDS
  EXPECT_SOLVES(dice_loss_backward,
                "prediction=4x5 target=4x5 dy=scalar dprediction=auto dtarget=auto axes=0");
}

TEST(Calls, OfBoxes) {
  EXPECT_SOLVES(box_iou, "a=5x4 b=5x4");
  EXPECT_SOLVES(box_iou_backward, "a=4x4 b=4x4 dy=4x4 da=auto db=auto");
  EXPECT_SOLVES(generalized_box_iou, "a=5x4 b=5x4");
  EXPECT_SOLVES(generalized_box_iou_backward, "a=4x4 b=4x4 dy=4x4 da=auto db=auto");
  EXPECT_SOLVES(generalized_box_iou_loss, "a=20x4 b=20x4 epsilon=1");
  EXPECT_SOLVES(generalized_box_iou_loss_backward, "a=5x4 b=5x4 dy=5 da=auto db=auto epsilon=1");
}

TEST(Calls, OfWeightedCrossEntropy) {
  const gr::Tensor logits = tensor({1, 2}, {0, 0});
  const gr::Tensor labels = tensor({1}, {1}, {}, gr::DType::i64);
  const gr::Tensor weight = tensor({2}, {1, 3});
  const gr::CrossEntropyOptions sum{.reduction = gr::LossReduction::sum};
  EXPECT_TRUE(
      near(ops::cross_entropy(logits, labels, weight, {}, sum, {}).values(), {2.0794}, 1e-4));
  EXPECT_EQ(
      ops::cross_entropy_backward(logits, labels, tensor({}, {2}), weight, {}, sum, {}).values(),
      Values({3, -3}));
  // With fewer arguments, the third is the output.
  const gr::Tensor loss = tensor({}, {0});
  ops::cross_entropy(logits, labels, loss, {}, {});
  EXPECT_TRUE(near(loss.values(), {0.6931}, 1e-4));
}

TEST(Calls, OfEinsum) {
  const std::vector xs{tensor({2}, {1, 2}), tensor({2}, {3, 4})};
  EXPECT_EQ(ops::einsum(xs, {}, {"i,j"}).values(), Values({3, 4, 6, 8}));
  EXPECT_EQ(ops::einsum_backward(tensor({}, {2}), xs, {}, {"i,i", 1}).values(), Values({2, 4}));
}

TEST(Calls, OfLayers) {
  EXPECT_SOLVES(conv_transpose_backward_data, "dy=2x3x9 w=2x3x3 dx=2x2x4 stride=2");
  EXPECT_SOLVES(conv_transpose_backward_weights, "x=2x6x4 dy=2x16x9 dw=6x16x3 dbias=auto stride=2");
  EXPECT_SOLVES(matmul_backward, "a=4x4 b=4x4 dy=4x4 da=auto db=auto");
  EXPECT_SOLVES(linear_backward, "x=16x16 w=16x16 dy=16x16 dx=auto dw=auto dbias=auto");
  EXPECT_SOLVES(group_norm_backward,
                "x=2x16x3 dy=2x16x3 scale=16 mean=2x2 inverse_deviation=2x2 dx=auto dscale=auto "
                "dbias=auto groups=2");
  EXPECT_SOLVES(rms_norm_backward,
                "x=16x16 dy=16x16 scale=16 inverse_deviation=16 dx=auto dscale=auto");
  EXPECT_SOLVES(local_response_norm_backward, "x=4x5 dy=4x5 alpha=1");
  EXPECT_SOLVES(dropout_backward, "dy=40 state=2:i64 probability=0.2");
}

TEST(Calls, OfShapes) {
  EXPECT_SOLVES(sum_backward, "dy=5 dx=5x5 axes=1");
  EXPECT_SOLVES(mean_backward, "dy=5 dx=5x5 axes=1");
  EXPECT_SOLVES(max_backward, "x=5x5 dy=5 axes=1");
  EXPECT_SOLVES(min, "x=5x5 axes=1");
  EXPECT_SOLVES(min_backward, "x=5x5 dy=5 axes=1");
  EXPECT_SOLVES(resize_backward, "dy=2x2x10 dx=2x2x5 mode=linear");
  EXPECT_SOLVES(slice_backward, "dy=10 dx=20 begin=1 step=2");
  EXPECT_SOLVES(pad_backward, "dy=23 dx=20 before=1 after=2 mode=reflect");
}

#undef EXPECT_SOLVES

TEST(Calls, OfOptimisersUpdateInPlace) {
  const auto one = [](double value) { return tensor({}, {value}); };
  const gr::Tensor w = one(1);
  const gr::Tensor first = one(2);
  ops::sgd_step(w, one(3), first, one(0.25), one(2), {.momentum = 0.5});
  EXPECT_TRUE(near({w.values()[0], first.values()[0]}, {-0.75, 7}));

  const gr::Tensor second = one(1);
  ops::adamw_step(w, one(0.5), first, second, one(0.25), one(2), one(1), {0.5, 0.75, 0, 0});
  EXPECT_TRUE(near({w.values()[0], first.values()[0], second.values()[0]}, {-1.75, 4, 1}));

  ops::ema_step(first, one(8), one(0.25));
  EXPECT_EQ(first.values(), Values{5});
}

}  // namespace
}  // namespace test::calls
