#include "support/property.h"

namespace test::sorting {
namespace {

using enum gr::DType;
namespace ops = gr::ops;

TEST(Sorting, TiesGoToTheLowerIndexAndNanIsTheGreatest) {
  for (const gr::DType dtype : {f32, f64, f16, bf16}) {
    const gr::Tensor x = tensor({8}, {0, 2, -kNan, -0.0, kInfinity, 2, kNan, -1}, {}, dtype);
    EXPECT_EQ(ops::argsort(x).values(), Values({7, 0, 3, 1, 5, 4, 2, 6}));
    const auto [sorted, order] = ops::sort(x, {}, {}, {.descending = true});
    EXPECT_TRUE(near(sorted.values(), {kNan, kNan, kInfinity, 2, 2, 0, 0, -1}));
    EXPECT_EQ(order.values(), Values({2, 6, 4, 1, 5, 0, 3, 7}));
    EXPECT_EQ(ops::topk(x, {}, {}, {.k = 4}).indices.values(), Values({2, 6, 4, 1}));
    EXPECT_EQ(ops::topk(x, {}, {}, {.k = 2, .largest = false}).indices.values(), Values({7, 0}));
    EXPECT_EQ(ops::argmax(x).values(), Values{2});
    EXPECT_EQ(ops::argmin(x).values(), Values{2});
  }
}

TEST(Sorting, AnIndexOverAllAxesIsLogical) {
  const gr::Tensor x = tensor({1, 2, 3}, {0, 1, 5, 5, -1, -1}, "nwc");
  EXPECT_EQ(ops::argmax(x).values(), Values{2});
  EXPECT_EQ(ops::argmin(x, {}, {.keep_dims = true}).shape(), gr::Shape({1, 1, 1}));
  EXPECT_EQ(ops::argmin(x, {}, {.axis = -1}).values(), Values({0, 1}));
  EXPECT_EQ(ops::argmax(tensor({}, {3})).values(), Values{0});
}

TEST(Sorting, GradientsGoBackToTheChosenElementsAndFollowAResize) {
  const gr::Var x = gr::input({1, 3});
  const auto [best, where] = gr::topk(x, {.k = 2});
  const gr::Var slope = grad(gr::sum(best * (where + 1)), x);
  x.resize({1, 4});
  std::ranges::copy(Values{5, 1, 9, 5}, x.write<double>().begin());
  EXPECT_EQ(values(slope), Values({1, 0, 3, 0}));
  const gr::Tensor dvalues = tensor({2}, {7, 8});
  const gr::Tensor indices = tensor({2}, {1, 0}, {}, i64);
  EXPECT_EQ(ops::sort_backward(dvalues, indices).values(), Values({8, 7}));
  EXPECT_EQ(ops::topk_backward(dvalues, indices, gr::Shape{3}, {.k = 2}).values(),
            Values({8, 7, 0}));
}

TEST(Sorting, HandlesLongLines) {
  EXPECT_TRUE(agrees("argmax x=2x4200x2 axis=1 x~integers:999"));
  EXPECT_TRUE(agrees("argmin x=9000 x~outliers:2,nan"));
  EXPECT_TRUE(agrees("argmax x=3x5000 axis=1 x~integers:999"));
  EXPECT_TRUE(agrees("argmin x=2x7x700:f64 axis=1 x~outliers:9,nan"));
  EXPECT_TRUE(agrees("topk x=2x700 k=30 x~integers:40"));
  EXPECT_TRUE(agrees("sort x=700:f64 x~outliers:9,nan"));
  // Each element displaces all before it.
  EXPECT_EQ(ops::topk(tensor({500}, ramp(500)), {}, {}, {.k = 3}).indices.values(),
            Values({499, 498, 497}));
}

TEST(Sorting, RejectsInvalidArguments) {
  EXPECT_TRUE(rejects("topk x=2x3 k=4", {"k is 4, expected 0 to 3"}));
  EXPECT_TRUE(rejects("topk x=2x3 k=-1", {"k is -1"}));
  EXPECT_TRUE(rejects("sort x=2x3 axis=2", {"2"}));
  EXPECT_TRUE(rejects("argsort x=300 indices=u8", {"indices is u8, expected i32 or i64"}));
  EXPECT_TRUE(rejects("argmax x=2x0 axis=1", {"x has shape [2, 0]", "along axis 1"}));
  EXPECT_TRUE(rejects("argmin x=2x0", {"expected an element"}));
  EXPECT_TRUE(rejects("topk_backward dvalues=3 indices=3:i64 dx=9 k=2", {"dvalues has shape [3]"}));
}

TEST(Sorting, AgreesWithTheReference) {
  for_all(40, [](Draw& draw) {
    gr::Shape shape = draw.dims(draw.between(1, 4), draw.one_in(12) ? 0 : 1, 3);
    const std::int64_t axis = draw.between(0, shape.size() - 1);
    shape[axis] = draw.between(1, 90);
    const gr::Spec x = draw.spec(shape, draw.one_of({f32, f64, f16, bf16, i32, i64, u8, boolean}));
    const auto check = [&](const std::string& op, const std::any& options) {
      gr::check::Case what = draw.with_outputs({op, {x}, {}, options}, x.dtype());
      if (draw.one_in(2)) what.generators["x"] = gr::check::small_integers(9);
      EXPECT_TRUE(agrees(what));
    };
    check(draw.one_of({"argmax", "argmin"}), gr::ArgmaxOptions{axis, draw.one_in(2)});
    check(draw.one_of({"sort", "argsort"}), gr::SortOptions{axis, draw.one_in(2)});
    check("topk",
          gr::TopkOptions{draw.between(0, shape[axis] / draw.between(1, 9)), axis, draw.one_in(2)});
  });
}

}  // namespace
}  // namespace test::sorting
