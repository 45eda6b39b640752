// How a plan hands buffers to a vendor's GEMM and convolution libraries.
#pragma once

#include "backends/libraries.h"
#include "gpu/engines/launch.h"

namespace gradine::gpu {

/// A buffer's memory, aligned to `kLibraryAlignment` for as long as this object lives. Allocators
/// give that much, so only a slice can be misaligned. It is then staged in a copy, which is the one
/// case in which a run allocates.
class Aligned {
 public:
  /// The buffer has no negative stride, and an output has no gaps.
  Aligned(Device device, const Run& run, const Buffer& buffer, bool is_output);

  std::byte* data() const { return copy_ ? copy_.get() : own_; }
  /// Call it once an output has been written.
  void write_back() const;

 private:
  BackEnd& back_end_;
  std::byte* own_;
  Index bytes_;
  Stream stream_;
  std::shared_ptr<std::byte> copy_;
};

/// Scratch that a library may use during one step.
class PlannedWorkspace {
 public:
  PlannedWorkspace(Planner& plan, Index bytes)
      : bytes_(bytes), scratch_(plan.temporary(Spec({bytes + kWorkspaceAlignment}, DType::u8))) {}

  Workspace in(const Run& run) const;

 private:
  Index bytes_;
  Buffer scratch_;
};

/// The most terms that a library may add in one sum, if `operands` are multiplied as they are or
/// in `tf32`. The limits keep the sum's own error within half of the result's bound.
constexpr Index longest_sum(DType operands, bool tf32, DType result, Precision precision) {
  if (result == DType::f64) return INT64_MAX;
  if (size_of(operands) > 2 && !tf32) {
    // Sums that round to nearest err by about 1.8e-8 times the square root of their length.
    if (result != DType::f32) return INT64_MAX;
    return precision == Precision::high ? 1 << 13 : 1 << 18;
  }
  // Tensor cores truncate after every 8 terms or so (Fasi and others, 2021). Their errors all lean
  // one way, and grow by up to 2.5e-9 with each term.
  if (result != DType::f32) return result == DType::f16 ? 1 << 17 : 1 << 20;
  return precision == Precision::high     ? 1 << 10
         : precision == Precision::normal ? 1 << 12
                                          : 1 << 16;
}

inline bool allows_tf32(const Signature& call, DType operands) {
  return call.precision == Precision::fast && operands == DType::f32;
}

/// The operand type in which a library multiplies `a` by `b` for a result of type `result`. It is a
/// 16-bit type, for the tensor cores, if both operands have that type. It is also one if the
/// precision asks for it and both the result and one operand have it: the other operand, usually
/// f32 weights, is then rounded.
template <class T>
DType operand_type(const Signature& call, DType a, DType b, DType result) {
  if (std::is_same_v<T, double>) return DType::f64;
  if (a == b && size_of(a) == 2) return a;
  const bool is_asked_for = (call.precision == Precision::f16 && result == DType::f16) ||
                            (call.precision == Precision::bf16 && result == DType::bf16);
  return is_asked_for && (a == result || b == result) ? result : DType::f32;
}

}  // namespace gradine::gpu
