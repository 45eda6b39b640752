// Checks a kernel that is not Gradine's against the float64 reference, and finds its fault.
#include <gradine/check.h>

#include <algorithm>
#include <iostream>

namespace gr = gradine;

namespace {

/// Max pooling by 2 along the last axis, for any layout. It is wrong: 0 wins over negative values.
void my_max_pool(const gr::Tensor& x, const gr::Tensor& y) {
  const float* const in = x.data<float>();
  for (std::int64_t n = 0; n < y.shape()[0]; ++n) {
    for (std::int64_t c = 0; c < y.shape()[1]; ++c) {
      for (std::int64_t w = 0; w < y.shape()[2]; ++w) {
        y.mutable_data<float>()[y.offset({n, c, w})] =
            std::max({0.0F, in[x.offset({n, c, 2 * w})], in[x.offset({n, c, 2 * w + 1})]});
      }
    }
  }
}

}  // namespace

int main() {
  const auto kernel = [](std::span<const gr::Tensor> in, std::span<const gr::Tensor> out) {
    my_max_pool(in[0], out[0]);
  };
  const gr::check::Report report = gr::check::compare("max_pool x=2x5x18:nwc kernel=2", kernel);
  if (!report) std::cout << report.problem << "\n  " << report.failure << "\n";

  // Positive inputs, such as those after a ReLU, hide the fault.
  const auto positive = gr::check::compare("max_pool x=2x5x18:nwc kernel=2 x~uniform:0,1", kernel);
  if (positive) std::cout << positive.problem << "\n  passes\n";

  return !report && positive ? 0 : 1;
}
