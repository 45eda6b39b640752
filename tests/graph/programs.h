// What the tests of programs share.
#pragma once

#include "support/testing.h"

namespace test {

using Names = std::vector<std::string>;

/// A parameter of normal values in f64.
inline gr::Var drawn(const gr::Shape& shape, std::uint64_t seed, const gr::Layout& layout = {}) {
  return gr::parameter(random(gr::Spec(shape, gr::DType::f64, layout), seed));
}

inline Names operators_of(const gr::Program& program) {
  Names names;
  for (const gr::Program::Kernel& kernel : program.kernels()) {
    names.push_back(kernel.problem.substr(0, kernel.problem.find(' ')));
  }
  return names;
}

/// A run gives what reading each expression gives.
inline Result agrees_with_reading(const gr::Program& program, const std::vector<gr::Var>& outputs) {
  program.run();
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (program.output(i).spec() != outputs[i].spec()) {
      return testing::AssertionFailure() << "output " << i << " has another spec";
    }
    if (Result result = near(program.output(i).values(), values(outputs[i]), 1e-9); !result) {
      return result << " in output " << i;
    }
  }
  return testing::AssertionSuccess();
}

inline std::vector<gr::Var> with_gradients(const gr::Var& loss,
                                           const std::vector<gr::Var>& parameters) {
  std::vector<gr::Var> outputs = gr::grad(loss, parameters);
  outputs.insert(outputs.begin(), loss);
  return outputs;
}

}  // namespace test
