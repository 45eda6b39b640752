// Runs any of the six region operators, forward and backward, from a problem string.
#pragma once

#include <cmath>
#include <map>
#include <sstream>

#include "support/testing.h"

namespace test::regions {

using gr::DType;
using std::int64_t;

inline constexpr std::array kOperators{"roi_align",   "roi_pool",        "ps_roi_align",
                                       "ps_roi_pool", "deform_roi_pool", "deform_ps_roi_pool"};

template <class... Parts>
std::string words(const Parts&... parts) {
  std::ostringstream stream;
  (stream << ... << parts);
  return stream.str();
}

inline gr::Tensor boxes(const Values& rows, DType dtype = DType::f32) {
  return tensor({std::ssize(rows) / 5, 5}, rows, {}, dtype);
}

/// One of the six operators with its options, and both of its kernels.
struct Pooling {
  explicit Pooling(const std::string& string) : problem(gr::check::Case(string).problem) {}

  bool deformable() const { return problem.op.starts_with("deform"); }
  /// True if the forward kernel has a second output for the backward one.
  bool saves() const { return problem.op == "roi_pool" || problem.op == "deform_ps_roi_pool"; }

  template <class Item>
  std::vector<Item> forward_inputs(const Item& x, const Item& rois, const Item& offsets) const {
    return deformable() ? std::vector{x, rois, offsets} : std::vector{x, rois};
  }
  template <class Item>
  std::vector<Item> backward_inputs(const Item& dy, std::vector<Item> inputs,
                                    const Item& saved) const {
    inputs.insert(inputs.begin(), dy);
    if (!deformable()) inputs.erase(inputs.begin() + 1);
    if (saves()) inputs.push_back(saved);
    return inputs;
  }

  gr::Problem forward(const std::vector<gr::Spec>& inputs) const {
    return {problem.op, inputs, std::vector(saves() ? 2 : 1, gr::make()), problem.options};
  }
  gr::Problem backward(const std::vector<gr::Spec>& inputs, const gr::Spec& dy,
                       const gr::Spec& saved) const {
    std::vector<gr::Output> gradients{inputs[0]};
    if (deformable()) gradients.emplace_back(inputs[2]);
    return {problem.op + "_backward", backward_inputs(dy, inputs, saved), gradients,
            problem.options};
  }

  gr::Problem problem;
};

using Tensors = std::map<std::string, gr::Tensor>;

/// Runs forward and backward on `x`, `rois`, and perhaps `offsets` and `dy`, which is otherwise 1.
inline Tensors run(const Pooling& pooling, Tensors in, const gr::Context& context = {},
                   std::string_view implementation = {}) {
  const auto call = [&](const gr::Problem& problem, const std::vector<gr::Tensor>& inputs) {
    const gr::Plan plan(problem, context, implementation);
    std::vector<gr::Tensor> outputs;
    for (const gr::Spec& spec : plan.outputs())
      outputs.push_back(spec ? gr::Tensor::from_values(spec, Values(spec.count(), 77))
                             : gr::Tensor());
    plan.run(inputs, outputs);
    outputs.resize(2);
    return outputs;
  };
  for (auto& [name, given] : in) {
    if (given && implementation == "reference") given = on_host(given);
  }
  const auto inputs = pooling.forward_inputs(in["x"], in["rois"], in["offsets"]);
  const std::vector<gr::Spec> specs(inputs.begin(), inputs.end());
  const auto results = call(pooling.forward(specs), inputs);
  const gr::Tensor dy =
      in["dy"] ? in["dy"] : gr::Tensor::from_values(results[0], Values(results[0].count(), 1));
  const auto gradients = call(pooling.backward(specs, dy, results[1]),
                              pooling.backward_inputs(dy, inputs, results[1]));
  return {
      {"y", results[0]}, {"count", results[1]}, {"dx", gradients[0]}, {"doffsets", gradients[1]}};
}

}  // namespace test::regions
