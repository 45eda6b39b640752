#pragma once

#include <gradine/standard_library.h>

#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>

namespace gradine {

/// The most axes that a tensor may have.
inline constexpr int kMaxRank = 8;

/// Up to `kMaxRank` integers, one an axis: extents, strides or an order. Never allocates.
class GRADINE_API Dims {
 public:
  Dims() = default;
  /// These throw `Unsupported` for more than `kMaxRank` values, as does `push_back`.
  Dims(std::initializer_list<std::int64_t> values);
  explicit Dims(std::span<const std::int64_t> values);

  /// `size` times the same value.
  static Dims filled(int size, std::int64_t value);

  /// The number of values. `operator[]` and `back` do not check their bounds.
  int size() const { return size_; }
  bool empty() const { return size_ == 0; }
  std::int64_t operator[](std::int64_t axis) const { return begin()[axis]; }
  std::int64_t& operator[](std::int64_t axis) { return begin()[axis]; }
  std::int64_t back() const { return (*this)[size_ - 1]; }
  const std::int64_t* begin() const { return values_.data(); }
  const std::int64_t* end() const { return begin() + size_; }
  std::int64_t* begin() { return values_.data(); }
  std::int64_t* end() { return begin() + size_; }

  void push_back(std::int64_t value);

  /// The product of the values, 1 for none. Throws `InvalidArgument` if it overflows.
  std::int64_t product() const;

  bool operator==(const Dims&) const = default;

 private:
  std::array<std::int64_t, kMaxRank> values_{};
  int size_ = 0;
};

/// Logical extents: N, C, spatial for data, and [G,] O, I, spatial for weights. `{}` is a scalar.
using Shape = Dims;

/// An option that takes one integer or a list: `.stride = 2` or `.stride = {2, 1}`.
class Ints : public Dims {
 public:
  using Dims::Dims;
  Ints() = default;
  Ints(std::int64_t value) : Dims{value} {}
  Ints(const Dims& values) : Dims(values) {}
};

/// As in "[2, 3, 5]".
GRADINE_API std::string to_string(const Dims& dims);

}  // namespace gradine
