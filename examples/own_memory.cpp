// Calls a kernel on memory that the program owns: once directly, and then through a plan.
#include <gradine/gradine.h>

#include <cstdio>
#include <vector>

namespace gr = gradine;

int main() {
  const std::vector<float> x_data(32UL * 64 * 56 * 56, 1);
  const std::vector<float> dy_data(32UL * 128 * 28 * 28, 1);
  std::vector<float> dw_data(128UL * 16 * 3 * 3);

  // Kernels: one call, on memory that you own, in any layout.
  gr::Tensor x = gr::Tensor::wrap(x_data.data(), {32, 64, 56, 56}, "nChw16c");
  gr::Tensor dy = gr::Tensor::wrap(dy_data.data(), {32, 128, 28, 28}, "nhwc");
  gr::Tensor dw = gr::Tensor::wrap(dw_data.data(), {128, 16, 3, 3});
  gr::ops::conv_backward_weights(x, dy, dw, {}, {.stride = 2, .padding = 1, .groups = 4});

  // A plan checks and chooses once. This one adds to dw, and its runs allocate nothing.
  const gr::ConvOptions options{.stride = 2, .padding = 1, .groups = 4};
  const gr::Plan plan({"conv_backward_weights", {x, dy}, {gr::accumulate(dw)}, options});
  std::vector<std::byte> scratch(plan.scratch_bytes());
  plan.run(std::array{x, dy}, std::array{dw}, scratch);

  // With ones for data, each pass counts the outputs at which a tap lies inside the image.
  const float corner = dw_data[0];
  const float centre = dw_data[4];
  std::printf("a corner tap has %g, a centre tap %g\n", corner, centre);
  return corner == 2 * 32 * 27 * 27 && centre == 2 * 32 * 28 * 28 ? 0 : 1;
}
