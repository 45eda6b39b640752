#include "io/onnx/tensors.h"

#include <bit>

namespace gradine::io::onnx {
namespace {

static_assert(std::endian::native == std::endian::little, "raw data is little-endian");

using proto::TensorProto;

constexpr std::array<std::pair<int, DType>, 7> kTypes{{{TensorProto::FLOAT, DType::f32},
                                                       {TensorProto::DOUBLE, DType::f64},
                                                       {TensorProto::FLOAT16, DType::f16},
                                                       {TensorProto::BFLOAT16, DType::bf16},
                                                       {TensorProto::INT32, DType::i32},
                                                       {TensorProto::INT64, DType::i64},
                                                       {TensorProto::BOOL, DType::boolean}}};

/// A copy of a typed field, whose numbers may be wider than the elements.
template <class Stored, class Field>
Tensor from_field(const Field& field, const Spec& spec) {
  expect(field.size() == spec.count(), "its shape {} needs {} values, and it has {}",
         to_string(spec.shape()), spec.count(), field.size());
  Tensor tensor = Tensor::empty(spec);
  std::copy(field.begin(), field.end(), static_cast<Stored*>(tensor.mutable_data()));
  return tensor;
}

Tensor as_stored(const TensorProto& tensor) {
  const Spec spec = claimed_spec(tensor);
  expect<Unsupported>(!tensor.has_segment(), "tensors in segments are not supported");
  if (tensor.has_raw_data()) {
    expect(std::ssize(tensor.raw_data()) == spec.size_bytes(),
           "its shape {} needs {} bytes, and it has {}", to_string(spec.shape()), spec.size_bytes(),
           tensor.raw_data().size());
    return Tensor::wrap(static_cast<const void*>(tensor.raw_data().data()), spec);
  }
  switch (spec.dtype()) {
    case DType::f32: return from_field<float>(tensor.float_data(), spec);
    case DType::f64: return from_field<double>(tensor.double_data(), spec);
    case DType::i32: return from_field<std::int32_t>(tensor.int32_data(), spec);
    case DType::i64: return from_field<Index>(tensor.int64_data(), spec);
    case DType::boolean: return from_field<bool>(tensor.int32_data(), spec);
    default: return from_field<std::uint16_t>(tensor.int32_data(), spec);
  }
}

}  // namespace

DType to_dtype(Index onnx_type) {
  for (const auto& [type, dtype] : kTypes) {
    if (type == onnx_type) return dtype;
  }
  expect(onnx_type > 0, "the element type is {}, which is none", onnx_type);
  refuse<Unsupported>(
      "the element type {} is not supported",
      onnx_type <= TensorProto::DataType_MAX
          ? TensorProto::DataType_Name(static_cast<TensorProto::DataType>(onnx_type))
          : std::to_string(onnx_type));
}

int to_onnx_type(DType dtype) {
  const auto* const found = std::ranges::find(kTypes, dtype, &std::pair<int, DType>::second);
  expect<Unsupported>(found != kTypes.end(), "the type {} is not supported", to_string(dtype));
  return found->first;
}

bool holds_reals(const TensorProto& tensor) { return is_floating(to_dtype(tensor.data_type())); }

Shape to_shape(std::span<const Index> extents) {
  const Shape shape(extents);
  for (const Index extent : shape) {
    expect(extent >= 0 && extent <= kMaxExtent, "the shape is {}, expected extents from 0 to {}",
           to_string(shape), kMaxExtent);
  }
  return shape;
}

Spec claimed_spec(const TensorProto& tensor) {
  return Spec(to_shape(Integers(tensor.dims().begin(), tensor.dims().end())),
              to_dtype(tensor.data_type()));
}

Tensor decode(const TensorProto& tensor, std::optional<DType> reals) {
  return within(fmt::format("tensor '{}'", excerpt(tensor.name())), [&] {
    const Tensor stored = as_stored(tensor);
    const bool converts = reals && is_floating(stored.dtype()) && stored.dtype() != reals;
    return converts ? ops::reorder(stored, Spec(stored.shape(), *reals)) : stored;
  });
}

void encode(const Tensor& values, TensorProto& tensor) {
  if (!tensor.has_data_type()) tensor.set_data_type(to_onnx_type(values.dtype()));
  const Spec spec(values.shape(), to_dtype(tensor.data_type()));
  std::string bytes(spec.size_bytes(), '\0');
  ops::reorder(values, Tensor::wrap(static_cast<void*>(bytes.data()), spec),
               {.device = values.device()});
  drop_values(tensor);
  tensor.mutable_dims()->Assign(spec.shape().begin(), spec.shape().end());
  tensor.set_raw_data(std::move(bytes));
}

void drop_values(TensorProto& tensor) {
  // Clearing a field would keep its memory.
  delete tensor.release_raw_data();
  google::protobuf::RepeatedField<float>().Swap(tensor.mutable_float_data());
  google::protobuf::RepeatedField<double>().Swap(tensor.mutable_double_data());
  tensor.clear_int32_data();
  tensor.clear_int64_data();
}

Tensor known_tensor(const Shape& shape, DType dtype, const std::vector<double>& values) {
  return ops::reorder(Tensor::from_values(Spec(shape, DType::f64), values), Spec(shape, dtype));
}

Tensor known_integers(const Integers& values) {
  Tensor tensor = Tensor::empty(Spec({std::ssize(values)}, DType::i64));
  std::ranges::copy(values, tensor.mutable_data<Index>());
  return tensor;
}

void Budget::spend(Index bytes) {
  // Exporters merge equal tensors, which in a new network are mostly small ones.
  constexpr Index kFree = 64 << 20;
  constexpr Index kGrowth = 8;
  const Index limit = std::min(kMaxBytes, kFree + kGrowth * held_);
  expect<Unsupported>(bytes <= limit - spent_,
                      "its tensors come to more than the limit of {} bytes", limit);
  spent_ += bytes;
}

}  // namespace gradine::io::onnx
