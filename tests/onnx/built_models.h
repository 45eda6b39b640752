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
      resize(x, {.size = {7, 13}, .mode = Interpolation::cubic}),
      resize(x, {.size = {4, 3}, .mode = Interpolation::cubic, .antialias = true}),
      resize(x, {.scale = 0.45, .mode = Interpolation::linear, .antialias = true}),
      local_response_norm(x, {.size = 3, .alpha = 0.5}),
      local_response_norm(x, {.size = 2, .alpha = 0.5}),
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

/// Each example's values side by side, as reals.
inline gr::Var side_by_side(std::vector<gr::Var> parts) {
  for (gr::Var& part : parts) part = cast(flatten(part), gr::DType::f32);
  return gr::concat(parts, 1);
}

inline gr::Var all_logic(const gr::Var& x) {
  const gr::Var whole = cast(4 * x, gr::DType::i32);
  const gr::Var a = greater(x, 0);
  const gr::Var b = less_equal(whole, x);
  return side_by_side({sin(x),
                       cos(x),
                       floor(x),
                       ceil(x),
                       round(x),
                       trunc(x),
                       floor(whole),
                       fmod(x, gr::constant(0.75)),
                       remainder(x, -0.75),
                       floor_divide(x, 0.75),
                       remainder(whole, 3),
                       floor_divide(whole, -3),
                       whole / 3,
                       whole * x,
                       a * b,
                       a + b,
                       equal(whole, 1),
                       not_equal(a, b),
                       less(a, b),
                       greater_equal(whole, 2),
                       logical_and(a, whole),
                       logical_or(a, b),
                       logical_xor(a, b),
                       logical_not(x),
                       is_nan(log(x)),
                       is_inf(1 / whole),
                       where(a, whole, x),
                       where(a, b, a),
                       any(whole, {.axes = 1}),
                       all(a, {.axes = 1}),
                       sum(a, {.axes = -1}),
                       max(a, {.axes = 1}),
                       min(x, {.axes = 2}),
                       mean(whole, {.axes = 3})});
}

inline gr::Var all_selections(const gr::Var& x) {
  const auto [values, indices] = topk(x, {.k = 3, .axis = 2});
  const gr::Var tuples = argmin(x, {.axis = -1, .keep_dims = true});
  const gr::Var least = gather_nd(x, tuples, {.batch_dims = 3});
  return side_by_side(
      {indices, values, tuples, least, argmax(greater(x, 1), {.axis = 1}), sort(x).values,
       argsort(x, {.axis = 1, .descending = true}), cumsum(x, {.axis = 2, .exclusive = true}),
       cumsum(less(x, 0), {.axis = -1, .reverse = true}), gather_elements(-x, indices, 2),
       scatter_elements(x, indices, values, {.axis = 2, .reduction = gr::ScatterReduction::mul}),
       scatter_nd(x, tuples, -least, {.batch_dims = 3})});
}

inline gr::Var all_sampling(const gr::Var& x) {
  const auto first = [&](const gr::Shape& example) {
    gr::Shape shape{-1};
    for (const std::int64_t extent : example) shape.push_back(extent);
    return reshape(slice(flatten(x), {.axes = 1, .end = example.product()}), shape);
  };
  const auto integers = [](const gr::Shape& shape, const std::vector<double>& values) {
    return gr::constant(gr::Tensor::from_values(gr::Spec(shape, gr::DType::i64), values));
  };
  const gr::Var corners = first({6, 2});
  const gr::Var boxes = gr::concat({corners, corners + abs(corners) + 0.5}, -1);
  return side_by_side(
      {grid_sample(x, first({3, 5, 2})),
       grid_sample(x, first({3, 5, 2}), {gr::GridMode::nearest, gr::GridPadding::reflection, true}),
       ms_deform_attn(first({10, 2, 3}), integers({2, 2}, {2, 3, 2, 2}), integers({2}, {0, 6}),
                      sigmoid(first({5, 2, 2, 3, 2})), first({5, 2, 2, 3})),
       box_iou(boxes, first({5, 4})), generalized_box_iou(boxes, first({5, 4}))});
}

inline nn::Sequential all_tokens(nn::Initializer& init) {
  const gr::Var token = gr::parameter(init.uniform({1, 10}, 1));
  const gr::Var scale = gr::parameter(init.uniform({10}, 1));
  return nn::Sequential([=](const gr::Var& x) {
    const gr::Var y =
        rms_norm(gr::concat({broadcast(token, {x.shape()[0], 4, 1, 10}), x}, 2), scale);
    const gr::Var first = slice(y, {.axes = 1, .end = 1});
    const gr::Var seen = greater(permute(slice(y, {.axes = 3, .end = 1}), {0, 1, 3, 2}), 0);
    const gr::Var rows = reshape(x, {-1, 2, 2, 10, 10});
    const auto attend = gr::scaled_dot_product_attention;
    return side_by_side(
        {attend(x, y, y, seen, {}), attend(x, first, y, {}, {.is_causal = true, .scale = -0.5}),
         attend(rows, rows, rows, token, {}),
         attend(token, rows, rows, slice(rows, {.axes = 3, .end = 1}), {}),
         rms_norm(y, {}, {.axis = 2}), gr::einsum("bhqd,bhkd,d->bqk", {x, y, scale})});
  });
}

inline nn::Sequential built_model(const std::string& name) {
  nn::Initializer init(1);
  if (name == "activations") return nn::Sequential(all_activations);
  if (name == "movements") return nn::Sequential(all_movements);
  if (name == "windows") return nn::Sequential(all_windows);
  if (name == "layers") return all_layers(init);
  if (name == "regions") return all_regions(init);
  if (name == "logic") return nn::Sequential(all_logic);
  if (name == "selections") return nn::Sequential(all_selections);
  if (name == "sampling") return nn::Sequential(all_sampling);
  if (name == "tokens") return all_tokens(init);
  throw gr::InvalidArgument("no model is named " + name);
}

}  // namespace test
