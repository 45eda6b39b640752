#include "ops/matmul/cpu/product.h"

#include <gradine/ops/conv.h>

#include "core/geometry.h"
#include "cpu/gemm/gemm.h"
#include "gpu/engines/product.h"
#include "runtime/broadcast.h"
#include "runtime/reduction.h"

namespace gradine {
namespace {

/// A depth block of a task's rows (192 x 256 floats) stays in L2 beside its part of the result.
constexpr Index kTaskRows = 192;
constexpr Index kTaskColumns = 128;
/// The depth of one call of the GEMM, whose table of offsets is made once.
constexpr Index kCallDepth = 4096;
/// A small result over a long depth is cut along the depth, into shares with partial sums.
constexpr Index kEnoughTasks = 64;
constexpr Index kMostCallsAShare = 128;

/// Strides that stay in place along axes of extent 1, so that these broadcast.
Dims batch_strides(const Spec& matrices) {
  Dims strides = part_of(matrices.strides(), 0, matrices.rank() - 2);
  for (int axis = 0; axis < strides.size(); ++axis) {
    if (matrices.shape()[axis] == 1) strides[axis] = 0;
  }
  return strides;
}

/// Writes dense [shares, batch..., M, N].
template <class T>
struct ProductStep {
  ProductStep(Planner& plan, const Buffer& left, const Buffer& right, const Shape& result)
      : gemm(&GemmKernels<T>::get(plan.isa())),
        batch(part_of(result, 0, result.size() - 2)),
        rows(result[batch.size()]),
        columns(result.back()),
        depth(left.shape().back()),
        task_rows(round_up(even_part(rows, kTaskRows), GemmKernels<T>::kTileRows)),
        a(left.dtype() == dtype_of<T>() && !is_blocked(left)
              ? left
              : plan.converted(left, dtype_of<T>())) {
    const int rank = result.size();
    const std::array panels{Layout::Block{rank - 1, static_cast<int>(gemm->panel)}};
    const Dims order = joined(identity_order(rank - 2), {rank - 1, rank - 2});
    b = plan.converted(right, dtype_of<T>(), Layout::ordered(order, panels));

    const Shape tiles{batch.product(), ceil_div(rows, task_rows), ceil_div(columns, kTaskColumns)};
    const Index calls = ceil_div(depth, kCallDepth);
    const Index shares =
        std::clamp(kEnoughTasks / tiles.product(), ceil_div(calls, kMostCallsAShare), calls);
    tasks = joined({shares}, tiles);
    a_depth = multiples(std::min(depth, kCallDepth), a.strides().back());
    a_rows = multiples(std::min(rows, task_rows), a.strides()[rank - 2]);
    c_rows = multiples(std::min(rows, task_rows), columns);
  }

  void operator()(const Run& run) const {
    // About a vector's worth of multiply-adds costs as much as moving an element.
    const Index cost = std::ssize(a_rows) * std::min(columns, kTaskColumns) * depth / tasks[0] / 8;
    parallel_ranges(run.context(), tasks.product(), cost, [&](Index begin, Index end) {
      for (Index task = begin; task < end; ++task) compute(run, unravel(task, tasks));
    });
  }

  void compute(const Run& run, const Dims& task) const {
    const Index share = task[0];
    const Dims matrix = unravel(task[1], batch);
    const Index row = task[2] * task_rows;
    const Index column = task[3] * kTaskColumns;
    const T* const left =
        run.data<T>(a) + dot(matrix, batch_strides(a)) + row * a.strides()[batch.size()];
    const T* const right = run.data<T>(b) + dot(matrix, batch_strides(b)) + column * depth;
    T* const result = run.data<T>(c) + ((share * tasks[1] + task[1]) * rows + row) * columns;

    const Index begin = share * depth / tasks[0];
    const Index end = (share + 1) * depth / tasks[0];
    for (Index k = begin; k < end; k += kCallDepth) {
      gemm->multiply({.rows = std::min(task_rows, rows - row),
                      .columns = std::min(kTaskColumns, columns - column),
                      .depth = std::min(kCallDepth, end - k),
                      .a = left + k * a.strides().back(),
                      .a_rows = a_rows.data(),
                      .a_depth = a_depth.data(),
                      .b = right + k * gemm->panel,
                      .b_panel_stride = depth * gemm->panel,
                      .c = result + column,
                      .c_rows = c_rows.data(),
                      .accumulate = k > begin,
                      .bias = bias && share == 0 ? run.data<T>(bias) + column : nullptr});
    }
  }

  const GemmKernels<T>* gemm;
  Shape batch;
  Index rows;
  Index columns;
  Index depth;
  Index task_rows;
  Buffer a;
  Buffer b;
  Buffer bias;
  Buffer c;
  /// Shares, matrices, blocks of rows, blocks of columns.
  Shape tasks;
  std::vector<Index> a_rows;
  std::vector<Index> a_depth;
  std::vector<Index> c_rows;
};

/// A matrix as a 1-D convolution's data: its rows are pixels, and its columns channels.
Buffer as_pixels(const Buffer& matrix, Index images) {
  const Index pixels = matrix.shape()[0] / images;
  const Index row = matrix.strides()[0];
  return matrix.view({images, matrix.shape()[1], pixels}, {pixels * row, matrix.strides()[1], row});
}

bool is_dense(const Buffer& matrix) { return matrix == Spec(matrix.shape(), matrix.dtype()); }

/// Convolution prefetches many rows, and has bf16 products for them. With few rows it gains only by
/// leaving a large matrix of weights, or its gradient, unpacked.
bool is_faster_as_convolution(Index rows, const Buffer& weights, bool is_forward) {
  constexpr Index kManyRows = 256;
  if (rows >= kManyRows) return true;
  if (!is_dense(weights)) return false;
  const Index outputs = weights.shape()[0];
  const Index inputs = weights.shape()[1];
  constexpr Index kManyOutputs = 256;
  constexpr Index kLongSum = 1024;
  if (is_forward) return outputs >= kManyOutputs && inputs >= kLongSum;
  constexpr Index kShortestSide = 64;
  constexpr Index kLargeGradient = 32 << 10;
  return std::min(outputs, inputs) >= kShortestSide && weights.count() >= kLargeGradient;
}

/// A product of operands whose rows are contiguous is a 1 x 1 convolution along them, or its weight
/// gradient.
template <class T>
bool add_as_convolution(Planner& plan, const Buffer& a, const Buffer& b, const Buffer& bias,
                        const Buffer& y) {
  if (y.rank() != 2 || is_blocked(a) || is_blocked(b) || is_blocked(y)) return false;
  const Buffer dy = a.permuted({1, 0});
  const bool is_forward = is_dense(a);
  if (!is_forward && (bias || !is_dense(dy) || !is_dense(b))) return false;

  const Buffer data = is_forward ? a : b;
  const Buffer matrix = is_forward ? b.permuted({1, 0}) : y;
  const Index rows = data.shape()[0];
  if (!is_faster_as_convolution(rows, matrix, is_forward)) return false;

  // One f64 tensor has the convolution compute in f64.
  const Buffer x = std::is_same_v<T, double> ? plan.converted(data, DType::f64) : data;
  const Buffer w = matrix.view(joined(matrix.shape(), {1}), joined(matrix.strides(), {0}));
  if (is_forward) {
    plan.call("conv", {as_pixels(x, 1), w, bias}, {as_pixels(y, 1)}, ConvOptions());
  } else {
    // A bf16 weight gradient pairs each image with another.
    const Index images = x.dtype() == DType::bf16 && rows % 2 == 0 ? 2 : 1;
    plan.call("conv_backward_weights", {as_pixels(x, images), as_pixels(dy, images)}, {w},
              ConvOptions());
  }
  return true;
}

}  // namespace

template <class T>
void add_product(Planner& plan, const Buffer& a, const Buffer& b, const Buffer& bias,
                 const Buffer& y) {
  if (y.count() == 0) return;
  if (a.count() == 0 || b.count() == 0) {
    bias ? plan.copy(broadcast(plan, bias, y.shape()), y) : plan.fill(0, y);
    return;
  }
  if (is_gpu(plan.device())) return gpu::add_product<T>(plan, a, b, bias, y);
  if (add_as_convolution<T>(plan, a, b, bias, y)) return;
  const int batch_rank = y.rank() - 2;
  const Shape batch =
      *common_shape(part_of(a.shape(), 0, batch_rank), part_of(b.shape(), 0, batch_rank));
  const Spec full(joined(batch, part_of(y.shape(), batch_rank)), dtype_of<T>());
  const Buffer product =
      full.shape() == y.shape() ? plan.staging_buffer(y, dtype_of<T>()) : plan.temporary(full);

  ProductStep<T> step(plan, a, b, full.shape());
  const Index shares = step.tasks[0];
  step.bias = plan.converted(bias, dtype_of<T>());
  step.c = shares == 1 ? product : plan.temporary(Spec({shares, full.count()}, dtype_of<T>()));
  plan.step(step);
  if (shares > 1) {
    add_reduction<T>(plan, Reduction::sum, step.c, {0},
                     product.view(Spec({full.count()}, dtype_of<T>())));
  }
  add_reduction<T>(plan, Reduction::sum, product, stretched_axes(y.shape(), full.shape()), y);
}

template void add_product<float>(Planner&, const Buffer&, const Buffer&, const Buffer&,
                                 const Buffer&);
template void add_product<double>(Planner&, const Buffer&, const Buffer&, const Buffer&,
                                  const Buffer&);

}  // namespace gradine
