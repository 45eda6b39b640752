#include <gradine/schema.h>

#include "support/property.h"

namespace test::indexing {
namespace {

using enum gr::DType;
using Reduction = gr::ScatterReduction;
namespace ops = gr::ops;

gr::Tensor at(const gr::Shape& shape, const Values& indices) {
  return tensor(shape, indices, {}, i64);
}

TEST(Indexing, GathersKnownAnswers) {
  const gr::Tensor x = tensor({2, 2, 2}, ramp(8));
  EXPECT_EQ(ops::gather_elements(x, at({1, 3, 2}, {1, 0, -1, 1, 0, -2}), {}, {.axis = 1}).values(),
            Values({2, 1, 2, 3, 0, 1}));
  EXPECT_EQ(ops::gather_nd(x, at({2, 2}, {0, 1, 1, 0})).values(), Values({2, 3, 4, 5}));
  EXPECT_EQ(ops::gather_nd(x, at({3}, {1, -1, 0})).values(), Values{6});
  EXPECT_EQ(ops::gather_nd(x, at({2, 1}, {1, 0}), {}, {.batch_dims = 1}).values(),
            Values({2, 3, 4, 5}));
  const gr::Tensor dy = tensor({3}, {1, 2, 4});
  EXPECT_EQ(ops::gather_elements_backward(dy, at({3}, {2, 0, -1}), gr::Shape{3}).values(),
            Values({2, 0, 5}));
  EXPECT_EQ(ops::gather_nd_backward(dy, at({3, 1}, {2, 0, -1}), gr::Shape{3}).values(),
            Values({2, 0, 5}));
}

/// Three updates land on the first element, one on the second and none on the third.
void expect_scatter(Reduction reduction, const Values& y, const Values& dx,
                    const Values& dupdates) {
  const gr::Tensor x = tensor({3}, {3, 5, 7});
  const gr::Tensor updates = tensor({4}, {3, 0, 4, 2});
  const gr::Tensor ones = tensor({3}, {1, 1, 1});
  const gr::Tensor elements = at({4}, {0, 0, 1, -3});
  const gr::Tensor tuples = at({4, 1}, {0, 0, 1, -3});
  EXPECT_EQ(ops::scatter_elements(x, elements, updates, {}, {0, reduction}).values(), y);
  EXPECT_EQ(ops::scatter_nd(x, tuples, updates, {}, {reduction}).values(), y);
  for (const ops::ScatterGradients& slopes :
       {ops::scatter_elements_backward(x, elements, updates, ones, gr::make(), gr::make(),
                                       {0, reduction}),
        ops::scatter_nd_backward(x, tuples, updates, ones, gr::make(), gr::make(), {reduction})}) {
    EXPECT_EQ(slopes.dx.values(), dx);
    EXPECT_EQ(slopes.dupdates.values(), dupdates);
  }
}

TEST(Indexing, ScattersDuplicatesInOrder) {
  expect_scatter(Reduction::none, {2, 4, 7}, {0, 0, 1}, {0, 0, 1, 1});
  expect_scatter(Reduction::add, {8, 9, 7}, {1, 1, 1}, {1, 1, 1, 1});
  expect_scatter(Reduction::mul, {0, 20, 7}, {0, 4, 1}, {0, 18, 5, 0});
  expect_scatter(Reduction::max, {3, 5, 7}, {0.5, 1, 1}, {0.5, 0, 0, 0});
  expect_scatter(Reduction::min, {0, 4, 7}, {0, 0, 1}, {0, 1, 1, 0});
}

TEST(Indexing, NanWinsAndReachesOnlyItsElement) {
  const gr::Var x = gr::constant(tensor({3}, {kNan, 1, 1}));
  const gr::Var updates = gr::constant(tensor({4}, {1, kNan, 1, 1}));
  for (const Reduction reduction : {Reduction::mul, Reduction::max, Reduction::min}) {
    const gr::Var y =
        scatter_elements(x, gr::constant(at({4}, {0, 1, 1, 2})), updates, {0, reduction});
    EXPECT_TRUE(near(values(y), {kNan, kNan, 1}));
  }
}

TEST(Indexing, ManyDuplicatesStayAccurate) {
  EXPECT_TRUE(
      agrees("scatter_nd x=2x2 indices=3000x1:i32 updates=3000x2 reduction=add "
             "updates~uniform:0.1,0.1 precision=high"));
  EXPECT_TRUE(agrees("scatter_elements x=700 indices=900:i64 updates=900"));
  EXPECT_TRUE(agrees("gather_nd_backward dy=5x1100 indices=5x1:i64 dx=3x1100"));
}

TEST(Indexing, NamesAnIndexOutOfRange) {
  const gr::Tensor x = tensor({2, 3}, ramp(6));
  EXPECT_TRUE(fails([&] { ops::gather_elements(x, at({1, 2}, {0, 2})); },
                    {"gather_elements: indices[0, 1] is 2, expected -2 to 1"}));
  EXPECT_TRUE(fails([&] { ops::gather_nd(x, at({2, 2}, {1, 2, 0, -4e9})); },
                    {"gather_nd: indices[1, 1] is -4000000000, expected -3 to 2"}));
  EXPECT_TRUE(fails([&] { ops::scatter_nd(x, at({2}, {-0x1p63, 0}), tensor({}, {1})); },
                    {"scatter_nd: indices[0] is -9", "-2 to 1"}));
}

TEST(Indexing, LeavesTheOutputUntouchedAfterABadIndex) {
  const gr::Tensor x = tensor({2}, {1, 2});
  const gr::Tensor bad = at({2}, {0, 2});
  const gr::Tensor y = tensor({2}, {7, 7});
  EXPECT_TRUE(fails([&] { ops::gather_elements(x, bad, y); }, {"is 2"}));
  EXPECT_TRUE(fails([&] { ops::gather_elements_backward(x, bad, y); }, {"is 2"}));
  EXPECT_TRUE(fails([&] { ops::scatter_elements(x, bad, x, y); }, {"is 2"}));
  EXPECT_TRUE(fails([&] { ops::scatter_elements_backward(x, bad, x, x, y); }, {"is 2"}));
  EXPECT_EQ(y.values(), Values({7, 7}));
}

TEST(Indexing, RejectsInvalidArguments) {
  EXPECT_TRUE(rejects("gather_elements x=2x3 indices=2:i64", {"expected the rank of x"}));
  EXPECT_TRUE(rejects("gather_elements x=2x3 indices=2x4:i64", {"no greater extents"}));
  EXPECT_TRUE(rejects("gather_elements x=0x3 indices=2x3:i64", {"axis 0 of [0, 3] is empty"}));
  EXPECT_TRUE(rejects("gather_nd x=2x3 indices=4x3:i64", {"tuples of 1 to 2"}));
  EXPECT_TRUE(rejects("gather_nd x=2x3 indices=4x1:i64 batch_dims=1", {"batch axes of x, [2]"}));
  EXPECT_TRUE(rejects("gather_nd x=2x3 indices=2:i64 batch_dims=1", {"batch_dims is 1"}));
  EXPECT_TRUE(rejects("scatter_nd x=2x3 indices=4x1:i64 updates=4",
                      {"updates has shape [4], expected [4, 3]"}));
  EXPECT_TRUE(rejects("scatter_elements x=2:i32 indices=2:i64 updates=2", {"updates is f32"}));
}

/// Runs a gather, a scatter and, for floats, their gradients.
void expect_agreement(Draw& draw, const std::string& form, const gr::Shape& shape,
                      const gr::Shape& tuples, const std::any& gather, const std::any& scatter) {
  const gr::DType dtype = draw.one_in(4) ? draw.one_of({i32, i64, u8, boolean}) : draw.dtype();
  const gr::Spec x = draw.spec(shape, dtype);
  const gr::Spec indices = draw.spec(tuples, draw.one_of({i32, i64}));
  const gr::Problem forward{"gather_" + form, {x, indices}, {}, gather};
  const gr::Spec picked = draw.spec(gr::infer_outputs(forward)[0].shape(), dtype);
  const auto check = [&](const gr::Problem& problem) {
    EXPECT_TRUE(agrees(draw.with_outputs(problem, draw.dtype())));
  };
  check(forward);
  check({"scatter_" + form, {x, indices, picked}, {}, scatter});
  if (!is_floating(dtype)) return;
  check({forward.op + "_backward", {picked, indices}, {shape}, gather});
  const gr::Output dx = draw.one_in(3) ? gr::Output() : gr::make();
  check({"scatter_" + form + "_backward",
         {x, indices, picked, draw.spec(shape, dtype)},
         {dx, gr::make()},
         scatter});
}

TEST(Indexing, AgreesWithTheReference) {
  for_all(25, [](Draw& draw) {
    const gr::Shape shape = draw.dims(draw.between(1, 4), 1, 5);
    const auto reduction = static_cast<Reduction>(draw.between(0, 4));
    const std::int64_t axis = draw.between(0, shape.size() - 1);
    gr::Shape elements = shape;
    for (std::int64_t& extent : elements) extent = draw.between(1, extent);
    elements[axis] = draw.between(0, 7);
    expect_agreement(draw, "elements", shape, elements, gr::GatherOptions{axis},
                     gr::ScatterElementsOptions{axis, reduction});

    gr::Shape tuples(std::span(shape.begin(), axis));
    for (const std::int64_t extent : draw.dims(draw.between(0, 2), 0, 4)) tuples.push_back(extent);
    tuples.push_back(draw.between(1, shape.size() - axis));
    expect_agreement(draw, "nd", shape, tuples, gr::GatherNdOptions{axis},
                     gr::ScatterNdOptions{reduction, axis});
  });
}

}  // namespace
}  // namespace test::indexing
