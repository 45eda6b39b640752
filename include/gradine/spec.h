#pragma once

#include <gradine/context.h>
#include <gradine/dtype.h>
#include <gradine/layout.h>

namespace gradine {

/// All that describes a tensor but its memory: shape, type, layout and device.
class GRADINE_API Spec {
 public:
  /// No tensor: an optional argument that is left out.
  Spec() = default;
  /// Throws `InvalidArgument` for a negative extent, a layout of another rank, or a size in bytes
  /// that 64 bits cannot hold.
  explicit Spec(const Shape& shape, DType dtype = DType::f32, const Layout& layout = {},
                Device device = Device::cpu);

  /// False for `Spec()`.
  explicit operator bool() const { return defined_; }

  /// As the constructor was given them.
  const Shape& shape() const { return shape_; }
  DType dtype() const { return dtype_; }
  const Layout& layout() const { return layout_; }
  Device device() const { return device_; }

  /// The number of logical axes.
  int rank() const { return shape_.size(); }
  /// The number of logical elements.
  std::int64_t count() const { return count_; }

  /// Elements from one index to the next on each axis; on a blocked axis, from block to block.
  const Dims& strides() const { return strides_; }
  /// Elements from the one at index 0 to the one at `index`.
  /// Throws `InvalidArgument` for an index of another rank, but does not check its values.
  std::int64_t offset(const Dims& index) const;
  /// Bytes from the lowest element to the end of the highest, with gaps and block padding.
  std::int64_t size_bytes() const { return size_bytes_; }

  /// True if both have the same shape, type and device, and every element at the same offset.
  bool operator==(const Spec& other) const;

 private:
  Shape shape_;
  Layout layout_;
  Dims strides_;
  std::int64_t count_ = 0;
  std::int64_t size_bytes_ = 0;
  DType dtype_ = DType::f32;
  Device device_ = Device::cpu;
  bool defined_ = false;
};

/// As in a problem string: "16x64x56x56:nhwc:f16". Row-major and f32 go without saying.
GRADINE_API std::string to_string(const Spec& spec);

}  // namespace gradine
