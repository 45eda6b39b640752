// What holds for every operator, tried on its own examples.
#include <set>

#include "support/testing.h"

namespace test {
namespace {

class EveryOperator : public testing::TestWithParam<std::string> {
 protected:
  static std::vector<gr::check::Case> examples() {
    std::vector<gr::check::Case> cases;
    for (const std::string& example : gr::check::examples()) {
      if (example.starts_with(GetParam() + " ")) cases.emplace_back(example);
    }
    return cases;
  }
};

gr::check::Case in_type(gr::check::Case what, gr::DType dtype) {
  for (gr::Spec& spec : what.problem.inputs) {
    if (spec && gr::is_floating(spec.dtype())) spec = gr::Spec(spec.shape(), dtype, spec.layout());
  }
  for (gr::Output& output : what.problem.outputs) {
    if (output.dtype && gr::is_floating(*output.dtype)) output.dtype = dtype;
  }
  return what;
}

TEST_P(EveryOperator, AgreesWithTheReferenceInEveryType) {
  for (const gr::check::Case& what : examples()) {
    EXPECT_TRUE(agrees(what));
    for (const gr::DType dtype : {gr::DType::f64, gr::DType::f16, gr::DType::bf16}) {
      EXPECT_TRUE(agrees(in_type(what, dtype)));
    }
  }
}

TEST_P(EveryOperator, HasExamplesThatReachEachImplementationAndItsGradient) {
  std::set<std::string> all;
  std::set<std::string> reached;
  for (const gr::check::Case& what : examples()) {
    for (const gr::Candidate& candidate :
         gr::implementations(what.problem, {.precision = what.precision})) {
      all.insert(candidate.name);
      if (candidate.declined.empty()) reached.insert(candidate.name);
    }
    if (gr::check::has_gradient(what)) EXPECT_TRUE(differentiates(what));
    EXPECT_EQ(gr::check::Case(what.to_string()).to_string(), what.to_string());
  }
  EXPECT_GT(reached.size(), 1U);
  EXPECT_EQ(reached, all);
}

INSTANTIATE_TEST_SUITE_P(, EveryOperator, testing::ValuesIn(gr::info().operators),
                         [](const auto& op) { return op.param; });

}  // namespace
}  // namespace test
