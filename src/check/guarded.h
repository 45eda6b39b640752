#pragma once

#include <gradine/tensor.h>

#include "core/index.h"

namespace gradine::check {

/// A tensor whose memory exposes stray accesses. It has only its element's alignment, and whatever
/// is not an element (guards at both ends, gaps, lanes that pad a block) is poison, which reads as
/// NaN.
class Guarded {
 public:
  /// Not of `std::byte`, which the standard library compares one at a time.
  using Bytes = std::vector<unsigned char>;

  /// The elements hold `values`, given in row-major order, or poison if there are none.
  explicit Guarded(const Spec& spec, std::span<const double> values = {});

  /// The tensor in host memory. False for `Spec()`.
  const Tensor& tensor() const { return tensor_; }

  /// The tensor on its spec's device, for a kernel to work on. On a GPU that is a copy, guards and
  /// all, which may be `aligned` for vectors instead. `take_back` then fetches the bytes.
  Tensor lend(const Context& context, bool aligned);
  void take_back(const Context& context);
  /// Until `take_back`, AddressSanitizer reports even a read of the guards at the ends.
  void fence() const;

  /// The tensor and its guards.
  const Bytes& bytes() const { return *bytes_; }

  /// What a kernel that wrote the tensor did wrong outside its elements, or nothing.
  std::string_view damage() const;

 private:
  bool gaps_are_intact() const;

  std::shared_ptr<Bytes> bytes_ = std::make_shared<Bytes>();
  Index origin_ = 0;
  Tensor tensor_;
  Device device_ = Device::cpu;
  std::shared_ptr<std::byte> lent_;
};

}  // namespace gradine::check
