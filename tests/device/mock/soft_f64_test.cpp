#include "backends/opencl/spirv/soft_f64.h"

#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <random>
#include <vector>

namespace {

namespace soft = gradine::gpu::soft_f64;
using soft::Bits;

Bits bits(double value) { return std::isnan(value) ? soft::kNan : std::bit_cast<Bits>(value); }
/// All NaNs count as one.
Bits plain(Bits value) { return bits(std::bit_cast<double>(value)); }

/// The edges of both formats and their neighbours, random bits, and short numbers, which make ties.
std::vector<double> samples() {
  using Wide = std::numeric_limits<double>;
  using Narrow = std::numeric_limits<float>;
  std::vector<double> all;
  for (const double edge : std::initializer_list<double>{
           0, 0.5, 1, 1.5, 2.5, 3, 0x1p52, 0x1p53, 0x1p-53, 0x1p-150, 0x1.ffffffp127, Wide::min(),
           Wide::max(), Wide::infinity(), Wide::quiet_NaN(), Narrow::min(), Narrow::max()}) {
    all.insert(all.end(), {edge, std::nextafter(edge, 0), std::nextafter(edge, Wide::max())});
  }
  std::mt19937_64 random(1);
  for (int i = 0; i < 100; ++i) {
    all.push_back(std::bit_cast<double>(random()));
    all.push_back(std::bit_cast<double>(random() >> (8 + i % 50)));
    all.push_back(std::ldexp(static_cast<double>(random() >> i % 64), -i));
  }
  for (std::size_t i = all.size(); i-- > 0;) all.push_back(-all[i]);
  return all;
}

TEST(SoftF64, HasTheHardwaresBitsInArithmetic) {
  const std::vector<double> all = samples();
  for (const double a : all) {
    for (const double b : all) {
      ASSERT_EQ(plain(soft::add(bits(a), bits(b))), bits(a + b)) << a << " " << b;
      ASSERT_EQ(plain(soft::subtract(bits(a), bits(b))), bits(a - b)) << a << " " << b;
      ASSERT_EQ(plain(soft::multiply(bits(a), bits(b))), bits(a * b)) << a << " " << b;
      ASSERT_EQ(plain(soft::divide(bits(a), bits(b))), bits(a / b)) << a << " " << b;
      const soft::Order order = a < b    ? soft::kLess
                                : a > b  ? soft::kGreater
                                : a == b ? soft::kEqual
                                         : soft::kUnordered;
      ASSERT_EQ(soft::compare(bits(a), bits(b)), order) << a << " " << b;
    }
  }
}

TEST(SoftF64, HasTheHardwaresBitsInFunctions) {
  for (const double a : samples()) {
    EXPECT_EQ(plain(soft::sqrt(bits(a))), bits(std::sqrt(a))) << a;
    EXPECT_EQ(plain(soft::trunc(bits(a))), bits(std::trunc(a))) << a;
    EXPECT_EQ(plain(soft::floor(bits(a))), bits(std::floor(a))) << a;
    EXPECT_EQ(plain(soft::ceil(bits(a))), bits(std::ceil(a))) << a;
    EXPECT_EQ(plain(soft::round(bits(a))), bits(std::round(a))) << a;
  }
}

TEST(SoftF64, HasTheHardwaresBitsInConversions) {
  for (const double a : samples()) {
    const auto narrow = static_cast<float>(a);
    EXPECT_EQ(bits(soft::to_f32(bits(a))), bits(narrow)) << a;
    EXPECT_EQ(soft::from_f32(narrow), bits(narrow)) << a;
    const auto integer = std::bit_cast<std::int64_t>(a);
    EXPECT_EQ(soft::from_signed(integer), bits(static_cast<double>(integer))) << integer;
    EXPECT_EQ(soft::from_unsigned(bits(a)), bits(static_cast<double>(bits(a)))) << a;
    if (std::abs(a) < 0x1p63) {
      EXPECT_EQ(static_cast<std::int64_t>(soft::to_integer(bits(a))), static_cast<std::int64_t>(a))
          << a;
    }
  }
}

}  // namespace
