#include <algorithm>
#include <limits>

#include "support/property.h"

namespace test {
namespace {

using enum gr::DType;
using Limits = std::numeric_limits<std::int64_t>;

gr::Var line(const Values& all) { return gr::parameter(tensor({std::ssize(all)}, all)); }

gr::Var indices(const gr::Shape& shape, const Values& all) {
  return gr::constant(tensor(shape, all, {}, i64));
}

/// The gradient for dy = 1, 2, 3...
Values slope(const gr::Var& y, const gr::Var& x) {
  return values(gr::grad(y, x, gr::constant(tensor(y.shape(), ramp(y.spec().count(), 1)))));
}

TEST(Slice, FollowsPython) {
  const gr::Var x = line(ramp(6));
  EXPECT_TRUE(near(values(gr::slice(x, {.begin = 1, .end = -1, .step = 2})), {1, 3}));
  EXPECT_TRUE(near(values(gr::slice(x, {.begin = -2})), {4, 5}));
  EXPECT_TRUE(near(values(gr::slice(x, {.step = -1})), {5, 4, 3, 2, 1, 0}));
  EXPECT_TRUE(near(values(gr::slice(x, {.begin = 99, .end = 1, .step = -3})), {5, 2}));
  EXPECT_TRUE(near(values(gr::slice(x, {.begin = 4, .end = 2})), {}));
  EXPECT_TRUE(near(values(gr::slice(x, {.begin = Limits::min(), .end = Limits::max()})), ramp(6)));
  EXPECT_TRUE(near(values(gr::slice(x, {.step = Limits::min()})), {5}));
  EXPECT_TRUE(near(slope(gr::slice(x, {.begin = 4, .step = -2}), x), {3, 0, 2, 0, 1, 0}));

  const gr::Var matrix = gr::reshape(x, {2, 3});
  EXPECT_TRUE(near(values(gr::slice(matrix, {.begin = {1, 0}, .end = 2})), {3, 4}));
  EXPECT_TRUE(near(values(gr::slice(matrix, {.axes = -1, .begin = 2})), {2, 5}));
}

TEST(Slice, CutsAndJoinsBlockedTensorsOffABlocksEdge) {
  for (const char* const layout : {"nChw4c", "nChw8c", "nChw16c", "Cnhw4c"}) {
    const gr::Var x = gr::parameter(tensor({1, 19, 1, 2}, ramp(38), layout));
    const gr::Var middle = gr::slice(x, {.axes = 1, .begin = 3, .end = 17});
    EXPECT_TRUE(near(values(middle), ramp(28, 6)));
    const gr::Var joined = gr::concat(gr::split(x, {.axis = 1, .sizes = {3, 14, 2}}), 1);
    EXPECT_EQ(joined.spec(), x.spec());
    EXPECT_TRUE(near(values(joined), ramp(38)));
    EXPECT_TRUE(near(slope(joined, x), ramp(38, 1)));
  }
}

TEST(Concat, JoinsAndSharesOutTheGradient) {
  const gr::Var a = gr::parameter(tensor({2, 1}, {1, 2}));
  const gr::Var b = gr::parameter(tensor({2, 2}, {3, 4, 5, 6}));
  const gr::Var y = gr::concat({a, b, a}, -1);
  EXPECT_TRUE(near(values(y), {1, 3, 4, 1, 2, 5, 6, 2}));
  EXPECT_TRUE(near(slope(y, a), {5, 13}));
  EXPECT_TRUE(near(slope(y, b), {2, 3, 6, 7}));
  const gr::Tensor db =
      gr::ops::concat_backward(y.storage(), {a.storage()}, b.shape(), {.axis = 1});
  EXPECT_TRUE(near(db.values(), values(b)));
}

TEST(Concat, FollowsAResizeOfItsAxis) {
  const gr::Var a = gr::input({1});
  const gr::Var b = line({0, 0});
  const gr::Var dy = gr::input({3});
  const gr::Var db = gr::grad(gr::concat({a, b}), b, dy);
  a.resize({3});
  dy.resize({5});
  a.write<float>();
  std::ranges::copy(ramp(5), dy.write<double>().begin());
  EXPECT_TRUE(near(values(db), {3, 4}));
}

TEST(Concat, KeepsEveryBitOfItsInputs) {
  const std::int64_t large = Limits::max() - 1;
  const gr::Tensor y = gr::ops::concat({tensor({1}, {7}, {}, u8), gr::Tensor::wrap(&large, {1})});
  EXPECT_EQ(y.data<std::int64_t>()[0], 7);
  EXPECT_EQ(y.data<std::int64_t>()[1], large);
  EXPECT_EQ(gr::ops::concat({tensor({1}, {1}, {}, f16), tensor({1}, {1}, {}, bf16)}).dtype(), f32);
}

TEST(Split, CutsBySizesByPartsOrByItsOutputs) {
  const gr::Tensor x = tensor({5}, ramp(5));
  const std::vector<gr::Tensor> thirds = gr::ops::split(x, {}, {.parts = 3});
  ASSERT_EQ(thirds.size(), 3U);
  EXPECT_TRUE(near(thirds[1].values(), {2, 3}));
  EXPECT_TRUE(near(thirds[2].values(), {4}));
  EXPECT_TRUE(near(gr::ops::split(x, {}, {.sizes = {4, 0, 1}})[2].values(), {4}));

  const gr::Tensor head = filled(gr::Spec({2}, f16), 10);
  EXPECT_TRUE(near(gr::ops::split(x, {gr::accumulate(head), gr::Shape{3}})[1].values(), {2, 3, 4}));
  EXPECT_TRUE(near(head.values(), {10, 11}));
}

TEST(Split, ChecksEveryPartBeforeItWrites) {
  const gr::Tensor x = tensor({4}, ramp(4));
  const gr::Tensor head = filled(gr::Spec({2}), 7);
  const std::array<float, 2> fixed{};
  const auto split = [&](const std::vector<gr::Output>& ys, const gr::SplitOptions& options) {
    return [=] { gr::ops::split(x, ys, options); };
  };
  EXPECT_TRUE(fails(split({}, {}), {"split", "either sizes or"}));
  EXPECT_TRUE(fails(split({}, {.sizes = {4}, .parts = 1}), {"either sizes or"}));
  EXPECT_TRUE(fails(split({}, {.sizes = {1, 2}}), {"add up to 3", "expected 4"}));
  EXPECT_TRUE(fails(split({}, {.sizes = {-1, 5}}), {"sizes holds -1"}));
  EXPECT_TRUE(fails(split({head}, {.parts = 2}), {"got 1 outputs", "expected 2"}));
  EXPECT_TRUE(fails(split({head, gr::make()}, {}), {"needs a shape"}));
  EXPECT_TRUE(fails(split({head, gr::Shape{3}}, {.parts = 2}), {"y has shape [3]"}));
  EXPECT_TRUE(fails(split({head, head}, {}), {"ys[1] overlaps"}));
  EXPECT_TRUE(fails(split({head, gr::Tensor::wrap(fixed.data(), {2})}, {}), {"ys[1]", "const"}));
  EXPECT_TRUE(near(head.values(), {7, 7}));
}

TEST(Pad, HasThreeModes) {
  const gr::Var x = line({1, 2, 3});
  const gr::Var constant = gr::pad(x, {.before = 2, .after = -1, .value = 9});
  EXPECT_TRUE(near(values(constant), {9, 9, 1, 2}));
  EXPECT_TRUE(near(slope(constant, x), {3, 4, 0}));
  const gr::Var reflected = gr::pad(x, {.before = 2, .after = 1, .mode = gr::PadMode::reflect});
  EXPECT_TRUE(near(values(reflected), {3, 2, 1, 2, 3, 2}));
  EXPECT_TRUE(near(slope(reflected, x), {3, 12, 6}));
  const gr::Var repeated = gr::pad(x, {.before = 1, .after = 2, .mode = gr::PadMode::replicate});
  EXPECT_TRUE(near(values(repeated), {1, 1, 2, 3, 3, 3}));
  EXPECT_TRUE(near(slope(repeated, x), {3, 3, 15}));
}

TEST(Pad, TakesTheLastAxesUnlessTold) {
  const gr::Var x = gr::input({2, 3, 4});
  EXPECT_EQ(gr::pad(x, {.before = {1, 2}, .after = 1}).shape(), gr::Shape({2, 5, 7}));
  EXPECT_EQ(gr::pad(x, {.axes = {0, 1}, .after = 1}).shape(), gr::Shape({3, 4, 4}));
}

TEST(Gather, PicksAndAddsUpRepeats) {
  const gr::Var x = gr::parameter(tensor({2, 3}, ramp(6)));
  const gr::Var y = gr::gather(x, indices({2, 2}, {2, 0, -1, 2}), 1);
  EXPECT_EQ(y.shape(), gr::Shape({2, 2, 2}));
  EXPECT_TRUE(near(values(y), {2, 0, 2, 2, 5, 3, 5, 5}));
  EXPECT_TRUE(near(slope(y, x), {2, 0, 8, 6, 0, 20}));
  EXPECT_EQ(gr::gather(x, indices({}, {1})).shape(), gr::Shape({3}));
}

TEST(Gather, NamesAnIndexOutOfRangeBeforeItWrites) {
  const gr::Tensor x = filled(gr::Spec({3}), 7);
  const gr::Tensor y = filled(gr::Spec({2, 2}), 8);
  EXPECT_TRUE(fails([&] { gr::ops::gather(x, tensor({2, 2}, {0, 1, 3, 0}, {}, i32), y); },
                    {"gather", "indices[1, 0] is 3", "-3 to 2"}));
  EXPECT_TRUE(fails([&] { gr::ops::gather_backward(y, tensor({2, 2}, {0, -4, 1, 0}, {}, i64), x); },
                    {"gather_backward", "indices[0, 1] is -4"}));
  EXPECT_TRUE(near(x.values(), Values(3, 7)));
  EXPECT_TRUE(near(y.values(), Values(4, 8)));
}

TEST(Gather, TakesLongRowsAndManyRepeats) {
  EXPECT_TRUE(agrees("gather x=5x2100 indices=20:u8"));
  EXPECT_TRUE(agrees("gather_backward dy=20x2100 indices=20:i32 dx=9x2100"));
  EXPECT_TRUE(agrees(
      "gather_backward dy=50000x2 indices=50000:i64 dx=1x2 dy~uniform:1,1.01 precision=high"));
}

TEST(Slicing, RejectsInvalidArguments) {
  EXPECT_TRUE(rejects("slice x=4 step=0", {"step is [0]"}));
  EXPECT_TRUE(rejects("slice x=4 begin=1,1", {"for 2 axes", "[4]"}));
  EXPECT_TRUE(rejects("slice x=4x4x4 begin=1,1 end=2,2,2", {"begin is [1, 1]", "3 axes"}));
  EXPECT_TRUE(rejects("slice x=4x4 axes=2", {"axis"}));
  EXPECT_TRUE(rejects("slice_backward dy=3 dx=4 begin=2", {"dy has shape [3]", "[2]"}));
  EXPECT_TRUE(rejects("concat", {"x is missing"}));
  EXPECT_TRUE(rejects("concat x=2x3 x=2x4", {"x[1] has shape [2, 4]", "[2, 3]"}));
  EXPECT_TRUE(rejects("concat x=2x3 x=2", {"x[1] has shape [2]"}));
  EXPECT_TRUE(rejects("concat x=2 x=2:i32", {"f32 and i32"}));
  EXPECT_TRUE(rejects("concat_backward dy=4 earlier=3 dx=2", {"dx ends at 5"}));
  EXPECT_TRUE(rejects("pad x=3 before=-2 after=-2", {"remove more"}));
  EXPECT_TRUE(rejects("pad x=3 after=3 mode=reflect", {"is 3", "less than its extent"}));
  EXPECT_TRUE(rejects("pad x=0 after=1 mode=replicate", {"empty"}));
  EXPECT_TRUE(rejects("gather x=3 indices=2", {"indices is f32"}));
  EXPECT_TRUE(rejects("gather x=0 indices=2:i32", {"is empty"}));
  EXPECT_TRUE(rejects("gather x=3 indices=2:i32 axis=1", {"axis"}));
}

gr::Shape draw_shape(Draw& draw, std::int64_t least) {
  gr::Shape shape = draw.dims(static_cast<int>(draw.between(1, 4)), least, 6);
  shape[draw.between(0, shape.size() - 1)] = draw.between(1, 20);
  return shape;
}

gr::DType draw_any_type(Draw& draw) {
  return draw.one_in(3) ? draw.one_of({i32, i64, u8}) : draw.dtype();
}

/// Checks an operator and its backward pass, which take `extra` as a second input.
void expect_agreement(Draw& draw, const std::string& op, const gr::Shape& shape,
                      const std::any& options, const gr::Spec& extra = {}) {
  const auto drawn = [&](const std::string& name, const gr::Spec& first, const gr::Output& output) {
    gr::Problem problem{name, {first}, {output}, options};
    if (extra) problem.inputs.push_back(extra);
    return draw.with_outputs(problem, draw.dtype());
  };
  const gr::check::Case forward = drawn(op, draw.spec(shape, draw_any_type(draw)), {});
  EXPECT_TRUE(agrees(forward));
  const gr::Spec dy = draw.spec(*forward.problem.outputs[0].shape, draw.dtype());
  EXPECT_TRUE(agrees(drawn(op + "_backward", dy, shape)));
}

TEST(Slice, AgreesWithTheReference) {
  for_all(60, [](Draw& draw) {
    const gr::Shape shape = draw_shape(draw, 0);
    gr::SliceOptions options{.axes = draw.permutation(shape.size()), .step = gr::Ints()};
    for (const std::int64_t axis : options.axes) {
      const std::int64_t low = draw.between(-shape[axis] - 2, -shape[axis] / 2 - 1);
      const std::int64_t high = draw.between(shape[axis] / 2, shape[axis] + 1);
      options.step.push_back(draw.one_of({1, 1, 2, 3, -1, -2}));
      options.begin.push_back(options.step.back() > 0 ? low : high);
      options.end.push_back(options.step.back() > 0 ? high : low);
    }
    expect_agreement(draw, "slice", shape, options);
  });
}

TEST(Concat, AgreesWithTheReference) {
  for_all(60, [](Draw& draw) {
    gr::Shape shape = draw_shape(draw, 1);
    const gr::ConcatOptions options{draw.between(0, shape.size() - 1)};
    const gr::DType dtype = draw_any_type(draw);
    std::vector<gr::Spec> xs(draw.between(1, 4));
    for (gr::Spec& x : xs) {
      shape[options.axis] = draw.between(0, 9);
      x = draw.spec(shape, dtype);
    }
    const gr::check::Case forward = draw.with_outputs({"concat", xs, {}, options}, draw.dtype());
    EXPECT_TRUE(agrees(forward));
    if (!gr::is_floating(dtype)) return;
    xs.pop_back();
    xs.insert(xs.begin(), draw.spec(*forward.problem.outputs[0].shape, dtype));
    EXPECT_TRUE(agrees(draw.with_outputs({"concat_backward", xs, {shape}, options}, dtype)));
  });
}

TEST(Pad, AgreesWithTheReference) {
  using enum gr::PadMode;
  for_all(60, [](Draw& draw) {
    const gr::PadMode mode = draw.one_of({constant, reflect, replicate});
    const gr::Shape shape = draw_shape(draw, mode == constant ? 0 : 1);
    gr::PadOptions options{.before = gr::Ints(), .after = gr::Ints(), .mode = mode, .value = 2};
    for (const std::int64_t extent : shape) {
      const std::int64_t most = mode == reflect ? std::min<std::int64_t>(extent - 1, 3) : 3;
      options.before.push_back(draw.between(-extent / 2, most));
      options.after.push_back(draw.between(-extent / 2, most));
    }
    expect_agreement(draw, "pad", shape, options);
  });
}

TEST(Gather, AgreesWithTheReference) {
  for_all(60, [](Draw& draw) {
    const gr::Shape shape = draw_shape(draw, 1);
    const gr::Shape picks = draw.dims(static_cast<int>(draw.between(0, 2)), 0, 6);
    expect_agreement(draw, "gather", shape, gr::GatherOptions{draw.between(-shape.size(), 0)},
                     draw.spec(picks, draw.one_of({i32, i64, u8})));
  });
}

}  // namespace
}  // namespace test
