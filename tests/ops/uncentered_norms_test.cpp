// RMS norm and local response normalisation.
#include "support/property.h"

namespace test {
namespace {

TEST(RmsNorm, KeepsTheMeanAndLeavesZerosAlone) {
  const gr::Tensor x = tensor({3, 2}, {1, 7, -3, -3, 0, 0});
  const auto [y, inverse] =
      gr::ops::rms_norm(x, tensor({2}, {1, 2}), {}, gr::make(), {.epsilon = 1e-12});
  EXPECT_TRUE(near(y.values(), {0.2, 2.8, -1, -2, 0, 0}, 1e-6));
  EXPECT_TRUE(near({inverse.values()[0]}, {0.2}, 1e-6));
  EXPECT_TRUE(rejects("rms_norm x=3x4 scale=3", {"scale has shape [3], expected [4]"}));
  EXPECT_TRUE(rejects("rms_norm x=3x4 epsilon=-1", {"epsilon is -1"}));
  EXPECT_TRUE(rejects("rms_norm_backward x=3x4 dy=3x4 inverse_deviation=4", {"expected [3]"}));
}

TEST(RmsNorm, AgreesWithTheReference) {
  for_all(30, [](Draw& draw) {
    const gr::DType dtype = draw.dtype();
    const gr::Shape rows = draw.dims(draw.between(0, 2), draw.one_in(10) ? 0 : 1, 9);
    const gr::Shape row{draw.between(2, 3), draw.one_in(10) ? 0 : draw.channels() + 1};
    gr::Shape shape = rows;
    for (const std::int64_t extent : row) shape.push_back(extent);
    const gr::Spec x = draw.spec(shape, dtype);
    const gr::Spec scale = draw.one_in(3) ? gr::Spec() : draw.spec(row, dtype);
    const gr::LayerNormOptions options{.axis = -2};
    const gr::Output maybe = draw.one_in(2) ? gr::make() : gr::Output();
    EXPECT_TRUE(agrees(draw.with_outputs({"rms_norm", {x, scale}, {{}, maybe}, options}, dtype)));
    const std::vector inputs{x, draw.spec(shape, dtype), scale, draw.spec(rows, dtype)};
    EXPECT_TRUE(agrees(
        draw.with_outputs({"rms_norm_backward", inputs, {maybe, gr::make()}, options}, dtype)));
  });
}

TEST(LocalResponseNorm, LeansAnEvenWindowTowardsTheFirstChannel) {
  const gr::Tensor x = tensor({1, 3}, {3, 4, 0});
  EXPECT_TRUE(
      near(gr::ops::local_response_norm(x, {}, {2, 2, 0.5, 0}).values(), {1, 0.8, 0}, 1e-6));
  EXPECT_TRUE(near(gr::ops::local_response_norm(x, {}, {1LL << 40, 0x1p40, 0.5, 0}).values(),
                   {0.6, 0.8, 0}, 1e-6));
  EXPECT_TRUE(rejects("local_response_norm x=2x3 size=0", {"size is 0"}));
  EXPECT_TRUE(rejects("local_response_norm x=2x3 k=-1", {"k is -1"}));
  EXPECT_TRUE(rejects("local_response_norm x=3", {"x has shape [3]"}));
}

TEST(LocalResponseNorm, AgreesWithTheReference) {
  for_all(20, [](Draw& draw) {
    const gr::DType dtype = draw.dtype();
    const gr::Shape shape = draw.dims(draw.between(2, 5), draw.one_in(10) ? 0 : 1, 6);
    gr::Problem problem{"local_response_norm",
                        {draw.spec(shape, dtype)},
                        {},
                        gr::LocalResponseNormOptions{draw.between(1, 9), 0.5, 0.75, 2}};
    EXPECT_TRUE(agrees(draw.with_outputs(problem, dtype)));
    problem.op += "_backward";
    problem.inputs.push_back(draw.spec(shape, dtype));
    EXPECT_TRUE(agrees(draw.with_outputs(problem, dtype)));
  });
}

}  // namespace
}  // namespace test
