#pragma once

#include <gradine/gradine.h>

#include <string>

#include "budget.h"

namespace gradine::cli {

/// Three 3 x 3 convolutions and a linear layer, for images [C, H, W] of at least 4 x 4.
inline nn::Sequential small_cnn(const Shape& image, std::int64_t classes, std::uint64_t seed) {
  if (image[1] < 4 || image[2] < 4) {
    throw InvalidArgument("small-cnn needs images of at least 4 x 4, got " + to_string(image));
  }
  const std::int64_t features = 64 * (image[1] / 4) * (image[2] / 4);
  // The linear layer's weights, their gradients, and at least one average.
  require_memory(3.0 * sizeof(float) * features * classes, "small-cnn on " + to_string(image));
  nn::Initializer init(seed);
  nn::Sequential model;
  // Batch norm would subtract a convolution's bias again.
  const auto add_block = [&](std::int64_t in_channels, std::int64_t out_channels) {
    model.append(
        nn::Conv(init, in_channels, out_channels, {3, 3}, {.padding = 1}, nn::Bias::without));
    model.append(nn::BatchNorm(init, out_channels));
    model.append([](const Var& x) { return relu(x); });
  };
  add_block(image[0], 32);
  model.append([](const Var& x) { return max_pool(x, {.kernel = 2}); });
  add_block(32, 64);
  add_block(64, 64);
  model.append([](const Var& x) { return avg_pool(x, {.kernel = 2}); });
  model.append([](const Var& x) { return flatten(x); });
  model.append(nn::Linear(init, features, classes));
  return model;
}

}  // namespace gradine::cli
