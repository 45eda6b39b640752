// Gradient rules against central differences.
#include <gradine/check.h>
#include <gradine/ops/layout.h>
#include <gradine/ops/slicing.h>

#include <numeric>

#include "check/distance.h"
#include "check/sample.h"
#include "core/device.h"
#include "core/random.h"
#include "graph/rule.h"

namespace gradine::check {
namespace {

/// Small enough seldom to cross a kink. Rounding then leaves about 1e-10 of each value.
constexpr double kStep = 1e-6;
constexpr double kBound = 1e-6;
/// Elements that are probed one by one. A random direction covers all the others at once.
constexpr Index kProbes = 48;
/// Each order has several times the expressions to check, and several times the work in each.
constexpr Index kHigherOrderProbes = 3;

/// Differentiates ⟨y, dy⟩ numerically, for a random dy.
class Prober {
 public:
  Prober(Var y, Index probes)
      : probes_(probes), y_(std::move(y)), dy_(input(y_.shape(), DType::f64)) {
    normal().fill(dy_.write<double>(), {}, random_.bits());
  }

  Distance probe(const Var& x, const Var& gradient) {
    const std::vector<double> point = x.storage().values();
    const std::vector<double> slopes = gradient.storage().values();
    const Index count = std::ssize(point);
    Distance distance;
    std::vector<double> direction(count);
    for (Index probe = 0; probe < std::min(count, probes_); ++probe) {
      const Index i = count <= probes_ ? probe : random_.below(count);
      direction[i] = 1;
      distance.add(slopes[i], slope_along(x, point, direction), x.shape(), i);
      direction[i] = 0;
    }
    if (count > probes_) {
      normal(0, 1 / std::sqrt(count)).fill(direction, {}, random_.bits());
      distance.add(std::inner_product(slopes.begin(), slopes.end(), direction.begin(), 0.0),
                   slope_along(x, point, direction), {}, 0);
    }
    std::ranges::copy(point, x.write<double>().begin());
    return distance;
  }

  const Var& dy() const { return dy_; }

 private:
  double slope_along(const Var& x, const std::vector<double>& point,
                     const std::vector<double>& direction) const {
    const auto y_at = [&](double step) {
      std::ranges::transform(point, direction, x.write<double>().begin(),
                             [=](double start, double way) { return start + step * way; });
      const std::span<const double> values = y_.read<double>();
      return std::vector(values.begin(), values.end());
    };
    const std::vector<double> above = y_at(kStep);
    const std::vector<double> below = y_at(-kStep);
    const std::span<const double> dy = dy_.read<double>();
    double sum = 0;
    for (std::size_t i = 0; i < dy.size(); ++i) {
      if (above[i] != below[i]) sum += (above[i] - below[i]) * dy[i];
    }
    return sum / (2 * kStep);
  }

  /// Not a stream that inputs are drawn from: with dy = x, the gradient of a norm vanishes.
  Random random_{0, ~std::uint64_t{0}};
  Index probes_;
  Var y_;
  Var dy_;
};

Distance distance_between(const Var& got, const Var& expected) {
  const std::span<const double> values = got.read<double>();
  const std::vector<double> truth = expected.storage().values();
  const Shape shape = got.shape();
  Distance distance;
  for (Index i = 0; i < std::ssize(truth); ++i) distance.add(values[i], truth[i], shape, i);
  return distance;
}

Report check_gradients(const Var& y, const std::vector<Var>& xs,
                       const std::vector<std::string>& names, Index probes = kProbes) {
  require(y.dtype() == DType::f64, "gradients: the expression is {}, expected f64", y.dtype());
  Report report;
  report.implementation = "gradients";
  Prober prober(y, probes);
  const std::vector<Var> slopes = grad(y, xs, prober.dy());
  for (std::size_t i = 0; i < xs.size(); ++i) {
    prober.probe(xs[i], slopes[i]).judge("the gradient of " + names[i], kBound, report);
    if (xs.size() == 1) continue;
    // Rules and kernels take other paths where some gradients are not asked for.
    distance_between(grad(y, xs[i], prober.dy()), slopes[i])
        .judge("the gradient of " + names[i] + " alone", kBound, report);
  }
  return report;
}

/// Checks the gradients of `y` of this order. The gradient that arrives at each order is an
/// argument of the next.
Report check_order(Var y, std::vector<Var> xs, std::vector<std::string> names, int order) {
  if (order == 1) return check_gradients(y, xs, names);
  std::vector<Var> slopes;
  for (int lower = 1; lower < order; ++lower) {
    const Var dy = input(y.shape(), DType::f64);
    normal().fill(dy.write<double>(), {}, Random(lower, ~std::uint64_t{0}).bits());
    slopes = grad(y, xs, dy);
    for (Var& slope : slopes) slope = reshape(slope, {-1});
    y = concat(slopes);
    xs.push_back(dy);
    names.push_back(text("dy of order {}", lower));
  }
  Report report = check_gradients(y, xs, names, kHigherOrderProbes);
  // Rules take other paths where only some of a backward operator's results have gradients.
  for (std::size_t i = 0; report && slopes.size() > 1 && i < slopes.size(); ++i) {
    const Report part = check_gradients(slopes[i], xs, names, kHigherOrderProbes);
    if (!part) report = part;
  }
  return report;
}

Spec in_f64(const Spec& spec) {
  if (!spec || !is_floating(spec.dtype())) return spec;
  return Spec(spec.shape(), DType::f64, spec.layout().dense(), spec.device());
}

}  // namespace

Report gradients(const std::function<Var(const std::vector<Var>&)>& expression,
                 const std::vector<Tensor>& points) {
  require(!points.empty(), "gradients: there are no points to check");
  std::vector<Var> xs;
  std::vector<std::string> names;
  for (const Tensor& point : points) {
    names.push_back(text("argument {}", xs.size()));
    require(point.dtype() == DType::f64, "gradients: {} is {}, expected f64", names.back(),
            point.dtype());
    xs.push_back(parameter(point));
  }
  return check_gradients(expression(xs), xs, names);
}

bool has_gradient(const Case& what) {
  const Signature signature = resolve(what.problem, what.precision);
  const graph::Rule& rule = graph::rule_of(what.problem.op);
  const auto is_real = [](const Spec& spec) { return spec && is_floating(spec.dtype()); };
  const bool has_rule = !signature.op->gradient.empty() || rule.build || rule.join != nullptr;
  return has_rule && std::ranges::any_of(signature.inputs, is_real) &&
         is_floating(signature.outputs[0].dtype());
}

Report gradients(const Case& what) { return gradients(what, 1); }

Report gradients(const Case& what, int order) {
  require(order >= 1, "gradients: order is {}, expected 1 or more", order);
  require<Unsupported>(has_gradient(what), "{} has no gradient", what.problem.op);
  Signature signature = resolve(what.problem, what.precision);
  std::ranges::transform(signature.inputs, signature.inputs.begin(), in_f64);

  std::vector<Var> operands;
  std::vector<Var> xs;
  std::vector<std::string> names;
  // Central differences cannot resolve the outliers that local cases are for.
  for (const Tensor& point : sample_tensors(what.local ? Case(what.problem) : what, signature)) {
    const Port& port = signature.op->input(operands.size());
    const Device device = signature.inputs[operands.size()].device();
    operands.push_back(point ? parameter(moved_to(device, point)) : Var());
    if (!point || port.constant || !is_floating(point.dtype())) continue;
    xs.push_back(operands.back());
    names.emplace_back(port.name);
  }
  // The result lies where the operands do, which a scope may decide.
  Output result = in_f64(signature.outputs[0]);
  result.device.reset();
  const Var y = graph::apply(what.problem.op, operands, what.problem.options, {result});
  Report report = check_order(y, xs, names, order);
  report.problem = what.to_string();
  return report;
}

}  // namespace gradine::check
