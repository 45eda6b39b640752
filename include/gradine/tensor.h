#pragma once

#include <gradine/spec.h>

#include <type_traits>
#include <vector>

namespace gradine {

/// A `Spec` with memory, which it owns or wraps. Copies share the memory.
class GRADINE_API Tensor : public Spec {
 public:
  /// No tensor: an optional argument that is left out.
  Tensor() = default;

  /// New memory, not initialised. Throws `OutOfMemory`, as do `zeros` and `from_values`.
  static Tensor empty(const Spec& spec, const Context& context = {});
  /// New memory, with every byte 0.
  static Tensor zeros(const Spec& spec, const Context& context = {});
  /// New memory holding these values, one for each element, in logical row-major order.
  static Tensor from_values(const Spec& spec, const std::vector<double>& values,
                            const Context& context = {});

  /// The caller's memory, which must outlive the tensor. `data` points at the element of index 0
  /// and needs only that element's alignment. Const memory cannot serve as an output.
  template <class T>
    requires Element<std::remove_const_t<T>>
  static Tensor wrap(T* data, const Shape& shape, const Layout& layout = {},
                     Device device = Device::cpu) {
    return wrap(data, Spec(shape, dtype_of<std::remove_const_t<T>>(), layout, device));
  }
  /// The same for a type that is known at run time. The tensor keeps `owner` alive.
  static Tensor wrap(void* data, const Spec& spec, std::shared_ptr<const void> owner = {});
  static Tensor wrap(const void* data, const Spec& spec, std::shared_ptr<const void> owner = {});

  /// The tensor without its memory.
  const Spec& spec() const { return *this; }
  /// False for const memory, and for `Tensor()`.
  bool writable() const { return writable_; }

  /// The element at index 0. Throws `InvalidArgument` unless `T` is the tensor's type or `void`.
  template <class T = void>
  const T* data() const {
    if constexpr (!std::is_void_v<T>) expect(dtype_of<T>());
    return static_cast<const T*>(data_);
  }
  /// The same, for writing. Throws `InvalidArgument` for const memory.
  template <class T = void>
  T* mutable_data() const {
    expect_writable();
    return const_cast<T*>(data<T>());
  }

  /// A copy of the values in logical row-major order. Plain and slow: for tests and printing.
  std::vector<double> values() const;

  /// Compare `spec()` or `values()`.
  bool operator==(const Tensor&) const = delete;

 private:
  explicit Tensor(const Spec& spec) : Spec(spec) {}
  void expect(DType wanted) const;
  void expect_writable() const;

  const void* data_ = nullptr;
  std::shared_ptr<const void> owner_;
  bool writable_ = false;
};

}  // namespace gradine
