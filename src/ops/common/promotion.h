// The type of a result that is computed from several tensors, by PyTorch's rules.
#pragma once

#include "runtime/signature.h"

namespace gradine {

/// Booleans, integers and floats, in that order. Each can stand for those before it.
constexpr int category_of(DType dtype) {
  if (dtype == DType::boolean) return 0;
  return is_integer(dtype) ? 1 : 2;
}

/// The type of the higher category. Within one, the wider, or f32 for f16 with bf16.
constexpr DType promoted(DType a, DType b) {
  if (a == b) return a;
  if (category_of(a) != category_of(b)) return category_of(a) > category_of(b) ? a : b;
  if (size_of(a) == size_of(b)) return DType::f32;
  return size_of(a) > size_of(b) ? a : b;
}

/// The same, but within a category a tensor without axes never widens one that has some.
inline DType promoted(const Spec& a, const Spec& b) {
  const bool one_is_number = (a.rank() == 0) != (b.rank() == 0);
  if (one_is_number && category_of(a.dtype()) == category_of(b.dtype())) {
    return (a.rank() == 0 ? b : a).dtype();
  }
  return promoted(a.dtype(), b.dtype());
}

/// The type in which a scalar loop reads the first input without rounding it: f32, f64 or i64.
inline DType loop_type(const Signature& call) {
  return is_floating(call.inputs[0].dtype()) ? call.compute_type() : DType::i64;
}

/// Calls `visit(T())` with the C++ type of a `loop_type`.
template <class Visit>
void with_loop_type(DType dtype, const Visit& visit) {
  if (dtype == DType::i64) return visit(Index{});
  dtype == DType::f64 ? visit(double{}) : visit(float{});
}

/// Refuses a first output whose category cannot hold a result of type `result`.
inline void require_category(const Signature& call, DType result) {
  const DType given = call.outputs[0].dtype();
  require(category_of(given) >= category_of(result), "{} is {}, expected {}",
          call.op->outputs[0].name, given,
          is_floating(result) ? "f32, f64, f16 or bf16" : "an integer or a floating type");
}

}  // namespace gradine
