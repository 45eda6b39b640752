// The operators' schemas, and what is made from them in C++.
#include <gradine/operation.h>
#include <gradine/schema.h>

#include "support/testing.h"

namespace test {
namespace {

bool has_port(const std::vector<gr::Port>& ports, std::string_view name) {
  return std::ranges::count(ports, name, &gr::Port::name) > 0;
}

TEST(Schema, GivesTheTypesAndDefaultsOfOptions) {
  using enum gr::OptionSchema::Type;
  const auto option = [](std::string_view op, std::string_view name) {
    return *std::ranges::find(gr::schema_of(op).options, name, &gr::OptionSchema::name);
  };
  const auto is = [](const gr::OptionSchema& given, gr::OptionSchema::Type type,
                     const std::optional<std::string>& value) {
    return given.type == type && given.default_value == value;
  };
  EXPECT_TRUE(is(option("conv", "stride"), ints, "1"));
  EXPECT_TRUE(is(option("conv", "padding"), padding, "0"));
  EXPECT_TRUE(is(option("avg_pool", "count_padding"), boolean, "true"));
  EXPECT_TRUE(is(option("avg_pool", "divisor"), integer, {}));
  EXPECT_TRUE(is(option("clip", "min"), real, "-inf"));
  EXPECT_TRUE(is(option("resize", "scale"), scales, {}));
  EXPECT_TRUE(is(option("gelu", "form"), choice, "erf"));
  EXPECT_EQ(option("gelu", "form").choices, (std::vector<std::string_view>{"erf", "tanh"}));
  EXPECT_TRUE(fails([] { gr::schema_of("chain"); }, {"no operator 'chain'"}));
}

TEST(Schema, IsCompleteForEveryOperator) {
  for (const std::string& name : gr::info().operators) {
    SCOPED_TRACE(name);
    const gr::Schema& schema = gr::schema_of(name);
    EXPECT_FALSE(schema.doc.kernel.empty());
    EXPECT_EQ(name.substr(0, name.find("_backward")),
              schema.backward_of.empty() ? name : schema.backward_of);
    EXPECT_EQ(schema.backward_of.empty(), name.find("_backward") == std::string::npos);
    for (const gr::OptionSchema& option : schema.options) {
      EXPECT_NE(option.type, gr::OptionSchema::Type::other) << option.name;
    }
    for (const gr::GradientCall& call : schema.gradient) {
      EXPECT_LE(call.inputs.size(), gr::schema_of(call.op).inputs.size());
      EXPECT_EQ(call.outputs.size(), gr::schema_of(call.op).outputs.size());
      for (const std::string_view output : call.outputs) {
        EXPECT_TRUE(has_port(schema.inputs, output.substr(1))) << output;
      }
    }
  }
}

TEST(Schema, SaysWhichOutputsNeedAShape) {
  for (const std::string& example : gr::check::examples()) {
    const gr::Problem problem = gr::check::Case(example).problem;
    const std::vector<gr::Spec> planned = gr::Plan(problem).outputs();
    EXPECT_EQ(gr::infer_outputs(problem), planned) << example;
    // Without options, a reshape takes the shape of its output.
    if (problem.op == "reshape") continue;
    for (std::size_t i = 0; i < planned.size(); ++i) {
      if (!planned[i]) continue;
      gr::Problem shapeless = problem;
      shapeless.outputs[i] = gr::make();
      if (gr::schema_of(problem.op).outputs[i].needs_shape) {
        EXPECT_TRUE(fails([&] { gr::infer_outputs(shapeless); }, {"shape"})) << example;
      } else {
        EXPECT_EQ(gr::infer_outputs(shapeless)[i].shape(), planned[i].shape()) << example;
      }
    }
  }
}

TEST(Schema, ParsesOptions) {
  const auto options = std::any_cast<gr::ConvOptions>(gr::parse_options("conv", " stride=2,1\n"));
  EXPECT_EQ(options.stride, gr::Ints({2, 1}));
  EXPECT_EQ(options.groups, 1);
  EXPECT_FALSE(gr::parse_options("relu", "").has_value());
  const auto refuses = [](const char* op, const char* words, std::string_view message) {
    return fails([&] { gr::parse_options(op, words); }, {op, message});
  };
  EXPECT_TRUE(refuses("conv", "strid=2", "'strid' is none of stride, padding"));
  EXPECT_TRUE(refuses("conv", "stride", "expected NAME=VALUE"));
  EXPECT_TRUE(refuses("conv", "groups=1 groups=2", "groups is given twice"));
  EXPECT_TRUE(refuses("gelu", "form=fast", "'fast' is none of erf, tanh"));
  EXPECT_TRUE(refuses("relu", "slope=1", "it has no options"));
}

TEST(Schema, MakesAnExpressionByName) {
  const gr::Var x = gr::parameter(tensor({1, 2, 1, 1}, {-2, 3}));
  const gr::Var y = gr::make_expression("leaky_relu", {x}, gr::LeakyReluOptions{0.5}).at(0);
  EXPECT_TRUE(near(values(y), {-1, 3}));
  EXPECT_TRUE(near(values(gr::grad(gr::sum(y), x)), {0.5, 1}));
  EXPECT_EQ(gr::make_expression("max_pool", {x}, gr::MaxPoolOptions{.kernel = 1}).size(), 1U);

  const gr::Var image = gr::input({1, 2, 3, 3});
  const gr::Var w = gr::input({4, 2, 1, 1});
  EXPECT_EQ(gr::make_expression("conv", {image, w}).at(0).spec(), gr::conv(image, w).spec());
  EXPECT_TRUE(fails([&] { gr::make_expression("conv", {image, w}, gr::GeluOptions()); },
                    {"another operator's"}));
  EXPECT_TRUE(fails([&] { gr::make_expression("resize", {image, w}); }, {"got 2 inputs"}));
}

}  // namespace
}  // namespace test
