// A matrix for each head, as an operand or a result of attention's products.
#pragma once

#include "core/geometry.h"
#include "cpu/gemm/packing.h"
#include "ops/attention/shape.h"
#include "runtime/broadcast.h"
#include "runtime/reduction.h"

namespace gradine::attention {

/// [copies, batch..., rows, columns], with contiguous rows. Only partial sums have several copies.
class Matrices {
 public:
  Matrices() = default;

  /// An input, read in place if it can be.
  static Matrices input(Planner& plan, const Buffer& given, const Shape& shape, DType dtype) {
    if (!given) return {};
    const Buffer usable = is_usable(given, dtype)
                              ? given
                              : plan.converted(given, dtype, Layout::ordered(order_of(given)));
    return Matrices(broadcast(plan, usable, joined({1}, shape)));
  }

  /// An output itself, or else terms at `shape` that `write_back` adds up.
  static Matrices output(Planner& plan, const Buffer& given, Index copies, const Shape& shape,
                         DType dtype) {
    if (!given) return {};
    if (copies == 1 && given.shape() == shape && is_usable(given, dtype) && !given.accumulates()) {
      return Matrices(given.view(joined({1}, shape), joined({0}, given.strides())));
    }
    Dims order{0};
    for (const Index axis : given.shape() == shape ? order_of(given) : identity_order(shape.size()))
      order.push_back(axis + 1);
    Matrices terms(plan.temporary(Spec(joined({copies}, shape), dtype, Layout::ordered(order))));
    terms.target_ = given;
    return terms;
  }

  void write_back(Planner& plan) const {
    if (!target_) return;
    add_reduction(plan, data_.dtype(), Reduction::sum, data_,
                  stretched_axes(target_.shape(), data_.shape()), target_);
  }

  explicit operator bool() const { return static_cast<bool>(data_); }
  const Buffer& data() const { return data_; }
  Index columns() const { return data_.shape().back(); }
  /// Strides, which are 0 along an extent of 1.
  Index row_stride() const { return strides_[data_.rank() - 2]; }
  Index column_stride() const { return strides_.back(); }
  /// The offsets of the rows and of the columns.
  Offsets row_offsets() const { return row_offsets_; }
  Offsets column_offsets() const { return column_offsets_; }

  /// Null if this is left out.
  template <class T>
  T* row(const Run& run, const Dims& head, Index row, Index copy = 0) const {
    if (!data_) return nullptr;
    return run.data<T>(data_) + dot(joined(joined({copy}, head), {row}), strides_);
  }

  /// Prefetches the matrix of the head after this one, if it is small and comes from memory. The
  /// products of a small head are too short to hide the wait for rows that lie apart.
  void prefetch_after(const Run& run, Dims head) const {
    constexpr Index kSmall = 4 << 10;
    constexpr Index kCachedBytes = 4 << 20;
    if (data_.size_bytes() <= kCachedBytes || std::ssize(row_offsets_) * columns() > kSmall ||
        !advance(head, part_of(data_.shape(), 1, data_.rank() - 2))) {
      return;
    }
    const Index element = size_of(data_.dtype());
    const std::byte* const first = run.at(data_, dot(joined({0}, head), strides_));
    for (const Index row : row_offsets_) prefetch(first + row * element, columns() * element);
  }

 private:
  explicit Matrices(const Buffer& data) : data_(data), strides_(data.strides()) {
    for (int axis = 0; axis < data.rank(); ++axis) {
      if (data.shape()[axis] == 1) strides_[axis] = 0;
    }
    row_offsets_ = multiples(data.shape()[data.rank() - 2], row_stride());
    column_offsets_ = multiples(columns(), 1);
  }

  /// For a copy with contiguous rows. It is quickest in the tensor's own order.
  static Dims order_of(const Spec& spec) {
    const Dims own = memory_order(spec);
    return own.empty() || own.back() == spec.rank() - 1 ? own : identity_order(spec.rank());
  }

  static bool is_usable(const Buffer& buffer, DType dtype) {
    return buffer.dtype() == dtype && !is_blocked(buffer) &&
           (buffer.rank() == 0 || buffer.shape().back() == 1 || buffer.strides().back() == 1);
  }

  Buffer data_;
  Dims strides_;
  Buffer target_;
  std::vector<Index> row_offsets_;
  std::vector<Index> column_offsets_;
};

/// Makes some rows of a head's matrix, or their transpose, the B of products.
class RightOperand {
 public:
  enum class Form : std::uint8_t { by_rows, by_columns };

  RightOperand() = default;
  /// At most `rows` rows meet `left_rows` rows of A in all.
  RightOperand(Planner& plan, const gemm::Microkernel& kernel, const Matrices& matrices, Form form,
               Index rows, Index left_rows, Index tasks)
      : is_transposed_(form == Form::by_columns) {
    using enum gemm::Form::Order;
    const gemm::Dimension down{Blocks(rows)};
    const gemm::Dimension across{Blocks(matrices.columns())};
    const gemm::Packer::Side a{{}, {Blocks(left_rows)}};
    const gemm::Form in_rows{along_lines, std::max<Index>(matrices.row_stride(), 0)};
    packer_ = is_transposed_ ? gemm::Packer(plan, kernel, a, {{along_depth}, down}, across, tasks)
                             : gemm::Packer(plan, kernel, a, {in_rows, across}, down, tasks);
  }

  /// A product with its B, its columns and its depth. It holds until the worker's next call.
  gemm::Product product(const Run& run, int worker, const Matrices& matrices, const void* first,
                        Index rows) const {
    const Offsets down = matrices.row_offsets().first(rows);
    const Offsets across = matrices.column_offsets();
    const gemm::Operand b =
        is_transposed_ ? gemm::Operand{first, down, across} : gemm::Operand{first, across, down};
    gemm::Product product{.columns = std::ssize(b.lines), .depth = std::ssize(b.depth)};
    packer_.set_b(run, worker, b, product);
    return product;
  }

 private:
  bool is_transposed_ = false;
  gemm::Packer packer_;
};

}  // namespace gradine::attention
