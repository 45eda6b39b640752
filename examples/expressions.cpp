// Builds an expression and its gradient once, and reads them for two images.
#include <gradine/gradine.h>

#include <algorithm>
#include <cstdio>
#include <numeric>

namespace gr = gradine;

int main() {
  std::array<float, 49> pixels{};
  std::iota(pixels.begin(), pixels.end(), 0);

  // Expressions: shapes at once, values when read, recomputed after a write.
  gr::Var image = gr::input({1, 1, 7, 7});
  gr::Var loss = gr::sum(gr::max_pool(gr::to_layout(image, "nChw4c"), {.kernel = 3, .stride = 2}));
  gr::Var slope = gr::grad(loss, image);
  std::ranges::copy(pixels, image.write<float>().begin());
  std::span<const float> values = slope.read<float>();

  // The pixels rise, so each of the nine windows has a winner of its own.
  const auto winners = std::ranges::count(values, 1);

  // A bright pixel at row 2, column 2 wins all four windows that hold it.
  constexpr int kBright = 2 * 7 + 2;
  image.write<float>()[kBright] = 100;
  const float wins = slope.read<float>()[kBright];

  std::printf("%td pixels win one window each; a bright one wins %g\n", winners, wins);
  return winners == 9 && wins == 4 ? 0 : 1;
}
