#include <gradine/ops/pool.h>

int main() {
  const std::array<float, 4> values{1, 4, 3, 2};
  const auto x = gradine::Tensor::wrap(values.data(), {1, 1, 4});
  return gradine::ops::avg_pool(x, {}, {.kernel = 4}).data<float>()[0] == 2.5 ? 0 : 1;
}
