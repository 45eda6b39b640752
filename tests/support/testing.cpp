#include "support/testing.h"

#include <cmath>
#include <numeric>

namespace test {
namespace {

using testing::AssertionFailure;
using testing::AssertionSuccess;

Result holds(std::string_view message, std::initializer_list<std::string_view> parts) {
  for (const std::string_view part : parts) {
    if (message.find(part) == std::string_view::npos) {
      return AssertionFailure() << "'" << part << "' is not in: " << message;
    }
  }
  return AssertionSuccess();
}

double dot(const Values& a, const Values& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

}  // namespace

Result passed(const gr::check::Report& report) {
  if (report) return AssertionSuccess();
  return AssertionFailure() << report.failure << "\n  gradine check '" << report.problem << "'";
}

Result agrees(const gr::check::Case& what) {
  const std::vector<gr::check::Report> reports = gr::check::compare_all(what, device_context());
  for (const gr::check::Report& report : reports) {
    if (!report) return passed(report);
  }
  if (!reports.empty()) return AssertionSuccess();
  return AssertionFailure() << "no implementation takes " << what.to_string();
}

Result differentiates(const gr::check::Case& what) { return passed(gr::check::gradients(what)); }

Result is_adjoint(const std::function<gr::Var(const gr::Var&)>& expression, const gr::Spec& x) {
  const gr::Var argument = gr::parameter(random(x, 1));
  const gr::Var image = expression(argument);
  const gr::Var y = gr::constant(random(image.spec(), 2));
  const Values forward = values(image);
  const Values backward = values(gr::grad(image, argument, y));
  const double left = dot(forward, values(y));
  const double right = dot(values(argument), backward);

  // Each side is a sum of terms with random signs, whose errors add up in the same way.
  const auto rounding = [](gr::DType dtype) {
    if (dtype == gr::DType::f64) return 1e-12;
    if (dtype == gr::DType::f32) return 2e-5;
    return dtype == gr::DType::f16 ? 4e-3 : 3e-2;
  };
  const double scale = std::sqrt(dot(forward, forward) + dot(backward, backward));
  const double bound = scale * std::max(rounding(x.dtype()), rounding(image.dtype()));
  if (std::abs(left - right) <= bound) return AssertionSuccess();
  return AssertionFailure() << "<A x, y> = " << left << ", but <x, A' y> = " << right;
}

Result near(const Values& got, const Values& expected, double tolerance) {
  if (got.size() != expected.size()) {
    return AssertionFailure() << "got " << got.size() << " values, expected " << expected.size();
  }
  for (std::size_t i = 0; i < got.size(); ++i) {
    if (got[i] == expected[i] || std::abs(got[i] - expected[i]) <= tolerance) continue;
    if (std::isnan(got[i]) && std::isnan(expected[i])) continue;
    return AssertionFailure() << "value " << i << " is " << got[i] << ", expected " << expected[i];
  }
  return AssertionSuccess();
}

template <class Exception>
Result fails(const std::function<void()>& action, std::initializer_list<std::string_view> parts) {
  try {
    action();
    synchronize();
  } catch (const Exception& error) {
    return holds(error.what(), parts);
  }
  return AssertionFailure() << "nothing was thrown";
}

using Parts = std::initializer_list<std::string_view>;
template Result fails<gr::InvalidArgument>(const std::function<void()>&, Parts);
template Result fails<gr::Unsupported>(const std::function<void()>&, Parts);
template Result fails<gr::OutOfMemory>(const std::function<void()>&, Parts);
template Result fails<gr::FileError>(const std::function<void()>&, Parts);
template Result fails<gr::Diverged>(const std::function<void()>&, Parts);

Result rejects(const std::string& problem, std::initializer_list<std::string_view> parts) {
  const auto plan = [&] { gr::Plan(gr::check::Case(problem).problem); };
  if (Result result = fails(plan, parts); !result) return result;
  return fails(plan, {problem.substr(0, problem.find(' ')) + ": "});
}

gr::Tensor tensor(const gr::Shape& shape, const Values& values, const gr::Layout& layout,
                  gr::DType dtype) {
  return gr::Tensor::from_values(gr::Spec(shape, dtype, layout, device()), values);
}

gr::Tensor filled(const gr::Spec& spec, double value) {
  return gr::Tensor::from_values(on_device(spec), Values(spec.count(), value));
}

gr::Tensor random(const gr::Spec& spec, std::uint64_t seed) {
  Values values(spec.count());
  gr::check::normal().fill(values, spec.shape(), seed);
  return gr::Tensor::from_values(on_device(spec), values);
}

Values ramp(std::int64_t count, double first) {
  Values values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

Values values(const gr::Var& var) {
  const std::span<const double> read = var.read<double>();
  return {read.begin(), read.end()};
}

}  // namespace test
