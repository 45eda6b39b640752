#include <gradine/operation.h>

#include "support/testing.h"

namespace test {
namespace {

using gr::DType;
using gr::Spec;
using gr::Var;
using Names = std::vector<std::string>;

void write(const Var& leaf, const Values& values) {
  std::ranges::copy(values, leaf.write<float>().begin());
}

/// Records the operators that are planned and run.
class Graph : public testing::Test {
 protected:
  Names planned() { return std::exchange(planned_, {}); }
  Names ran() { return std::exchange(ran_, {}); }

 private:
  void hear(const gr::Event& event) {
    const std::string_view op = event.problem.substr(0, event.problem.find(' '));
    (event.kind == gr::Event::Kind::plan ? planned_ : ran_).emplace_back(op);
  }

  Names planned_;
  Names ran_;
  gr::Scope scope_{{.observer = [this](const gr::Event& event) { hear(event); }}};
};

TEST_F(Graph, KnowsShapesWithoutComputing) {
  const Var y = gr::conv(gr::input({2, 3, 9, 9}), gr::input({5, 3, 3, 3}), {}, {.stride = 2});
  EXPECT_EQ(y.shape(), gr::Shape({2, 5, 4, 4}));
  EXPECT_EQ(ran(), Names());
  EXPECT_TRUE(
      fails([] { gr::conv(gr::input({2, 3, 9, 9}), gr::input({5, 4, 3, 3})); }, {"conv: x has 3"}));
}

TEST_F(Graph, AWriteInvalidatesExactlyWhatDependsOnIt) {
  const Var a = gr::input({2});
  const Var b = gr::input({2});
  const Var y = gr::relu(a) + gr::sum(b);
  write(a, {-1, 2});
  write(b, {10, 20});
  EXPECT_EQ(y.read<float>()[1], 32);
  EXPECT_EQ(ran(), Names({"relu", "sum", "add"}));
  EXPECT_EQ(planned().size(), 3U);

  EXPECT_EQ(y.read<float>()[0], 30);
  EXPECT_EQ(ran(), Names());

  b.write<float>()[0] = 100;
  EXPECT_EQ(y.read<float>()[1], 122);
  EXPECT_EQ(ran(), Names({"sum", "add"}));
  EXPECT_EQ(planned(), Names());
}

TEST_F(Graph, AResizePlansOnlyWhatChanges) {
  const Var a = gr::input({2});
  const Var b = gr::input({2});
  const Var y = gr::relu(a) + gr::sum(b);
  write(a, {-1, 2});
  write(b, {10, 20});
  y.read<float>();
  planned();
  ran();

  b.resize({3});
  EXPECT_TRUE(fails([&] { y.read<float>(); }, {"[3]", "before it was written"}));
  write(b, {1, 2, 3});
  EXPECT_EQ(y.read<float>()[1], 8);
  EXPECT_EQ(ran(), Names({"sum", "add"}));
  EXPECT_EQ(planned(), Names({"sum"}));
}

TEST_F(Graph, GradientsAreBuiltOnlyForInputsThatNeedThem) {
  const Var x = gr::input({1, 2, 4});
  const Var w = gr::input({3, 2, 2});
  x.write<float>();
  gr::grad(gr::sum(gr::conv(x, w)), w).storage();
  const Names ops = ran();
  EXPECT_EQ(std::ranges::count(ops, "conv_backward_weights"), 1);
  EXPECT_EQ(std::ranges::count(ops, "conv_backward_data"), 0);
  EXPECT_EQ(std::ranges::count(ops, "conv"), 0);
}

TEST(Var, GradientsFollowAResize) {
  const Var a = gr::input({2});
  const Var b = gr::input({2});
  const Var y = gr::sum(gr::relu(gr::relu(a) + b));
  const std::vector<Var> slopes = gr::grad(y, {a, b});
  write(a, {1, -1});
  write(b, {1, 1});
  EXPECT_TRUE(near(values(slopes[0]), {1, 0}));
  EXPECT_TRUE(near(values(slopes[1]), {1, 1}));

  b.resize({3});
  EXPECT_TRUE(fails([&] { y.shape(); }, {"add: ", "broadcast"}));
  b.resize({3, 1});
  write(b, {1, 1, -5});
  EXPECT_TRUE(near(values(slopes[0]), {2, 0}));
  EXPECT_TRUE(near(values(slopes[1]), {2, 2, 0}));
}

TEST(Var, ReadsAndWritesInLogicalOrderWhateverTheStorage) {
  const Var x = gr::input({1, 3, 1, 2}, DType::bf16, "nChw4c");
  write(x, {0, 1, 2, 3, 4, 257});
  x.write<float>()[0] = 9;
  x.write<double>()[1] = 8;
  EXPECT_TRUE(near(values(x), {9, 8, 2, 3, 4, 256}));
  EXPECT_EQ(x.read<float>()[5], 256);
  EXPECT_EQ(static_cast<float>(x.storage().data<gr::BFloat16>()[1]), 2);
  EXPECT_FALSE(x.storage().writable());
  x.mutable_storage().mutable_data<gr::BFloat16>()[4] = gr::BFloat16(7);
  EXPECT_EQ(x.read<float>()[1], 7);
}

TEST(Var, BindsTheCallersMemory) {
  std::array<float, 3> data{1, 2, 3};
  const Var x = gr::input({1});
  const Var y = gr::sum(x);
  x.bind(gr::Tensor::wrap(data.data(), {3}));
  EXPECT_EQ(x.read<float>().data(), data.data());
  EXPECT_TRUE(near(values(y), {6}));
  data[0] = 11;
  x.bind(gr::Tensor::wrap(std::as_const(data).data(), {3}));
  EXPECT_TRUE(near(values(y), {16}));
  EXPECT_TRUE(fails([&] { x.write<float>(); }, {"const memory"}));
}

TEST(Var, OnlyLeavesChange) {
  const gr::Tensor source = tensor({1}, {5});
  const Var fixed = gr::constant(source);
  const Var weight = gr::parameter(source);
  *source.mutable_data<float>() = 6;
  EXPECT_TRUE(near(values(fixed + weight), {10}));
  EXPECT_TRUE(fails([&] { fixed.write<float>(); }, {"a constant"}));
  EXPECT_TRUE(fails([&] { gr::relu(fixed).write<float>(); }, {"result of relu"}));
  EXPECT_TRUE(fails([&] { weight.resize({2}); }, {"only an input"}));
  EXPECT_TRUE(fails([&] { weight.bind(tensor({2}, {1, 2})); }, {"[2]", "[1]"}));
  EXPECT_TRUE(fails([] { Var().shape(); }, {"empty Var"}));
  EXPECT_TRUE(fails([] { gr::relu(Var()); }, {"relu: x is missing"}));
}

TEST(Var, AScopeSetsThePrecisionOfItsExpressionsAndTheirGradients) {
  const Var w = gr::parameter(tensor({1}, {257}));
  Var inside;
  {
    const gr::Scope scope({.precision = gr::Precision::bf16});
    inside = gr::relu(w);
  }
  EXPECT_TRUE(near(values(inside), {256}));
  EXPECT_EQ((inside + w).dtype(), DType::bf16);
  EXPECT_EQ(gr::relu(w).dtype(), DType::f32);
  EXPECT_EQ(gr::grad(inside, w).dtype(), DType::f32);
}

TEST(Var, MovingElementsKeepsTheirTypeAtSixteenBits) {
  const gr::Scope scope({.precision = gr::Precision::bf16});
  // Coordinates of boxes, for instance, which bf16 would round to 256.
  const Var x = gr::constant(tensor({1, 1}, {257}));
  const Var first = gr::constant(tensor({1}, {0}, {}, DType::i32));
  for (const Var& moved : {gr::reshape(x, {1}), gr::permute(x, {1, 0}), gr::to_layout(x, "nc"),
                           gr::concat({x}), gr::gather(x, first), gr::detach(x)}) {
    EXPECT_TRUE(near(values(moved), {257})) << gr::operation_of(moved).op;
  }
}

TEST(Var, TellsDetachFromACopy) {
  const Var x = gr::input({2});
  EXPECT_EQ(gr::operation_of(gr::detach(x)).op, "detach");
  EXPECT_EQ(gr::operation_of(gr::cast(x, DType::f64)).op, "reorder");
}

TEST(Grad, IsZeroForAnOutputBesideTheOneThatIsUsed) {
  const Var x = gr::parameter(tensor({1, 2}, {1, 3}));
  const Var y = gr::sum(gr::layer_norm(x, {}, {}));
  const std::vector<Var> operands = gr::operation_of(gr::grad(y, x)).operands;
  const auto mean = std::ranges::find_if(operands, [](const Var& operand) {
    return operand && gr::operation_of(operand).output == 1;
  });
  ASSERT_NE(mean, operands.end());
  EXPECT_TRUE(near(values(*mean), {2}));
  EXPECT_TRUE(near(values(gr::grad(y, *mean)), {0}));
}

TEST(Grad, SumsOverPathsAndTakesAGivenGradient) {
  const Var x = gr::parameter(tensor({2}, {1, -1}));
  const Var hidden = gr::relu(x);
  const Var y = hidden + hidden + x + gr::detach(x);
  const Var dy = gr::input({2});
  const std::vector<Var> slopes = gr::grad(y, {x, hidden, y, gr::input({3})}, dy);
  write(dy, {1, 10});
  EXPECT_TRUE(near(values(slopes[0]), {3, 10}));
  EXPECT_TRUE(near(values(slopes[1]), {2, 20}));
  EXPECT_TRUE(near(values(slopes[2]), {1, 10}));
  EXPECT_TRUE(near(values(slopes[3]), {0, 0, 0}));
  write(dy, {2, 0});
  EXPECT_TRUE(near(values(slopes[0]), {6, 0}));
}

TEST(Grad, MayBeAskedForAfterTheForwardPassHasRun) {
  const Var x = gr::parameter(tensor({1, 1, 4}, {1, 5, 7, 2}));
  const Var y = gr::sum(gr::to_layout(gr::max_pool(x, {.kernel = 2}), "ncw"));
  EXPECT_TRUE(near(values(y), {12}));
  EXPECT_TRUE(near(values(gr::grad(y, x)), {0, 1, 1, 0}));
  write(x, {9, 5, 7, 8});
  EXPECT_TRUE(near(values(y), {17}));
}

TEST(Grad, RefusesWhatHasNoGradient) {
  const Var x = gr::input({2});
  EXPECT_TRUE(fails([&] { gr::grad(x, x); }, {"y has shape [2]", "dy"}));
  EXPECT_TRUE(fails([&] { gr::grad(x, x, gr::input({3})); }, {"dy has shape [3]"}));
  EXPECT_TRUE(fails([&] { gr::grad(gr::sum(x), gr::input({2}, DType::i32)); }, {"x is i32"}));
  const Var mean = gr::make_expression("layer_norm", {x}, {}, {{}, gr::make()}).at(1);
  EXPECT_TRUE(fails<gr::Unsupported>([&] { gr::grad(mean, x); }, {"output mean of layer_norm"}));
}

}  // namespace
}  // namespace test
