// Pooling gives the gradients that MNN and DAPHNE expect in their own tests.
#include "support/testing.h"

namespace test {
namespace {

using enum gr::DType;
constexpr std::array kPrecisions{gr::Precision::high, gr::Precision::normal, gr::Precision::f16,
                                 gr::Precision::bf16};

Values twice(Values values) {
  const Values once = values;
  values.insert(values.end(), once.begin(), once.end());
  return values;
}

// The figures of MNN's pooling-gradient test: a kernel of 3 at a stride of 2.
const Values kMnnX{
    0.31,   0.0156,  0.0765,  0.1872,  0.2949,  0.2949, 0.0052,   //
    0.0455, 0.3,     0.1872,  -0.1304, 0.2939,  0.2949, 0.2437,   //
    -0.033, 0.0641,  0.2934,  0.0452,  -0.1621, 0.2534, 0.3948,   //
    0.2203, -0.0665, 0.1727,  0.1119,  -0.157,  0.126,  0.3523,   //
    0.2305, 0.1664,  0.1277,  0.4092,  -0.1601, 0.0929, 0.1138,   //
    0.2331, 0.3501,  0.3382,  0.2309,  0.2175,  0.0826, -0.1567,  //
    0.032,  0.1205,  -0.0566, 0.1267,  -0.0004, 0.293,  0.2353,
};
const Values kMnnDy{1, 2, 3, 2, 3, 1, 3, 1, 2};
const Values kMnnMaxDx{
    1, 0, 0, 0, 2, 0, 0,  //
    0, 0, 0, 0, 0, 0, 0,  //
    0, 0, 2, 0, 0, 0, 4,  //
    0, 0, 0, 0, 0, 0, 0,  //
    0, 0, 0, 4, 0, 0, 0,  //
    0, 3, 0, 0, 0, 0, 0,  //
    0, 0, 0, 0, 0, 2, 0,
};
const Values kMnnAverageDx{
    0.111111, 0.111111, 0.333333, 0.222222, 0.555556, 0.333333, 0.333333,  //
    0.111111, 0.111111, 0.333333, 0.222222, 0.555556, 0.333333, 0.333333,  //
    0.333333, 0.333333, 0.888889, 0.555556, 1,        0.444444, 0.444444,  //
    0.222222, 0.222222, 0.555556, 0.333333, 0.444444, 0.111111, 0.111111,  //
    0.555556, 0.555556, 1,        0.444444, 0.777778, 0.333333, 0.333333,  //
    0.333333, 0.333333, 0.444444, 0.111111, 0.333333, 0.222222, 0.222222,  //
    0.333333, 0.333333, 0.444444, 0.111111, 0.333333, 0.222222, 0.222222,
};

using Gradient = std::function<gr::Var(const gr::Var& x, const gr::Var& dy)>;

/// From `nchw` to either form of NC4HW4 and back, in f32 and f64, at every precision.
void expect_mnn_answer(const Gradient& gradient, const Values& expected, double tolerance) {
  for (const gr::Precision precision : kPrecisions) {
    const gr::Scope scope({.precision = precision, .device = device()});
    const bool narrow = precision == gr::Precision::f16 || precision == gr::Precision::bf16;
    for (const gr::DType dtype : {f32, f64}) {
      for (const char* const packed : {"nChw4c", "Cnhw4c"}) {
        const gr::Var x = gr::input({1, 1, 7, 7}, dtype);
        const gr::Var dy = gr::input({1, 1, 3, 3}, dtype);
        const gr::Var dx = gradient(gr::to_layout(x, packed), gr::to_layout(dy, packed));
        std::ranges::copy(kMnnX, x.write<double>().begin());
        std::ranges::copy(kMnnDy, dy.write<double>().begin());
        EXPECT_EQ(dx.spec().layout().to_string(), packed);
        // MNN allows 16-bit types a tenth of the largest value. A hundredth is enough.
        EXPECT_TRUE(near(values(gr::to_layout(dx, "nchw")), expected,
                         narrow ? 0.01 * std::ranges::max(expected) : tolerance));
      }
    }
  }
}

TEST(Pool, GivesMnnsMaxGradient) {
  for (const gr::Ties ties : {gr::Ties::first, gr::Ties::all}) {
    const gr::MaxPoolOptions options{.kernel = 3, .stride = 2, .ties = ties};
    expect_mnn_answer([&](const gr::Var& x,
                          const gr::Var& dy) { return gr::grad(gr::max_pool(x, options), x, dy); },
                      kMnnMaxDx, 0);
    expect_mnn_answer(
        [&](const gr::Var& x, const gr::Var& dy) { return gr::max_pool_backward(x, dy, options); },
        kMnnMaxDx, 0);
    expect_mnn_answer(
        [&](const gr::Var& x, const gr::Var& dy) {
          return gr::max_pool_backward(x, gr::max_pool(x, options), dy, options);
        },
        kMnnMaxDx, 0);
  }
  expect_mnn_answer(
      [](const gr::Var& x, const gr::Var& dy) {
        const gr::MaxPoolOptions options{.kernel = 3, .stride = 2};
        const gr::Var positions = gr::max_pool_with_positions(x, options).positions;
        return gr::max_pool_backward_saved(x, positions, dy, options);
      },
      kMnnMaxDx, 0);
}

TEST(Pool, GivesMnnsAverageGradient) {
  const gr::AvgPoolOptions options{.kernel = 3, .stride = 2, .divisor = 9};
  expect_mnn_answer([&](const gr::Var& x,
                        const gr::Var& dy) { return gr::grad(gr::avg_pool(x, options), x, dy); },
                    kMnnAverageDx, 1e-6);
  expect_mnn_answer(
      [&](const gr::Var& x, const gr::Var& dy) { return gr::avg_pool_backward(x, dy, options); },
      kMnnAverageDx, 1e-6);
}

// The figures of DAPHNE's pooling-backward test, for each of two images: a kernel of 2 at a stride
// of 2, with a padding of 1.
const Values kDaphneAverageDx{
    0.25, 0.5, 0.5, 0.75, 1, 1, 0.75, 1, 1,  //
    1.25, 1.5, 1.5, 1.75, 2, 2, 1.75, 2, 2,  //
    2.25, 2.5, 2.5, 2.75, 3, 3, 2.75, 3, 3,
};
const Values kDaphneMaxDx{
    1, 0, 2,  0, 0, 0, 3,  0, 4,  //
    5, 0, 6,  0, 0, 0, 7,  0, 8,  //
    9, 0, 10, 0, 0, 0, 11, 0, 12,
};

/// On the caller's row-major N x (C·H·W) matrices.
template <class T>
void expect_daphne_answers(const gr::Context& context) {
  const auto matrix = [](const Values& values) {
    return std::vector<T>(values.begin(), values.end());
  };
  const std::vector<T> inputs = matrix(ramp(54, 1));
  const std::vector<T> slopes = matrix(twice(ramp(12, 1)));
  std::vector<T> result(54, -1);
  const auto placed = [](const gr::Tensor& own) {
    return on_cpu() ? own : tensor(own.shape(), own.values(), {}, own.dtype());
  };
  const gr::Tensor x = placed(gr::Tensor::wrap(inputs.data(), {2, 3, 3, 3}));
  const gr::Tensor dy = placed(gr::Tensor::wrap(slopes.data(), {2, 3, 2, 2}));
  const gr::Tensor dx = placed(gr::Tensor::wrap(result.data(), {2, 3, 3, 3}));

  gr::ops::avg_pool_backward(dy, dx, {.kernel = 2, .padding = 1, .divisor = 4}, context);
  EXPECT_EQ(dx.values(), twice(kDaphneAverageDx));
  gr::ops::max_pool_backward(x, dy, dx, {.kernel = 2, .padding = 1}, context);
  EXPECT_EQ(dx.values(), twice(kDaphneMaxDx));
}

TEST(Pool, GivesDaphnesGradients) {
  for (const gr::Precision precision : kPrecisions) {
    expect_daphne_answers<float>({.precision = precision});
    expect_daphne_answers<double>({.precision = precision});
  }
}

}  // namespace
}  // namespace test
