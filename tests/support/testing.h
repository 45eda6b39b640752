// What every test uses.
#pragma once

#include <gradine/check.h>
#include <gradine/gradine.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <limits>

#include "support/device.h"

namespace gr = gradine;

namespace test {

using Result = testing::AssertionResult;
using Values = std::vector<double>;

inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// A failure's message is the command that replays it.
Result passed(const gr::check::Report& report);

/// Every implementation that takes the problem agrees with the reference, on every instruction
/// set that this CPU runs, and gives the same bits at two thread counts.
Result agrees(const gr::check::Case& what);

/// The operator's gradient agrees with finite differences.
Result differentiates(const gr::check::Case& what);

/// For a linear expression: ⟨A·x, y⟩ = ⟨x, Aᵀ·y⟩, where A is
/// `expression` and Aᵀ is its gradient. `x` is the spec of its argument.
Result is_adjoint(const std::function<gr::Var(const gr::Var&)>& expression, const gr::Spec& x);

/// The values are equal, or within `tolerance` of each other. NaN equals NaN.
Result near(const Values& got, const Values& expected, double tolerance = 0);

/// `action` throws `Exception`, with a message that holds each of `parts`.
template <class Exception = gr::InvalidArgument>
Result fails(const std::function<void()>& action, std::initializer_list<std::string_view> parts);

/// Planning the problem string throws `InvalidArgument`, with a message that names the operator
/// and holds each of `parts`.
Result rejects(const std::string& problem, std::initializer_list<std::string_view> parts);

/// Row-major values in a tensor of this layout and type.
gr::Tensor tensor(const gr::Shape& shape, const Values& values, const gr::Layout& layout = {},
                  gr::DType dtype = gr::DType::f32);
gr::Tensor filled(const gr::Spec& spec, double value);
/// Normally distributed.
gr::Tensor random(const gr::Spec& spec, std::uint64_t seed = 0);
/// `first, first + 1...`
Values ramp(std::int64_t count, double first = 0);

/// The values of an expression, in row-major order.
Values values(const gr::Var& var);

}  // namespace test
