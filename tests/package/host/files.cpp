#include <gradine/io/safetensors.h>

namespace gr = gradine;

int main() {
  const gr::Tensor x = gr::Tensor::from_values(gr::Spec({2}), {3, 4});
  gr::io::write_safetensors("x.safetensors", {.tensors = {{"x", x}}});
  return gr::io::read_safetensors("x.safetensors").tensors.at("x").values() == x.values() ? 0 : 1;
}
