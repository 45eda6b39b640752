// The compiler gives a linear layer the activations around it as epilogues.
#include "support/programs.h"

namespace test {
namespace {

TEST(LinearFusion, TakesAnActivationAndItsGradient) {
  using Activation = gr::Var (*)(const gr::Var&);
  for (const Activation activation : std::array<Activation, 3>{
           gr::relu, gr::silu, [](const gr::Var& x) { return gr::gelu(x); }}) {
    const gr::Var x = gr::parameter(random(gr::Spec({2, 5, 6}), 1));
    const gr::Var up = gr::parameter(random(gr::Spec({9, 6}), 2));
    const gr::Var down = gr::parameter(random(gr::Spec({4, 9}), 3));
    const gr::Var y = gr::linear(activation(gr::linear(x, up)), down);
    const std::vector<gr::Var> outputs = with_gradients(gr::mean(y * y), {x, up, down});
    const gr::Program program(outputs);
    program.run();
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      EXPECT_TRUE(near(program.output(i).values(), values(outputs[i]), 1e-5));
    }
    const Names operators = operators_of(program);
    EXPECT_EQ(std::ranges::count(operators, "linear_and"), 1);
    EXPECT_EQ(std::ranges::count(operators, "linear_backward_and"), 1);
  }
}

}  // namespace
}  // namespace test
