// Inputs on which the library once crashed, hung, or took all memory.
#pragma once

namespace test::fuzz {

struct Finding {
  const char* target;
  /// What the target now returns.
  bool taken;
  const char* input;
};

inline constexpr Finding kFindings[] = {
    {"safetensors", true,
     R"({"a":{"dtype":"F64","shape":[0,144115188075855872],"data_offsets":[0,0]}} | )"},
    {"problems", false, "resize_backward dy=1x3x9x45 dx=1x3x45x8589934592 mode=linear"},
    {"problems", false,
     "conv_transpose_backward_data dy=2x268435455x7 w=268435455x1x3 dx=2x268435455x5"
     " groups=268435455"},
    {"problems", false, "conv_transpose x=3x24x1x9 w=24x16x3x268435456 bias=16 padding=1"},
    {"problems", false,
     "conv_transpose_backward_data dy=2x4398046511103x8x6 w=5x4398046511103x2x2 dx=2x5x4x3 "
     "stride=2"},
    {"problems", false, "conv_transpose x=127x9x9x34 w=9x34x4096x9 bias=34 stride=128 padding=1"},
    {"problems", true, "conv_transpose x=2x64x5 w=64x3x16384 stride=2 groups=64"},
    {"problems", true,
     "conv_transpose x=26x5x9x2097152:nhwc dilation=2 w=5x1x4x26 bias=5 stride=26,1 groups=5"},
    {"problems", false, "scaled_dot_product_attention q=7x1 k=2147483647x1 v=2147483647x16"},
    {"config", false, R"({"model_type": "vit", "num_attention_heads": 1e308})"},
    {"onnx", true, "input f32:1x-1x-1x-1; ConvTranspose $1 f32:1x1x1x1 group=1,2"},
    {"operators", true, "avg_pool x=1x16x0x1x4:nCdhw8c output_size=3"},
    {"operators", true, "max_pool_backward x=1x16x3x4:nhwc dy=1x16x0x0 output_size=0"},
    {"operators", true, "resize_backward dy=1x16x0x2:nhwc dx=1x16x3x4:nhwc"},
    {"operators", false, "group_norm x=2x0x3x38x5 groups=9223372036854775807"},
    {"operators", true, "max_pool x=1x59x6:nwc kernel=268435456 stride=1 padding=same"},
};

}  // namespace test::fuzz
