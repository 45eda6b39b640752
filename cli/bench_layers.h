// What `gradine bench` times when it is given no problem.
#pragma once

#include <fmt/format.h>

#include <array>
#include <string>
#include <vector>

namespace gradine::cli {

/// A square convolution, padded by half its kernel.
struct BenchLayer {
  int batch;
  int in_channels;
  int size;
  int out_channels;
  int kernel;
  int stride = 1;
  int groups = 1;
};

inline constexpr std::array<BenchLayer, 18> kBenchLayers{{
    // 3 x 3: ResNet's four stages, a CIFAR network, a feature pyramid.
    {16, 64, 56, 64, 3},
    {16, 128, 28, 128, 3},
    {16, 256, 14, 256, 3},
    {16, 512, 7, 512, 3},
    {128, 32, 32, 32, 3},
    {2, 256, 50, 256, 3},
    // Other dense layers.
    {16, 3, 224, 64, 7, 2},
    {16, 128, 56, 128, 3, 2},
    {16, 64, 56, 256, 1},
    {16, 1024, 14, 256, 1},
    {16, 256, 56, 512, 1, 2},
    {16, 24, 56, 144, 1},
    {16, 48, 28, 64, 5},
    // Grouped: ResNeXt, MobileNetV2 twice, EfficientNet, ConvNeXt.
    {16, 128, 56, 128, 3, 1, 32},
    {16, 144, 56, 144, 3, 1, 144},
    {16, 96, 112, 96, 3, 2, 96},
    {16, 240, 28, 240, 5, 1, 240},
    {16, 96, 56, 96, 7, 1, 96},
}};

inline std::vector<std::string> bench_problems() {
  std::vector<std::string> problems;
  for (const auto& [batch, in, size, out, kernel, stride, groups] : kBenchLayers) {
    const auto x = fmt::format("{0}x{1}x{2}x{2}:nhwc", batch, in, size);
    const auto y = fmt::format("{0}x{1}x{2}x{2}:nhwc", batch, out, size / stride);
    const auto w = fmt::format("{0}x{1}x{2}x{2}", out, in / groups, kernel);
    const auto options = fmt::format("stride={} padding={} groups={}", stride, kernel / 2, groups);
    problems.push_back(fmt::format("conv x={} w={} {}", x, w, options));
    problems.push_back(fmt::format("conv_backward_data dy={} w={} dx={} {}", y, w, x, options));
    problems.push_back(fmt::format("conv_backward_weights x={} dy={} dw={} {}", x, y, w, options));
  }
  problems.insert(
      problems.end(),
      {"matmul a=1024x1024 b=1024x1024", "max_pool x=16x64x112x112:nhwc kernel=3 stride=2",
       "avg_pool x=16x64x112x112:nhwc kernel=3 stride=2",
       "batch_norm x=16x64x112x112:nhwc training=true", "relu x=16x64x112x112",
       "reorder x=16x64x112x112 y=nhwc", "permute x=16x64x112x112 order=0,3,2,1"});
  return problems;
}

}  // namespace gradine::cli
