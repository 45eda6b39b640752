// Sketches that between them use every operator that is imported, and every pattern.
#pragma once

namespace test::fuzz {

/// Each follows an input of [2, 4, 6, 6].
inline constexpr const char* kOnImages[] = {
    "Conv $1 f32:4x2x3x3 F32:4 group=2 pads=1,1,1,1 strides=2,1 dilations=1,2 '/a/a.0/Conv;"
    " BatchNormalization $1 f32:4 f32:4 f32:4 f32:4:1 epsilon=0.001 momentum=0.9 training_mode=1 "
    ">3;"
    " Relu $1; GlobalAveragePool $1; Flatten $1 axis=1; Dropout $1 f32::0.5 bool::1;"
    " Gemm $1 f32:3x4 f32:3 transB=1 alpha=0.5 beta=2.0; Softmax $1 axis=1",
    "Conv $1 F16:3x4x1x1 f32:3:0 auto_pad=SAME_LOWER; GlobalMaxPool $1; Reshape $1 I64:2:2,3",
    "Flatten $1; f32:3x144; Transpose $1 perm=1,0; MatMul $3 $1; Add $1 f32:3; LogSoftmax $1",
    "ConvTranspose $1 f32:4x2x3x3 f32:2 strides=2,2 output_padding=1,0 pads=1,0,1,0",
    "ConvTranspose $1 f32:4x1x2x2 strides=2,2 output_shape=11,12 group=2 auto_pad=SAME_UPPER",
    "DeformConv $1 f32:2x4x3x3 f32:2x18x4x4 f32:2 f32:2x9x4x4 strides=1,1",
    "MaxPool $1 kernel_shape=3,2 strides=2,2 pads=1,0,1,0 ceil_mode=1 dilations=1,2",
    "AveragePool $1 kernel_shape=2,3 auto_pad=SAME_UPPER count_include_pad=1",
    "RoiAlign $1 f32:2x4:0.5,1.0,4.0,5.5 i64:2 output_height=2 output_width=3 sampling_ratio=2"
    " spatial_scale=0.5 mode=avg",
    "Resize $1 - f32:4:1,1,2.0,0.5 mode=linear coordinate_transformation_mode=align_corners",
    "Resize $1 - - i64:2:7,5 axes=2,3 mode=cubic exclude_outside=1 cubic_coeff_a=-0.5",
    "Resize $1 - f32:4:1,2,1.5,1 mode=nearest nearest_mode=ceil",
    "opset 18; GroupNormalization $1 f32:2 f32:2 num_groups=2; InstanceNormalization $1 f32:4 "
    "f32:4",
    "Reshape $1 i64:3:0,2,-1; InstanceNormalization $1 f32:2:1 f32:2:0; Shape $3; Reshape $2 $1",
    "LayerNormalization $1 f32:6x6 f32:6 axis=-2 epsilon=0.001",
    "opset 13; ReduceMean $1 axes=3,; Sub $2 $1; Pow $1 f32::2; ReduceMean $1 axes=-1,;"
    " Add $1 f32::0.001; Sqrt $1; Div $5 $1; Mul $1 f32:6; Add $1 f32:6",
    "Div $1 f32::1.4142135; Erf $1; Add $1 f32::1; Mul $4 $1; Mul $1 f32::0.5",
    "Pow $1 f32::3; Mul $1 f32::0.044715; Add $3 $1; Mul $1 f32::0.7978846; Tanh $1;"
    " Add $1 f32::1; Mul $7 $1; Mul $1 f32::0.5",
    "Add $1 f32::3; Clip $1 f32::0 f32::6; Mul $3 $1; Div $1 f32::6; Sigmoid $1; Mul $2 $1",
    "Abs $1; Exp $1; Log $1; Neg $1; Reciprocal $1; Elu $1 alpha=0.5; Gelu $1 approximate=tanh",
    "HardSigmoid $1 alpha=0.2; HardSwish $1; LeakyRelu $1 alpha=0.1; Mish $1; Softplus $1; Swish "
    "$1",
    "PRelu $1 f32:4x1x1; PRelu $1 f32:6; Max $1 $2 f32:1; Min $1 $4; Sum $1 $2 $3",
    "ReduceL2 $1 i64:1:3; ReduceMin $1 i64:1:1 keepdims=0; ReduceSum $1 noop_with_empty_axes=1;"
    " ReduceMax $1",
    "ReduceMean $1 i64:2:2,3; Squeeze $1 i64:2:2,3; Unsqueeze $1 i64:1:1; Expand $1 i64:3:1,3,4",
    "Split $1 i64:2:1,3 axis=1 >2; Concat $1.1 $1 axis=1; Split $1 axis=2 >3; Identity $1.2",
    "Slice $1 i64:2:5,1 i64:2:0,99 i64:2:2,3 i32:2:-2,2; Gather $1 i64:2:0,-1 axis=1",
    "Pad $1 i64:8:0,0,1,2,0,1,2,-1 f32::0.5; Pad $1 i64:2:1,2 - i64:1:3 mode=reflect",
    "SpaceToDepth $1 blocksize=2; DepthToSpace $1 blocksize=2 mode=CRD; Tile $1 i64:4:1,2,1,3",
    "opset 11; Transpose $1 perm=0,2,3,1; Softmax $1 axis=2; Dropout $1 ratio=0.25",
    "Shape $1 start=1 end=4; ReduceProd $1; Concat i64:1:-1 $1 axis=0; Reshape $4 $1",
    "Size $1; Mod $1 i64::7; Range i64::0 $1 i64::1; Cast $1 to=1; Floor $1; Ceil $1; Add $7 $1",
    "Shape $1; Equal $1 i64::6; Not $1; Where $1 $3 i64::1; ConstantOfShape $1 value=f32:1:2;"
    " Mul $6 $1",
    "Shape $1; Mul $1 i64::3; Div $1 i64::2; Sub $1 i64::1; Neg $1; Clip $1 i64::-5; Pow $1 i64::2;"
    " Greater $1 i32::4; Less $2 $1; Cast $1 to=9; CastLike $1 $11",
    "Constant value=F64:6; Constant value_float=0.5; Constant value_ints=1,2,3,4,5,6;"
    " Constant value_int=3; Constant value_floats=0.5,; Sum $6 $5 $4 $3 $2 $1",
    "f32:4:1; Identity $1; BatchNormalization $3 $2 $1 $2 $2; Mul $1 Bf16:6; Cast $1 to=7",
    "opset 7; LRN $1 size=3; Clip $1 min=0.5; Pad $1 pads=0,0,1,1,0,0,1,1 value=0.5;"
    " Slice $1 starts=1, ends=3, axes=1,; Upsample $1 scales=1.0,1.0,2.0,2.0; Dropout $1 >2",
    "Transpose $1 perm=1,2,0,3; GatherND $1 i64:3x2:1,-1",
    "opset 10; Resize $1 f32:4:1,1,0.5,2.0",
    "Reshape $1 i64:3:8,6,6; Transpose $1 perm=1,0,2; Concat f32:1x8x6:1 $1 axis=0; Softmax $1 "
    "axis=0",
    "Concat $1 $1 axis=0; Slice $1 i64:1:2 i64:1:4; Flatten $1 axis=2; Gather $1 i64:2:1,5",
    "Shape $1; GreaterOrEqual $1 i64::6; LessOrEqual $2 i64::4; Cast $3 to=1; Round $1; ReduceMean "
    "$1",
    "Sin $1; Cos $1; Sign $1; IsNaN $2; IsInf $3; And $1 $2; Or $1 $2; Xor $1 $2; Where $1 $8 $9",
    "TopK $1 i64:1:2 axis=1 >2; GatherElements $2 $1.1 axis=1; ScatterElements $3 $2.1 $1 axis=1"
    " reduction=mean; CumSum $1 i64::2 reverse=1; Trilu $1 i64::1",
    "ArgMax $1 axis=3 select_last_index=1; GatherND $2 $1 batch_dims=3; ArgMin $1 axis=1",
    "Transpose $1; ScatterND $1 i64:1x1:2 f32:1x6x4x2:1 reduction=max; EyeLike f32:4x2; Mul $2 $1",
    "opset 23; RMSNormalization $1 f32:6; Attention $1 $2 $2 bool:6x6 is_causal=1 softcap=2.0;"
    " Einsum $1 f32:6x3 equation=bhij,jk->bik",
    "GridSample $1 f32:2x3x3x2:0.5 mode=cubic; Resize $1 - f32:4:1,1,0.7,0.5 mode=linear "
    "antialias=1",
    "Reshape $1 i64:3:2,4,36; Col2Im $1 i64:2:7,7 i64:2:2,2",
    "SplitToSequence $1 i64::3 axis=1; SequenceAt $1 i64::-1",
    "Conv $1 f32:1x4x1x1@data.bin,4,16; Add $1 f32:6@data.bin",
};

inline constexpr const char* kWholeSketches[] = {
    "input f64:-1x3x-1; Conv $1 f64:2x3x2; MaxPool $1 kernel_shape=2,; GlobalAveragePool $1",
    "input f32:1x2x3x4x5; Conv $1 f32:2x2x2x2x2; AveragePool $1 kernel_shape=2,1,2",
    "input f32:2x3; input f32:4x3; Gemm $2 $1 transB=1; Gemm $1 $3 - transA=1",
    "input f32:1x3; Squeeze $1; MatMul $1 $1; Reshape $1 i64:2:1,1; Gemm f32:2x1 $1 $1 alpha=0.5",
    "input f32:1x1x2x2; Conv $1 $1",
    "input i64:2x3; Gather f32:5x4 $1; MatMul $1 f32:4x2",
};

}  // namespace test::fuzz
