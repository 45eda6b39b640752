#include "tasks/models/small_cnn.h"

#include <gradine/gradine.h>

#include <utility>

#include "tasks/budget.h"

namespace gradine::tasks {
namespace {

void add_block(nn::Sequential& model, nn::Initializer& init, std::int64_t inputs,
               std::int64_t outputs, std::int64_t stride = 1) {
  // Batch norm would subtract a convolution's bias again.
  model.append(
      nn::Conv(init, inputs, outputs, {3, 3}, {.stride = stride, .padding = 1}, nn::Bias::without));
  model.append(nn::BatchNorm(init, outputs));
  model.append([](const Var& x) { return relu(x); });
}

/// It is built in the default context, and read anew in the caller's.
io::OnnxModel built_by(const std::function<void(nn::Sequential&)>& build, const Shape& example) {
  // `to_onnx` runs a few examples, and keeps all of their activations.
  constexpr double kBytesAPixel = 5000;
  require_memory(kBytesAPixel * example[1] * example[2], "small-cnn on " + to_string(example));
  std::vector<std::byte> bytes;
  {
    const Scope exact({.threads = 1});
    nn::Sequential model;
    build(model);
    bytes = io::to_onnx(model, example).serialize();
  }
  return io::parse_onnx(bytes);
}

}  // namespace

io::OnnxModel small_classifier(const Shape& example, std::int64_t classes, std::uint64_t seed) {
  if (example[1] < 4 || example[2] < 4) {
    throw InvalidArgument("small-cnn needs images of at least 4 x 4, got " + to_string(example));
  }
  const std::int64_t features = 64 * (example[1] / 4) * (example[2] / 4);
  // The linear layer's weights, their gradients, and at least one average.
  require_memory(3.0 * sizeof(float) * features * classes, "small-cnn on " + to_string(example));
  const auto build = [&](nn::Sequential& model) {
    nn::Initializer init(seed);
    add_block(model, init, example[0], 32);
    model.append([](const Var& x) { return max_pool(x, {.kernel = 2}); });
    add_block(model, init, 32, 64);
    add_block(model, init, 64, 64);
    model.append([](const Var& x) { return avg_pool(x, {.kernel = 2}); });
    model.append([](const Var& x) { return flatten(x); });
    model.append(nn::Linear(init, features, classes));
  };
  return built_by(build, example);
}

io::OnnxModel small_backbone(const Shape& example, std::uint64_t seed) {
  const auto build = [&](nn::Sequential& model) {
    nn::Initializer init(seed);
    std::int64_t inputs = example[0];
    for (const std::int64_t channels : {16, 32, 64, 128}) {
      add_block(model, init, std::exchange(inputs, channels), channels, 2);
      add_block(model, init, channels, channels);
    }
  };
  return built_by(build, example);
}

}  // namespace gradine::tasks
