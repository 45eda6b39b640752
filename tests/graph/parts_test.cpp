// The gradients of many parts of one tensor.
#include "support/property.h"

namespace test {
namespace {

/// The sum of the parts' elements, each with a weight of its own: the gradient is exact.
gr::Var weighted_sum(const std::vector<gr::Var>& parts) {
  gr::Var total = gr::constant(0);
  for (double weight = 1; const gr::Var& part : parts)
    total = total + gr::sum(part * part) * weight++;
  return total;
}

/// The gradient of all parts at once is the sum of those of each alone, also after a resize.
void expect_sum_of_single_gradients(const gr::Var& x, const std::vector<gr::Var>& parts,
                                    const gr::Shape& resized) {
  const gr::Var together = gr::grad(weighted_sum(parts), x);
  gr::Var singly = gr::constant(0);
  for (double weight = 1; const gr::Var& part : parts) {
    singly = singly + gr::grad(gr::sum(part * part), x) * weight++;
  }
  const gr::Program program({together});
  for (const gr::Shape& shape : {x.shape(), resized}) {
    x.resize(shape);
    std::ranges::copy(ramp(shape.product(), 1), x.write<float>().begin());
    program.run();
    EXPECT_TRUE(near(values(together), values(singly)));
    EXPECT_TRUE(near(program.output(0).values(), values(singly)));
  }
}

TEST(Parts, SlicesOfAnyKindAddUp) {
  for_all(30, [](Draw& draw) {
    const gr::Var x = gr::input({6, 2, 7}, gr::DType::f32, draw.one_of({"ncw", "nwc", "nCw4c"}));
    std::vector<gr::Var> parts(draw.between(2, 12));
    for (gr::Var& part : parts) {
      gr::SliceOptions options{.axes = draw.one_of({0, 2, -1}), .step = draw.one_of({1, 1, 1, -2})};
      const std::int64_t begin = draw.between(-8, 8);
      if (!draw.one_in(6)) options.begin = begin;
      if (!draw.one_in(6)) options.end = begin + draw.between(-1, 3);
      part = gr::slice(x, options);
    }
    expect_sum_of_single_gradients(x, parts, {draw.between(0, 9), 3, draw.between(1, 9)});
  });
}

TEST(Parts, GathersOfAnyRankAddUp) {
  for_all(15, [](Draw& draw) {
    const gr::Var x = gr::input({3, 4, 3});
    std::vector<gr::Var> parts(draw.between(2, 6));
    for (gr::Var& part : parts) {
      const gr::Shape shape = draw.dims(static_cast<int>(draw.between(0, 2)), 0, 3);
      Values picks(shape.product());
      for (double& pick : picks) pick = static_cast<double>(draw.between(-3, 2));
      const gr::DType dtype = draw.one_of({gr::DType::i32, gr::DType::i64});
      part = gr::gather(x, gr::constant(tensor(shape, picks, {}, dtype)), draw.one_of({0, 1, -1}));
    }
    expect_sum_of_single_gradients(x, parts, {5, 3, 4});
  });
}

TEST(Parts, OfAWideConcatFindTheirPlacesAfterAResize) {
  for (const int count : {16, 17, 300}) {
    std::vector<gr::Var> xs;
    std::vector<gr::Var> trained;
    for (int i = 0; i < count; ++i) {
      xs.push_back(gr::input({i % 4}));
      if (i % 3 != 0) trained.push_back(xs.back());
    }
    const gr::Var y = gr::concat(xs);
    const std::vector<gr::Var> slopes = gr::grad(y, trained, y);
    xs[0].resize({5});
    for (double first = 0; const gr::Var& x : xs) {
      std::ranges::copy(ramp(x.shape()[0], first += 10), x.write<float>().begin());
    }
    const gr::Program program(slopes);
    program.run();
    for (std::size_t i = 0; i < slopes.size(); ++i) {
      EXPECT_EQ(values(slopes[i]), values(trained[i])) << i << " of " << count;
      EXPECT_EQ(program.output(i).values(), values(trained[i])) << i << " of " << count;
    }
  }
}

TEST(Parts, OfASplitRefuseAResizeOfItsAxis) {
  const gr::Var x = gr::input({4, 3});
  const gr::Var half = gr::split(x, {.parts = 2})[1];
  const gr::Var slope = gr::grad(gr::sum(half), x);
  x.resize({4, 1});
  EXPECT_EQ(values(slope), Values({0, 0, 1, 1}));
  x.resize({6, 1});
  for (const gr::Var& var : {half, slope}) {
    EXPECT_TRUE(fails([&] { var.shape(); }, {"split", "from 4 to 6"}));
  }
  x.resize({4, 2});
  EXPECT_EQ(half.shape(), gr::Shape({2, 2}));
}

}  // namespace
}  // namespace test
