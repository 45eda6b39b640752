// The layers by which convolution is judged, and all else that `gradine bench` times when it is
// given no problem.
#pragma once

#include <fmt/ranges.h>
#include <gradine/shape.h>

#include <array>
#include <string>
#include <vector>

namespace gradine::cli {

/// A convolution over one to three axes, padded by half its kernel.
struct BenchLayer {
  std::string kind;
  std::string name;
  Shape x;
  std::int64_t out_channels = 0;
  std::int64_t kernel = 1;
  std::int64_t stride = 1;
  std::int64_t groups = 1;

  std::int64_t padding() const { return kernel / 2; }

  Shape w() const {
    Shape shape = Shape::filled(x.size(), kernel);
    shape[0] = out_channels;
    shape[1] = x[1] / groups;
    return shape;
  }

  Shape y() const {
    Shape shape{x[0], out_channels};
    for (int axis = 2; axis < x.size(); ++axis) {
      shape.push_back((x[axis] + 2 * padding() - kernel) / stride + 1);
    }
    return shape;
  }

  /// Forward, backward data and backward weights, on channels-last data.
  std::array<std::string, 3> problems(std::string_view dtype = "f32") const {
    const char* const layout = std::array{"nwc", "nhwc", "ndhwc"}.at(x.size() - 3);
    const auto in = fmt::format("{}:{}:{}", fmt::join(x, "x"), layout, dtype);
    const auto out = fmt::format("{}:{}:{}", fmt::join(y(), "x"), layout, dtype);
    const auto weights = fmt::format("{}:{}", fmt::join(w(), "x"), dtype);
    const auto options = fmt::format("stride={} padding={} groups={}", stride, padding(), groups);
    return {fmt::format("conv x={} w={} y={} {}", in, weights, out, options),
            fmt::format("conv_backward_data dy={} w={} dx={} {}", out, weights, in, options),
            fmt::format("conv_backward_weights x={} dy={} dw={} {}", in, out, weights, options)};
  }
};

inline std::vector<BenchLayer> bench_layers() {
  return {{"3x3", "resnet-2", {16, 64, 56, 56}, 64, 3},
          {"3x3", "resnet-3", {16, 128, 28, 28}, 128, 3},
          {"3x3", "resnet-4", {16, 256, 14, 14}, 256, 3},
          {"3x3", "resnet-5", {16, 512, 7, 7}, 512, 3},
          {"3x3", "cifar", {128, 32, 32, 32}, 32, 3},
          {"3x3", "pyramid", {2, 256, 50, 50}, 256, 3},
          {"dense", "stem", {16, 3, 224, 224}, 64, 7, 2},
          {"dense", "down", {16, 128, 56, 56}, 128, 3, 2},
          {"dense", "expand", {16, 64, 56, 56}, 256, 1},
          {"dense", "reduce", {16, 1024, 14, 14}, 256, 1},
          {"dense", "shortcut", {16, 256, 56, 56}, 512, 1, 2},
          {"dense", "mobile-expand", {16, 24, 56, 56}, 144, 1},
          {"dense", "five", {16, 48, 28, 28}, 64, 5},
          {"grouped", "resnext", {16, 128, 56, 56}, 128, 3, 1, 32},
          {"grouped", "mobile", {16, 144, 56, 56}, 144, 3, 1, 144},
          {"grouped", "mobile-down", {16, 96, 112, 112}, 96, 3, 2, 96},
          {"grouped", "efficientnet", {16, 240, 28, 28}, 240, 5, 1, 240},
          {"grouped", "convnext", {16, 96, 56, 56}, 96, 7, 1, 96}};
}

inline std::vector<std::string> bench_problems() {
  std::vector<std::string> problems;
  for (const BenchLayer& layer : bench_layers()) {
    for (const std::string& problem : layer.problems()) problems.push_back(problem);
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
