// Problems whose path depends on the CPU's traits. CTest also runs these as each vendor's CPU,
// through GRADINE_CPU.
#include <cstring>

#include "support/testing.h"

namespace test {
namespace {

/// Non-temporal stores need an output that begins on a cache line, so one that does not is the
/// reference for them.
Result is_the_same_at_any_alignment(const std::string& problem, std::string_view implementation) {
  const gr::Problem call = gr::check::Case(problem).problem;
  const gr::Plan plan(call, {.threads = 2}, implementation);
  const std::array inputs{random(call.inputs[0], 0), random(call.inputs[1], 1)};
  const gr::Spec spec = plan.outputs()[0];
  const gr::Tensor aligned = gr::Tensor::zeros(spec);
  const gr::Tensor padded = gr::Tensor::zeros(gr::Spec({spec.count() + 1}));
  const gr::Tensor shifted = gr::Tensor::wrap(padded.mutable_data<float>() + 1, spec);
  plan.run(inputs, {&aligned, 1});
  plan.run(inputs, {&shifted, 1});
  if (std::memcmp(aligned.data(), shifted.data(), spec.size_bytes()) == 0) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << plan.to_string() << " depends on its output's alignment";
}

TEST(Vendor, OutputsThatOutgrowTheCaches) {
  EXPECT_TRUE(is_the_same_at_any_alignment("conv x=1x3x271x271:nhwc w=80x3x3x3", "gemm"));
  EXPECT_TRUE(is_the_same_at_any_alignment(
      "conv_backward_weights x=1x528x4x4:nhwc dy=1x130x2x2:nhwc dw=130x528x3x3", "columns"));
}

/// Whether a microkernel prefetches C depends on the CPU up to a K of 32.
TEST(Vendor, ProductsWithShortSums) {
  for (const char* const problem :
       {"matmul a=19x1 b=1x70", "matmul a=19x32 b=32x70", "matmul a=19x33 b=33x70",
        "conv x=2x32x5x5:nhwc w=70x32x1x1", "conv x=2x3x9x9 w=70x3x3x3"}) {
    EXPECT_TRUE(agrees(problem));
  }
}

TEST(Vendor, ConvolutionsInBf16OnTheKernelsThatThePlannerPicks) {
  // All sums are integers below 256, which bf16 holds exactly.
  const auto passes = [](gr::DType dtype) {
    const auto signs = [&](const gr::Shape& shape) {
      Values all = random(gr::Spec(shape)).values();
      for (double& value : all) value = value < 0 ? -1 : 1;
      return gr::parameter(tensor(shape, all, {}, dtype));
    };
    const gr::Var x = signs({2, 17, 5, 5});
    const gr::Var w = signs({19, 17, 2, 2});
    const gr::Var y = gr::conv(x, w);
    const std::vector<gr::Var> gradients = gr::grad(y, {x, w}, signs(y.shape()));
    return std::array{values(y), values(gradients[0]), values(gradients[1])};
  };
  EXPECT_EQ(passes(gr::DType::bf16), passes(gr::DType::f64));
}

}  // namespace
}  // namespace test
