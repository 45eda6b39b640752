#include "cpu/engines/tile_copy.h"

#include <cstring>

#include "core/element.h"

namespace gradine {
namespace {

using Convert = CopyKernels::Convert;

struct alignas(kCacheLine) TileBuffer {
  std::array<std::byte, TileCopy::kMaxElements * sizeof(double)> bytes;
};

template <class From, class To>
void convert_plainly(const void* from, void* to, Index count) {
  for (Index i = 0; i < count; ++i) {
    static_cast<To*>(to)[i] = from_double<To>(to_double(static_cast<const From*>(from)[i]));
  }
}

bool fits_f32(DType dtype) { return !is_integer(dtype) && dtype != DType::f64; }

/// Its place in `CopyKernels::to_i64`.
std::size_t among_integers(DType dtype) {
  if (dtype == DType::i32) return 0;
  return dtype == DType::u8 ? 1 : 2;
}

Convert* widening(DType dtype, DType wide, const CopyKernels& kernels) {
  if (dtype == wide) return nullptr;
  if (wide == DType::i64) return kernels.to_i64[among_integers(dtype)];
  if (wide == DType::f32 && dtype == DType::boolean) return kernels.bool_to_f32;
  if (wide == DType::f32) return dtype == DType::f16 ? kernels.f16_to_f32 : kernels.bf16_to_f32;
  return with_type(dtype, []<class T>(T) -> Convert* { return convert_plainly<T, double>; });
}

Convert* narrowing(DType wide, DType dtype, const CopyKernels& kernels) {
  if (dtype == wide) return nullptr;
  if (wide == DType::i64) return kernels.from_i64[among_integers(dtype)];
  if (wide == DType::f32 && dtype == DType::boolean) return kernels.f32_to_bool;
  if (wide == DType::f32) return dtype == DType::f16 ? kernels.f32_to_f16 : kernels.f32_to_bf16;
  return with_type(dtype, []<class T>(T) -> Convert* { return convert_plainly<double, T>; });
}

template <class Byte>
bool is_dense(const Matrix<Byte>& matrix, Index rows, Index columns) {
  return (columns == 1 || matrix.column_stride == 1) && (rows == 1 || matrix.row_stride == columns);
}

}  // namespace

TileCopy::TileCopy(DType from, DType to, bool accumulate, Isa isa)
    : kernels_(&CopyKernels::get(isa)),
      moves_(from == to && !accumulate),
      from_size_(size_of(from)),
      to_size_(size_of(to)) {
  const CopyKernels& kernels = *kernels_;
  DType wide = fits_f32(from) && fits_f32(to) ? DType::f32 : DType::f64;
  if (!is_floating(from) && !is_floating(to) && !accumulate) wide = DType::i64;
  move_from_ = kernels.mover(from);
  move_to_ = kernels.mover(to);
  widen_from_ = widening(from, wide, kernels);
  widen_to_ = widening(to, wide, kernels);
  add_ = nullptr;
  if (accumulate) add_ = wide == DType::f32 ? kernels.add_f32 : kernels.add_f64;
  narrow_ = narrowing(wide, to, kernels);
}

void TileCopy::operator()(Matrix<const std::byte> from, Matrix<std::byte> to, Index rows,
                          Index columns) const {
  if (moves_) {
    move_from_(from, to, rows, columns);
    return;
  }
  TileBuffer gathered;
  if (!is_dense(from, rows, columns)) {
    move_from_(from, {gathered.bytes.data(), columns, 1}, rows, columns);
    from.data = gathered.bytes.data();
  }
  if (is_dense(to, rows, columns)) {
    convert(from.data, to.data, rows * columns);
    return;
  }
  TileBuffer result;
  if (add_ != nullptr) {
    move_to_({to.data, to.row_stride, to.column_stride}, {result.bytes.data(), columns, 1}, rows,
             columns);
  }
  convert(from.data, result.bytes.data(), rows * columns);
  move_to_({result.bytes.data(), columns, 1}, to, rows, columns);
}

void TileCopy::run_in_pieces(const std::byte* from, std::byte* to, Index count,
                             bool non_temporal) const {
  if (moves_) {
    std::memcpy(to, from, count * to_size_);
    return;
  }
  // A sum has read its target's lines anyway.
  const bool direct = !non_temporal || add_ != nullptr;
  TileBuffer result;
  for (Index first = 0; first < count; first += kMaxElements) {
    const Index size = std::min(kMaxElements, count - first);
    std::byte* const target = to + first * to_size_;
    convert(from + first * from_size_, direct ? target : result.bytes.data(), size);
    if (!direct) kernels_->stream(result.bytes.data(), target, size * to_size_);
  }
}

void TileCopy::convert(const std::byte* from, std::byte* to, Index count) const {
  if (add_ == nullptr && narrow_ == nullptr) {
    widen_from_(from, to, count);
    return;
  }
  TileBuffer wide;
  if (widen_from_ != nullptr) {
    widen_from_(from, wide.bytes.data(), count);
    from = wide.bytes.data();
  }
  if (add_ == nullptr) {
    narrow_(from, to, count);
  } else if (narrow_ == nullptr) {
    add_(from, to, count);
  } else {
    TileBuffer sum;
    widen_to_(to, sum.bytes.data(), count);
    add_(from, sum.bytes.data(), count);
    narrow_(sum.bytes.data(), to, count);
  }
}

}  // namespace gradine
