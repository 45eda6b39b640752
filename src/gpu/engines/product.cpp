#include "gpu/engines/product.h"

#include "gpu/engines/library.h"
#include "gpu/engines/reduction.h"
#include "gpu/kernels/gemm.h"
#include "runtime/broadcast.h"

namespace gradine::gpu {
namespace {

/// The last two axes as a column-major BLAS matrix, if their strides allow it. `stride` is left at
/// 0.
std::optional<BlasMatrices> as_blas(const Spec& stack) {
  if (is_blocked(stack) || lowest_offset(stack) < 0) return {};
  for (const bool transposed : {false, true}) {
    const int along = stack.rank() - (transposed ? 1 : 2);
    const int across = stack.rank() - (transposed ? 2 : 1);
    const Index length = stack.shape()[along];
    const Index leading = stack.shape()[across] == 1 ? length : stack.strides()[across];
    if ((length == 1 || stack.strides()[along] == 1) && leading >= length) {
      return BlasMatrices{transposed, leading};
    }
  }
  return {};
}

Buffer blas_operand(Planner& plan, const Buffer& stack, DType dtype) {
  if (stack.dtype() == dtype && as_blas(stack)) return stack;
  const Layout own = Layout::ordered(memory_order(stack));
  return plan.converted(stack, dtype, as_blas(Spec(stack.shape(), dtype, own)) ? own : Layout());
}

bool is_blas_result(const Buffer& y, DType operands) {
  const bool has_gaps = y.size_bytes() != y.count() * size_of(y.dtype());
  return (y.dtype() == operands || (y.dtype() == DType::f32 && size_of(operands) == 2)) &&
         !y.accumulates() && !has_gaps && as_blas(y);
}

bool has_libraries(const Planner& plan) { return back_end(plan.device()).libraries() != nullptr; }

/// The tiles of one matrix of a stack.
template <class T>
Index tiles_of(const Shape& stack) {
  return ceil_div(stack[stack.size() - 2], TiledGemm<T>::kTile) *
         ceil_div(stack.back(), TiledGemm<T>::kTile);
}

/// One batched GEMM covers the longest batch axis, and the step loops over the other batch axes.
void add_library_gemm(Planner& plan, const Buffer& a, const Buffer& b, const Buffer& c,
                      const Nest<3>& stack) {
  const int rows = c.rank() - 2;
  const auto longest =
      std::ranges::max_element(stack.extents, {}, &Divisor::value) - stack.extents.begin();
  Nest<3> calls;
  for (int i = 0; i < stack.loops; ++i) {
    if (i != longest) calls.wrap(stack.extents[i].value(), stack.strides[i]);
  }
  const auto matrices = [&](const Buffer& each, int which) {
    return BlasMatrices{as_blas(each)->transposed, as_blas(each)->leading,
                        stack.strides[longest][which]};
  };
  const Gemm gemm{.operands = a.dtype(),
                  .result = c.dtype(),
                  .tf32 = allows_tf32(plan.signature(), a.dtype()),
                  .m = c.shape()[rows],
                  .n = c.shape().back(),
                  .k = a.shape().back(),
                  .count = stack.extents[longest].value(),
                  .a = matrices(a, 0),
                  .b = matrices(b, 1),
                  .c = matrices(c, 2)};
  const Device device = plan.device();
  Libraries* const libraries = back_end(device).libraries();
  plan.with_own_scratch([&] {
    const PlannedWorkspace workspace(plan, libraries->prepare_gemm());
    plan.step([=](const Run& run) {
      const Aligned left(device, run, a, false);
      const Aligned right(device, run, b, false);
      const Aligned result(device, run, c, true);
      for (Index call = 0; call < calls.count; ++call) {
        const auto at = calls.offsets(call);
        libraries->multiply(gemm, left.data() + at[0] * size_of(gemm.operands),
                            right.data() + at[1] * size_of(gemm.operands),
                            result.data() + at[2] * size_of(gemm.result), workspace.in(run),
                            run.context().stream);
      }
      result.write_back();
    });
  });
}

template <class T>
void add_tiled_gemm(Planner& plan, const Buffer& a, const Buffer& b, const Buffer& c,
                    const Nest<3>& stack) {
  const int rows = c.rank() - 2;
  launch(plan, stack.count * tiles_of<T>(c.shape()), [=](const Run& run) {
    const auto operand = [&](const Buffer& each, int axis, int k_axis) {
      return GemmOperand<T>{reals<T>(run, each), each.shape()[axis], each.strides()[axis],
                            each.strides()[k_axis]};
    };
    return TiledGemm<T>{operand(a, rows, rows + 1), operand(b, rows + 1, rows), a.shape().back(),
                        reals<T>(run, c),           c.strides().back(),         stack};
  });
}

template <class T>
void add_gemm(Planner& plan, const Buffer& a, const Buffer& b, const Buffer& c) {
  if (as_blas(c)->transposed) {
    return add_gemm<T>(plan, b.transposed(), a.transposed(), c.transposed());
  }
  Nest<3> stack;
  for (int axis = c.rank() - 3; axis >= 0; --axis) {
    const auto step = [&](const Buffer& each) {
      return each.shape()[axis] == 1 ? 0 : each.strides()[axis];
    };
    stack.wrap(c.shape()[axis], {step(a), step(b), step(c)});
  }
  (has_libraries(plan) ? add_library_gemm : add_tiled_gemm<T>)(plan, a, b, c, stack);
}

/// The length of split-K's slices at which the tiled GEMM has blocks enough for a small GPU. A
/// library splits for itself.
template <class T>
Index busy_split(const Planner& plan, const Shape& product, Index k) {
  constexpr Index kBlocks = kBusyBlocks / 8;
  constexpr Index kShortest = 512;
  if (has_libraries(plan)) return k;
  const Index tiles = part_of(product, 0, product.size() - 2).product() * tiles_of<T>(product);
  const Index length = ceil_div(k, ceil_div(kBlocks, tiles));
  return round_up(std::max(length, kShortest), TiledGemm<T>::kDepth);
}

/// `length` indices of one axis, from `first` on.
Buffer slice_of(const Buffer& plain, int axis, Index first, Index length) {
  Shape shape = plain.shape();
  shape[axis] = length;
  return plain.view(shape, plain.strides(), first * plain.strides()[axis]);
}

/// Split-K: multiplies slices of K apart, and then sums their products in a fixed order.
template <class T>
void add_split_k(Planner& plan, const Buffer& a, const Buffer& b, const Buffer& c,
                 Index split_length) {
  const Index k = a.shape().back();
  const Index splits = ceil_div(k, split_length);
  const Index stride = round_up(c.count(), kLibraryAlignment);
  const Buffer sums = plan.temporary(Spec({splits, stride}, dtype_of<T>()));
  // The slices of full length are one batch, along a new first axis, if there is room for that.
  const Index batched = c.rank() < kMaxRank ? k / split_length : 0;
  const auto batch_of = [&](const Buffer& slice, Index step) {
    return slice.view(joined({batched}, slice.shape()), joined({step}, slice.strides()));
  };
  const auto slices_of = [&](const Buffer& operand, int axis) {
    return batch_of(slice_of(operand, axis, 0, split_length),
                    split_length * operand.strides()[axis]);
  };
  if (batched > 0) {
    add_gemm<T>(plan, slices_of(a, a.rank() - 1), slices_of(b, b.rank() - 2),
                batch_of(sums.view(c), stride));
  }
  for (Index i = batched; i < splits; ++i) {
    const Index length = std::min(split_length, k - i * split_length);
    add_gemm<T>(plan, slice_of(a, a.rank() - 1, i * split_length, length),
                slice_of(b, b.rank() - 2, i * split_length, length), sums.view(c, i * stride));
  }
  gpu::add_reduction<T>(plan, Reduction::sum, sums.view({splits, c.count()}, {stride, 1}), {0},
                        c.view(Spec({c.count()}, dtype_of<T>())));
}

}  // namespace

void add_bias(Planner& plan, const Buffer& x, const Buffer& bias, const Buffer& y) {
  bias ? plan.call("add", {x, bias}, {y}) : plan.copy(x, y);
}

template <class T>
void add_product(Planner& plan, const Buffer& a, const Buffer& b, const Buffer& bias,
                 const Buffer& y) {
  const DType operands = operand_type<T>(plan.signature(), a.dtype(), b.dtype(), y.dtype());
  const Buffer left = blas_operand(plan, a, operands);
  const Buffer right = blas_operand(plan, b, operands);
  const int rows = y.rank() - 2;
  const Shape full = joined(*common_shape(part_of(a.shape(), 0, rows), part_of(b.shape(), 0, rows)),
                            part_of(y.shape(), rows));
  const Index k = a.shape().back();
  const Index longest = longest_sum(operands, allows_tf32(plan.signature(), operands), y.dtype(),
                                    plan.signature().precision);
  // Even slices mostly leave no shorter one, which would need a call of its own.
  const Index even = k <= longest ? k : round_up(even_part(k, longest), kLibraryAlignment);
  const Index split_length = std::min(even, busy_split<T>(plan, full, k));
  const bool is_long = k > split_length;

  // A 16-bit result is rounded once, after the bias and after split-K's sum.
  const bool in_place = full == y.shape() && is_blas_result(y, operands) &&
                        ((!bias && !is_long) || y.dtype() == dtype_of<T>());
  const Buffer product = in_place ? y : plan.temporary(Spec(full, dtype_of<T>()));
  is_long ? add_split_k<T>(plan, left, right, product, split_length)
          : add_gemm<T>(plan, left, right, product);
  if (full == y.shape()) return add_bias(plan, product, bias, y);
  add_bias(plan, product, bias, product);
  gpu::add_reduction<T>(plan, Reduction::sum, product, stretched_axes(y.shape(), full), y);
}

template void add_product<float>(Planner&, const Buffer&, const Buffer&, const Buffer&,
                                 const Buffer&);
template void add_product<double>(Planner&, const Buffer&, const Buffer&, const Buffer&,
                                  const Buffer&);

}  // namespace gradine::gpu
