// Models built in C++ that between them use every operator that can be exported. All take
// [N, 4, 10, 10].
#pragma once

#include <gradine/gradine.h>

namespace test {

namespace gr = gradine;
namespace nn = gradine::nn;

inline gr::Var all_activations(const gr::Var& x) {
  const gr::Var positive = abs(x) + 0.5;
  return gr::concat({relu(x),
                     relu6(8 * x),
                     leaky_relu(x, {0.2}),
                     sigmoid(x),
                     tanh(x),
                     silu(x),
                     gelu(x),
                     gelu(x, {gr::GeluForm::tanh}),
                     hard_sigmoid(4 * x),
                     hard_swish(4 * x),
                     clip(x, {.max = 0.25}),
                     exp(-x),
                     log(positive),
                     sqrt(positive),
                     erf(x),
                     pow(positive, x),
                     maximum(x, 1 - x) / positive,
                     minimum(x, x * x),
                     softmax(x, {1}),
                     log_softmax(x)},
                    1);
}

inline gr::Var all_movements(const gr::Var& x) {
  const gr::Tensor rows = gr::Tensor::from_values(gr::Spec({3}, gr::DType::i64), {4, 0, -1});
  const gr::Var means = mean(x, {.axes = {2, -1}, .keep_dims = true});
  gr::Var y = x - broadcast(means, x.shape());
  y = pad(to_layout(y, "nhwc"), {.before = {1, 0}, .after = {2, 3}, .value = 0.5});
  y = pad(y, {.axes = 2, .before = 2, .mode = gr::PadMode::reflect});
  y = slice(y, {.axes = {2, 3}, .step = {-2, 3}});
  y = gather(permute(detach(y), {0, -1, 1, 2}), gr::constant(rows), 1);
  y = reshape(y, {y.shape()[0] * 3, 2, -1});
  return reshape(sum(y, {.axes = 1}) + max(y, {.axes = 1}), {x.shape()[0], -1});
}

inline gr::Var all_windows(const gr::Var& x) {
  using gr::Interpolation;
  std::vector<gr::Var> parts{
      max_pool(x, {.kernel = 3, .stride = 2, .round_up = true}),
      max_pool(x, {.kernel = {2, 3}, .stride = 1, .padding = 1, .dilation = 2}),
      avg_pool(x, {.kernel = 3, .stride = 2, .padding = gr::Padding::same()}),
      avg_pool(x, {.kernel = 3, .padding = 1, .count_padding = false}),
      adaptive_avg_pool(x, {5, 2}),
      global_avg_pool(x),
      global_max_pool(x),
      resize(x, {.scale = 2}),
      resize(x, {.size = {7, 13}, .mode = Interpolation::nearest_exact}),
      resize(x, {.scale = {1.55, 0.5}, .mode = Interpolation::linear}),
      resize(x, {.size = 14, .mode = Interpolation::linear, .align_corners = true})};
  for (gr::Var& part : parts) part = flatten(part);
  return gr::concat(parts, 1);
}

inline nn::Sequential all_layers(nn::Initializer& init) {
  const gr::Var slope = gr::parameter(init.uniform({6}, 1));
  const gr::Var grouped = gr::parameter(init.uniform({2, 3, 3, 2, 2}, 0.3));
  const gr::Var matrix = gr::parameter(init.uniform({5, 3}, 1));
  return nn::Sequential(
      nn::Conv(init, 4, 6, {3, 2}, {.stride = 2, .padding = gr::Padding::same(), .groups = 2}),
      nn::BatchNorm(init, 6), [=](const gr::Var& x) { return conv(prelu(x, slope), grouped); },
      nn::ConvTranspose(init, 6, 4, {3, 3}, {.stride = 2, .padding = 1, .output_padding = {1, 0}}),
      nn::ConvTranspose(init, 4, 4, {3, 3}, {.stride = 2, .padding = gr::Padding::same()}),
      nn::GroupNorm(init, 4, {.groups = 2}), nn::Dropout(init), nn::Linear(init, 14, 5),
      nn::LayerNorm(init, {16, 5}),
      [=](const gr::Var& x) { return flatten(matmul(layer_norm(x, {}, {}), matrix)); },
      nn::Linear(init, std::int64_t{4} * 16 * 3, 7, nn::Bias::without));
}

inline nn::Sequential all_regions(nn::Initializer& init) {
  const nn::Conv offsets(init, 4, 36, {3, 3}, {.padding = 1});
  const nn::Conv mask(init, 4, 18, {3, 3}, {.padding = 1});
  const gr::Var w = gr::parameter(init.uniform({6, 2, 3, 3}, 0.3));
  const gr::Var boxes =
      gr::constant(gr::Tensor::from_values(gr::Spec({2, 5}), {0, 1, 1.5, 7, 8, 1, 0.5, 2, 4, 9}));
  return nn::Sequential([=](const gr::Var& x) {
    const gr::Var y = deform_conv2d(x, offsets(x), sigmoid(mask(x)), w, {}, {.padding = 1});
    return roi_align(y, boxes, {.output_size = {3, 2}, .aligned = true});
  });
}

inline nn::Sequential built_model(const std::string& name) {
  nn::Initializer init(1);
  if (name == "activations") return nn::Sequential(all_activations);
  if (name == "movements") return nn::Sequential(all_movements);
  if (name == "windows") return nn::Sequential(all_windows);
  if (name == "layers") return all_layers(init);
  if (name == "regions") return all_regions(init);
  throw gr::InvalidArgument("no model is named " + name);
}

}  // namespace test
