// Gradine for C99, and for any language that can call C. docs/c.md is the manual.
//
// - A call returns a status, and `gradine_last_error` says why it failed. A call that refuses its
//   arguments has changed nothing.
// - A struct starts with its own size, and zero in any other member means the default:
//
//       gradine_conv_options options = {.size = sizeof options, .stride = GRADINE_INTS(2)};
//
//   A null pointer to options or to a context means all defaults. Structs grow at their end only:
//   a shorter one is read as if zeros followed, and a longer one is refused unless they do.
// - The library keeps no pointer to a struct or a string after the call.
// - Any number of threads may call at once, if none writes a tensor that another uses.
#pragma once

#include <gradine/api.h>
#include <stddef.h>
#include <stdint.h>

// NOLINTBEGIN(modernize-use-using)
#ifdef __cplusplus
extern "C" {
#endif

// Status

typedef int32_t gradine_status;
enum {
  GRADINE_OK = 0,
  /// The request makes no sense.
  GRADINE_INVALID_ARGUMENT = 1,
  /// It makes sense, but this version, build or machine cannot serve it.
  GRADINE_UNSUPPORTED = 2,
  GRADINE_OUT_OF_MEMORY = 3,
  /// Anything else, such as a fault of the device. Outputs may be partly written.
  GRADINE_FAILED = 4
};

/// Why this thread's latest failed call failed, or "". It lasts until the thread's next failure.
GRADINE_API const char* gradine_last_error(void);
/// The version of the library that is running, such as "0.1.0".
GRADINE_API const char* gradine_version(void);

// Lists

enum { GRADINE_MAX_RANK = 8 };

/// A shape, strides, or an option with one value for all spatial axes or one for each. The values
/// beyond `count` must be 0, so a list whose count was forgotten is refused.
typedef struct gradine_ints {
  int64_t values[GRADINE_MAX_RANK];
  int64_t count;
} gradine_ints;

/// Initialises a `gradine_ints` with one to eight values.
#define GRADINE_INTS(...) {{__VA_ARGS__}, GRADINE_NINTH_(__VA_ARGS__, 8, 7, 6, 5, 4, 3, 2, 1, 0)}
#define GRADINE_NINTH_(a, b, c, d, e, f, g, h, ninth, ...) ninth

// The context

enum { GRADINE_CPU = 0, GRADINE_CUDA = 1, GRADINE_OPENCL = 2 };

enum {
  GRADINE_PRECISION_NORMAL = 0,
  GRADINE_PRECISION_HIGH = 1,
  GRADINE_PRECISION_F16 = 2,
  GRADINE_PRECISION_BF16 = 3,
  GRADINE_PRECISION_FAST = 4
};

enum { GRADINE_ALIGNMENT = 64 };

typedef void (*gradine_job)(void* work, int32_t index);

/// How a call runs. Only the precision and the device bear on its result.
typedef struct gradine_context {
  size_t size;
  /// The most threads to use; 0 means one for each core, or `OMP_NUM_THREADS`.
  int64_t threads;
  /// A `GRADINE_PRECISION_` constant.
  int64_t precision;
  /// `GRADINE_CPU`, `GRADINE_CUDA` or `GRADINE_OPENCL`, and that device's stream.
  int64_t device;
  void* stream;

  /// Your own threads, in place of the library's. Calls `job(work, 0)` to `job(work, count - 1)`,
  /// on any threads and in any order, and returns when all have ended. `count` is at most
  /// `threads`, and no job waits for another.
  void (*parallel_for)(void* pool, int32_t count, gradine_job job, void* work);
  void* pool;

  /// Your own memory: both functions or neither. `allocate` returns `bytes` (never 0) bytes aligned
  /// to `GRADINE_ALIGNMENT`, or null. They may be called from several threads at once, and `heap`
  /// must outlive the tensors that came from it.
  void* (*allocate)(void* heap, size_t bytes);
  void (*deallocate)(void* heap, void* memory, size_t bytes);
  void* heap;
} gradine_context;

/// Returns to the system the freed memory that the default allocator keeps for reuse.
GRADINE_API void gradine_release_cached_memory(void);

// Tensors

enum {
  GRADINE_F32 = 0,
  GRADINE_F64 = 1,
  GRADINE_F16 = 2,
  GRADINE_BF16 = 3,
  GRADINE_I32 = 4,
  GRADINE_I64 = 5,
  GRADINE_U8 = 6,
  /// One byte, 0 or 1.
  GRADINE_BOOL = 7
};

/// All that describes a tensor but its memory.
typedef struct gradine_spec {
  size_t size;
  /// N, C, spatial for data and [G,] O, I, spatial for weights, in any layout. None is a scalar.
  gradine_ints shape;
  /// One of `GRADINE_F32` to `GRADINE_BOOL`.
  int64_t dtype;
  /// A tag such as "nhwc" or "nChw16c", or strides in elements. Neither means row-major, and both
  /// must agree. On a blocked axis, the stride is from block to block.
  const char* layout;
  gradine_ints strides;
  /// `GRADINE_CPU`, `GRADINE_CUDA` or `GRADINE_OPENCL`.
  int64_t device;
} gradine_spec;

/// Bytes from the lowest element to the end of the highest, with gaps and block padding.
GRADINE_API gradine_status gradine_spec_bytes(const gradine_spec* spec, int64_t* bytes);

/// The next four functions each make one, or store null if they fail.
typedef struct gradine_tensor gradine_tensor;

/// Your memory, which must outlive the tensor. `data` points at the element of index 0, and needs
/// only that element's alignment.
GRADINE_API gradine_status gradine_tensor_wrap(void* data, const gradine_spec* spec,
                                               gradine_tensor** tensor);
/// The same for memory that must not be written. It cannot serve as an output.
GRADINE_API gradine_status gradine_tensor_wrap_const(const void* data, const gradine_spec* spec,
                                                     gradine_tensor** tensor);
/// New memory from the context's allocator, filled with zeros.
GRADINE_API gradine_status gradine_tensor_create(const gradine_spec* spec,
                                                 const gradine_context* context,
                                                 gradine_tensor** tensor);
/// No spec and no memory yet. The first kernel that has it as an output deduces the one and
/// allocates the other, and from then on it is like any tensor.
GRADINE_API gradine_status gradine_tensor_create_deferred(gradine_tensor** tensor);
/// Frees the tensor, and its memory unless that is yours. Null is ignored.
GRADINE_API void gradine_tensor_destroy(gradine_tensor* tensor);

/// Fills `spec`, whose `size` you set. The strides are always given. The layout is null unless the
/// tensor has a tag, which lasts as long as the tensor.
GRADINE_API gradine_status gradine_tensor_spec(const gradine_tensor* tensor, gradine_spec* spec);
/// The address of the element of index 0. The second refuses const memory.
GRADINE_API gradine_status gradine_tensor_data(const gradine_tensor* tensor, const void** data);
GRADINE_API gradine_status gradine_tensor_mutable_data(gradine_tensor* tensor, void** data);

// Kernels
//
// Each is the function of the same name in `gradine::ops`, and takes its inputs, its outputs, a
// mode, its options and a context. Null leaves out an optional input, and skips an optional output
// and the work for it. An output that "needs a shape" cannot be deferred. A `_backward` function
// takes `dy`, the gradient of the forward function's result, and that function's options.

/// Which outputs are added to, and not overwritten.
typedef uint32_t gradine_mode;
#define GRADINE_OVERWRITE UINT32_C(0)
#define GRADINE_ACCUMULATE UINT32_C(0xFFFFFFFF)
/// Only the output at this position, the first being 0. Combine several with `|`.
#define GRADINE_ACCUMULATE_OUTPUT(position) (UINT32_C(1) << (position))

/// Calls any operator by its name. `inputs` and `outputs` are those of its function in
/// `gradine::ops`, in that order, and optional ones at the end may be left off. `options` is null,
/// or words as in a problem string: "stride=2,1 padding=same". Their defaults are those of C++.
GRADINE_API gradine_status gradine_call(const char* op, const gradine_tensor* const* inputs,
                                        size_t input_count, gradine_tensor* const* outputs,
                                        size_t output_count, gradine_mode mode, const char* options,
                                        const gradine_context* context);
/// Checks such a call without any data, and fills each spec in `outputs`, whose `size` you set,
/// with the output's shape, default type and device. It is row-major, though any layout would
/// serve. Null leaves out or skips a tensor. For an output that needs a shape, you set `shape` too.
GRADINE_API gradine_status gradine_infer_outputs(const char* op, const gradine_spec* const* inputs,
                                                 size_t input_count, gradine_spec* const* outputs,
                                                 size_t output_count, const char* options,
                                                 const gradine_context* context);

// Plans

/// A call that has been checked and given an implementation, to be run many times. It never
/// changes, so several threads may run it at once, each with its own scratch.
typedef struct gradine_plan gradine_plan;

/// Takes what `gradine_call` does, with a spec in place of each tensor, or stores null. The pool,
/// the heap and the stream of the context must outlive the plan.
GRADINE_API gradine_status gradine_plan_create(const char* op, const gradine_spec* const* inputs,
                                               size_t input_count,
                                               const gradine_spec* const* outputs,
                                               size_t output_count, gradine_mode mode,
                                               const char* options, const gradine_context* context,
                                               gradine_plan** plan);
/// The scratch that a run needs, at any alignment, on the device of its tensors.
GRADINE_API gradine_status gradine_plan_scratch_bytes(const gradine_plan* plan, size_t* bytes);
/// Runs on tensors that have the planned specs. With a null `scratch` it takes its own from the
/// context's allocator.
GRADINE_API gradine_status gradine_plan_run(const gradine_plan* plan,
                                            const gradine_tensor* const* inputs, size_t input_count,
                                            gradine_tensor* const* outputs, size_t output_count,
                                            void* scratch, size_t scratch_bytes);
/// Null is ignored.
GRADINE_API void gradine_plan_destroy(gradine_plan* plan);

// Convolution

typedef struct gradine_conv_options {
  size_t size;
  gradine_ints stride;       ///< Default 1.
  gradine_ints padding;      ///< Default 0.
  gradine_ints end_padding;  ///< Default `padding`.
  int64_t same_padding;      ///< If not 0, pads to ceil(input / stride), in place of those two.
  gradine_ints dilation;     ///< Default 1.
  int64_t groups;            ///< Default 1, or the weights' axis for the groups.
} gradine_conv_options;

/// Cross-correlates `x` with `w`. `bias` is optional.
GRADINE_API gradine_status gradine_conv(const gradine_tensor* x, const gradine_tensor* w,
                                        const gradine_tensor* bias, gradine_tensor* y,
                                        gradine_mode mode, const gradine_conv_options* options,
                                        const gradine_context* context);
/// `dx` needs a shape.
GRADINE_API gradine_status gradine_conv_backward_data(const gradine_tensor* dy,
                                                      const gradine_tensor* w, gradine_tensor* dx,
                                                      gradine_mode mode,
                                                      const gradine_conv_options* options,
                                                      const gradine_context* context);
/// Either gradient is optional. `dw` needs a shape.
GRADINE_API gradine_status gradine_conv_backward_weights(
    const gradine_tensor* x, const gradine_tensor* dy, gradine_tensor* dw, gradine_tensor* dbias,
    gradine_mode mode, const gradine_conv_options* options, const gradine_context* context);

/// As `gradine_conv_options`, but `same_padding` pads to input * stride.
typedef struct gradine_conv_transpose_options {
  size_t size;
  gradine_ints stride;
  gradine_ints padding;
  gradine_ints end_padding;
  int64_t same_padding;
  gradine_ints dilation;
  int64_t groups;
  gradine_ints output_padding;  ///< Default 0.
} gradine_conv_transpose_options;

/// These three take what the three above take.
GRADINE_API gradine_status gradine_conv_transpose(const gradine_tensor* x, const gradine_tensor* w,
                                                  const gradine_tensor* bias, gradine_tensor* y,
                                                  gradine_mode mode,
                                                  const gradine_conv_transpose_options* options,
                                                  const gradine_context* context);
GRADINE_API gradine_status gradine_conv_transpose_backward_data(
    const gradine_tensor* dy, const gradine_tensor* w, gradine_tensor* dx, gradine_mode mode,
    const gradine_conv_transpose_options* options, const gradine_context* context);
GRADINE_API gradine_status gradine_conv_transpose_backward_weights(
    const gradine_tensor* x, const gradine_tensor* dy, gradine_tensor* dw, gradine_tensor* dbias,
    gradine_mode mode, const gradine_conv_transpose_options* options,
    const gradine_context* context);

/// As `gradine_conv_options`. The groups follow from the shapes.
typedef struct gradine_deform_conv_options {
  size_t size;
  gradine_ints stride;
  gradine_ints padding;
  gradine_ints end_padding;
  int64_t same_padding;
  gradine_ints dilation;
} gradine_deform_conv_options;

/// Convolves with every tap moved by its offset. `mask` and `bias` are optional.
GRADINE_API gradine_status gradine_deform_conv2d(
    const gradine_tensor* x, const gradine_tensor* offsets, const gradine_tensor* mask,
    const gradine_tensor* w, const gradine_tensor* bias, gradine_tensor* y, gradine_mode mode,
    const gradine_deform_conv_options* options, const gradine_context* context);
/// `mask` and each gradient are optional.
GRADINE_API gradine_status gradine_deform_conv2d_backward(
    const gradine_tensor* x, const gradine_tensor* offsets, const gradine_tensor* mask,
    const gradine_tensor* w, const gradine_tensor* dy, gradine_tensor* dx, gradine_tensor* doffsets,
    gradine_tensor* dmask, gradine_tensor* dw, gradine_tensor* dbias, gradine_mode mode,
    const gradine_deform_conv_options* options, const gradine_context* context);

// Pooling

/// Who gets the gradient when several elements of a window hold its maximum.
enum { GRADINE_TIES_FIRST = 0, GRADINE_TIES_ALL = 1 };

/// Give `kernel`, or `output_size`. Padding is as in `gradine_conv_options`.
typedef struct gradine_max_pool_options {
  size_t size;
  gradine_ints kernel;
  gradine_ints stride;  ///< Default `kernel`.
  gradine_ints padding;
  gradine_ints end_padding;
  int64_t same_padding;
  gradine_ints dilation;     ///< Default 1.
  int64_t round_up;          ///< If not 0, rounds the output's extents up.
  gradine_ints output_size;  ///< Adaptive pooling, in place of all the above.
  int64_t ties;              ///< A `GRADINE_TIES_` constant.
} gradine_max_pool_options;

/// The greatest of each window. `positions` is optional.
GRADINE_API gradine_status gradine_max_pool(const gradine_tensor* x, gradine_tensor* y,
                                            gradine_tensor* positions, gradine_mode mode,
                                            const gradine_max_pool_options* options,
                                            const gradine_context* context);
/// `y` is optional. It saves a pass where all ties count.
GRADINE_API gradine_status gradine_max_pool_backward(
    const gradine_tensor* x, const gradine_tensor* y, const gradine_tensor* dy, gradine_tensor* dx,
    gradine_mode mode, const gradine_max_pool_options* options, const gradine_context* context);
/// The fastest backward pass, for `GRADINE_TIES_FIRST`. `dx` needs a shape.
GRADINE_API gradine_status gradine_max_pool_backward_saved(const gradine_tensor* positions,
                                                           const gradine_tensor* dy,
                                                           gradine_tensor* dx, gradine_mode mode,
                                                           const gradine_max_pool_options* options,
                                                           const gradine_context* context);

/// The windows are as in `gradine_max_pool_options`.
typedef struct gradine_avg_pool_options {
  size_t size;
  gradine_ints kernel;
  gradine_ints stride;
  gradine_ints padding;
  gradine_ints end_padding;
  int64_t same_padding;
  int64_t round_up;
  gradine_ints output_size;
  int64_t exclude_padding;  ///< If not 0, the padding does not count towards the divisor.
  int64_t divisor;          ///< If not 0, the divisor of every window.
} gradine_avg_pool_options;

/// The sum of each window, over the divisor that the options choose.
GRADINE_API gradine_status gradine_avg_pool(const gradine_tensor* x, gradine_tensor* y,
                                            gradine_mode mode,
                                            const gradine_avg_pool_options* options,
                                            const gradine_context* context);
/// `dx` needs a shape.
GRADINE_API gradine_status gradine_avg_pool_backward(const gradine_tensor* dy, gradine_tensor* dx,
                                                     gradine_mode mode,
                                                     const gradine_avg_pool_options* options,
                                                     const gradine_context* context);

// Layout. The first three are their own backward passes, `permute` with the inverse order.

/// Copies `x` into the layout and the type of `y`.
GRADINE_API gradine_status gradine_reorder(const gradine_tensor* x, gradine_tensor* y,
                                           gradine_mode mode, const gradine_context* context);
/// Copies `x` in logical row-major order. `y` needs a shape.
GRADINE_API gradine_status gradine_reshape(const gradine_tensor* x, gradine_tensor* y,
                                           gradine_mode mode, const gradine_context* context);

typedef struct gradine_permute_options {
  size_t size;
  gradine_ints order;  ///< Axis `i` of `y` is axis `order[i]` of `x`.
} gradine_permute_options;

/// Copies `x` with its logical axes in another order.
GRADINE_API gradine_status gradine_permute(const gradine_tensor* x, gradine_tensor* y,
                                           gradine_mode mode,
                                           const gradine_permute_options* options,
                                           const gradine_context* context);

/// Stretches `x` by NumPy's rule. `y` needs a shape.
GRADINE_API gradine_status gradine_broadcast(const gradine_tensor* x, gradine_tensor* y,
                                             gradine_mode mode, const gradine_context* context);
/// Its backward pass: sums `x` over the axes on which `y` broadcasts. `y` needs a shape.
GRADINE_API gradine_status gradine_sum_to(const gradine_tensor* x, gradine_tensor* y,
                                          gradine_mode mode, const gradine_context* context);

// Regions. `rois` is [R, 5], a row being (image, x1, y1, x2, y2). `dx` needs a shape unless the
// call takes `x`.

typedef struct gradine_roi_pool_options {
  size_t size;
  gradine_ints output_size;  ///< Default 7.
  double spatial_scale;      ///< Default 1. Turns the coordinates of `rois` into pixels of `x`.
} gradine_roi_pool_options;

/// The greatest pixel of each bin. `argmax` is optional, but the backward pass needs it.
GRADINE_API gradine_status gradine_roi_pool(const gradine_tensor* x, const gradine_tensor* rois,
                                            gradine_tensor* y, gradine_tensor* argmax,
                                            gradine_mode mode,
                                            const gradine_roi_pool_options* options,
                                            const gradine_context* context);
GRADINE_API gradine_status gradine_roi_pool_backward(const gradine_tensor* dy,
                                                     const gradine_tensor* rois,
                                                     const gradine_tensor* argmax,
                                                     gradine_tensor* dx, gradine_mode mode,
                                                     const gradine_roi_pool_options* options,
                                                     const gradine_context* context);
/// The mean of each bin's pixels, from channels of the bin's own.
GRADINE_API gradine_status gradine_ps_roi_pool(const gradine_tensor* x, const gradine_tensor* rois,
                                               gradine_tensor* y, gradine_mode mode,
                                               const gradine_roi_pool_options* options,
                                               const gradine_context* context);
GRADINE_API gradine_status gradine_ps_roi_pool_backward(const gradine_tensor* dy,
                                                        const gradine_tensor* rois,
                                                        gradine_tensor* dx, gradine_mode mode,
                                                        const gradine_roi_pool_options* options,
                                                        const gradine_context* context);

typedef struct gradine_roi_align_options {
  size_t size;
  gradine_ints output_size;
  double spatial_scale;
  int64_t sampling_ratio;  ///< Samples along each axis of a bin. Default one for each pixel.
  int64_t aligned;         ///< If not 0, shifts boxes by half a pixel.
} gradine_roi_align_options;

/// The mean of bilinear samples in each bin.
GRADINE_API gradine_status gradine_roi_align(const gradine_tensor* x, const gradine_tensor* rois,
                                             gradine_tensor* y, gradine_mode mode,
                                             const gradine_roi_align_options* options,
                                             const gradine_context* context);
GRADINE_API gradine_status gradine_roi_align_backward(const gradine_tensor* dy,
                                                      const gradine_tensor* rois,
                                                      gradine_tensor* dx, gradine_mode mode,
                                                      const gradine_roi_align_options* options,
                                                      const gradine_context* context);

typedef struct gradine_ps_roi_align_options {
  size_t size;
  gradine_ints output_size;
  double spatial_scale;
  int64_t sampling_ratio;
} gradine_ps_roi_align_options;

/// Aligned ROI align in which each bin reads channels of its own.
GRADINE_API gradine_status gradine_ps_roi_align(const gradine_tensor* x, const gradine_tensor* rois,
                                                gradine_tensor* y, gradine_mode mode,
                                                const gradine_ps_roi_align_options* options,
                                                const gradine_context* context);
GRADINE_API gradine_status gradine_ps_roi_align_backward(
    const gradine_tensor* dy, const gradine_tensor* rois, gradine_tensor* dx, gradine_mode mode,
    const gradine_ps_roi_align_options* options, const gradine_context* context);

typedef struct gradine_deform_roi_pool_options {
  size_t size;
  gradine_ints output_size;
  double spatial_scale;
  int64_t sampling_ratio;
  /// An offset of 1 moves a bin by this fraction of its box; 0.1 is usual. It has no default: 0 is
  /// refused if there are offsets.
  double gamma;
} gradine_deform_roi_pool_options;

/// Aligned ROI align whose bins are moved by the optional `offsets`.
GRADINE_API gradine_status gradine_deform_roi_pool(const gradine_tensor* x,
                                                   const gradine_tensor* rois,
                                                   const gradine_tensor* offsets, gradine_tensor* y,
                                                   gradine_mode mode,
                                                   const gradine_deform_roi_pool_options* options,
                                                   const gradine_context* context);
/// `offsets` and either gradient are optional.
GRADINE_API gradine_status gradine_deform_roi_pool_backward(
    const gradine_tensor* dy, const gradine_tensor* x, const gradine_tensor* rois,
    const gradine_tensor* offsets, gradine_tensor* dx, gradine_tensor* doffsets, gradine_mode mode,
    const gradine_deform_roi_pool_options* options, const gradine_context* context);

typedef struct gradine_deform_ps_roi_pool_options {
  size_t size;
  gradine_ints output_size;
  double spatial_scale;
  int64_t group_size;       ///< Default 1.
  int64_t part_size;        ///< Default that of the offsets.
  int64_t sample_per_part;  ///< Default 1.
  double trans_std;         ///< As `gamma` above.
} gradine_deform_ps_roi_pool_options;

/// Deformable position-sensitive pooling. `offsets` and `count` are optional.
GRADINE_API gradine_status gradine_deform_ps_roi_pool(
    const gradine_tensor* x, const gradine_tensor* rois, const gradine_tensor* offsets,
    gradine_tensor* y, gradine_tensor* count, gradine_mode mode,
    const gradine_deform_ps_roi_pool_options* options, const gradine_context* context);
/// `offsets`, `count` and either gradient are optional.
GRADINE_API gradine_status gradine_deform_ps_roi_pool_backward(
    const gradine_tensor* dy, const gradine_tensor* x, const gradine_tensor* rois,
    const gradine_tensor* offsets, const gradine_tensor* count, gradine_tensor* dx,
    gradine_tensor* doffsets, gradine_mode mode, const gradine_deform_ps_roi_pool_options* options,
    const gradine_context* context);

/// These options cannot be null.
typedef struct gradine_nms_options {
  size_t size;
  double iou_threshold;  ///< It has no default: with 0, any overlap suppresses.
} gradine_nms_options;

/// Non-maximum suppression of `boxes`, [R, 4]. `keep`, [R], gets the indices of those that survive,
/// from the highest score down, and then -1. `count`, a scalar, gets their number. Both are i32 or
/// i64.
GRADINE_API gradine_status gradine_nms(const gradine_tensor* boxes, const gradine_tensor* scores,
                                       gradine_tensor* keep, gradine_tensor* count,
                                       const gradine_nms_options* options,
                                       const gradine_context* context);
/// The same, where a box suppresses only those of its own class.
GRADINE_API gradine_status gradine_batched_nms(const gradine_tensor* boxes,
                                               const gradine_tensor* scores,
                                               const gradine_tensor* classes, gradine_tensor* keep,
                                               gradine_tensor* count,
                                               const gradine_nms_options* options,
                                               const gradine_context* context);

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-use-using)
