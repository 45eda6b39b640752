// The networks that --model small-cnn stands for, with random weights.
#pragma once

#include <gradine/io/onnx.h>

namespace gradine::tasks {

inline constexpr const char* kSmallCnn = "small-cnn";

// Both are in the present scope, for examples [C, H, W].

/// Three 3 x 3 convolutions and a linear layer, for examples of at least 4 x 4.
io::OnnxModel small_classifier(const Shape& example, std::int64_t classes, std::uint64_t seed);
/// For boxes and masks: four stages of two 3 x 3 convolutions, each of which halves the size.
io::OnnxModel small_backbone(const Shape& example, std::uint64_t seed);

}  // namespace gradine::tasks
