#pragma once

#include <gradine/tensor.h>

namespace gradine {

namespace graph {
struct Node;
struct Access;
}  // namespace graph

/// An expression: its shape is known at once, and its value is computed when it is read.
///
/// A value stays cached until something that it depends on is written or resized. Copies of a
/// `Var` are the same expression. Reading never changes a parameter or any other state. Threads
/// may evaluate graphs at once if these share only leaves that none of them reads or writes.
class GRADINE_API Var {
 public:
  /// No expression: an optional argument that is left out.
  Var() = default;
  /// False for `Var()`, for which all that follows but `==` throws `InvalidArgument`.
  explicit operator bool() const { return node_ != nullptr; }
  /// True if both are the same expression.
  bool operator==(const Var&) const = default;

  /// These throw `InvalidArgument` while a resize leaves shapes that do not agree.
  Spec spec() const;
  Shape shape() const { return spec().shape(); }
  DType dtype() const { return spec().dtype(); }

  /// The value in logical row-major order, whatever its type and layout. The span lasts until
  /// the next write or evaluation. Throws `InvalidArgument` if an input has not been written.
  template <Element T>
  std::span<const T> read() const {
    const Tensor values = row_major(dtype_of<T>());
    return {values.data<T>(), static_cast<std::size_t>(values.count())};
  }

  /// The values of an input or a parameter, to be changed, in logical row-major order. Those of
  /// a new input are zero. The span lasts until the next write or evaluation.
  template <Element T>
  std::span<T> write() const {
    const Tensor values = mutable_row_major(dtype_of<T>());
    return {values.mutable_data<T>(), static_cast<std::size_t>(values.count())};
  }

  /// The value as it is stored, in its own type and layout, read-only.
  Tensor storage() const;
  /// The storage of an input or a parameter, to be changed. It counts as a write.
  Tensor mutable_storage() const;
  /// Makes `tensor` the storage of an input or a parameter, without a copy. It counts as a write,
  /// so bind again after changing the memory. The leaf takes the tensor's spec, but a parameter
  /// keeps its shape.
  void bind(const Tensor& tensor) const;
  /// Gives an input another shape, after which it must be written again.
  void resize(const Shape& shape) const;

 private:
  friend struct graph::Access;

  Tensor row_major(DType dtype) const;
  Tensor mutable_row_major(DType dtype) const;

  std::shared_ptr<graph::Node> node_;
  std::size_t output_ = 0;
};

/// A leaf that is written before it is read, and may be resized.
GRADINE_API Var input(const Shape& shape, DType dtype = DType::f32, const Layout& layout = {});
/// A leaf that never changes. It keeps a copy of the tensor.
GRADINE_API Var constant(const Tensor& value);
/// The same without axes.
GRADINE_API Var constant(double value, DType dtype = DType::f32);
/// A leaf that training changes. It starts as a copy of the tensor.
GRADINE_API Var parameter(const Tensor& initial);

/// The same value, through which no gradient flows.
GRADINE_API Var detach(const Var& x);

/// The gradient of `y` with respect to `x`, as an expression with the shape, type and layout of
/// `x`. `dy` is the gradient that arrives at `y`; it may be left out if `y` has one element.
/// It has gradients in turn, but for those of the region and deformable operators, `grid_sample`,
/// `ms_deform_attn` and attention. Throws `Unsupported` if one of them is on the path from `x`.
GRADINE_API Var grad(const Var& y, const Var& x, const Var& dy = {});
/// The same for several at once, sharing their work.
GRADINE_API std::vector<Var> grad(const Var& y, const std::vector<Var>& xs, const Var& dy = {});

/// While it lives, the expressions that this thread builds will run in `context`. Outside any
/// scope an expression takes the context of its operands. A gradient takes that of its operator, in
/// any scope.
class GRADINE_API Scope {
 public:
  /// Keeps a copy of the context. Scopes nest, and must end in the reverse order.
  explicit Scope(const Context& context);
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
  ~Scope();

 private:
  std::shared_ptr<const Context> outer_;
};

}  // namespace gradine
