#include "c/tensor.h"

#include "c/structs.h"

namespace gradine::c {
namespace {

constexpr std::array kDTypes{DType::f32, DType::f64, DType::f16, DType::bf16,
                             DType::i32, DType::i64, DType::u8,  DType::boolean};

/// Gives the caller a new handle, made of what `make` returns.
template <class Make>
gradine_status hand_over(gradine_tensor** tensor, const Make& make) noexcept {
  return guarded([&] {
    pointee(tensor, "tensor") = nullptr;
    *tensor = std::make_unique<gradine_tensor>(make()).release();
  });
}

}  // namespace

Spec to_spec(const gradine_spec* given) {
  const gradine_spec from = read_struct(&pointee(given, "spec"), "spec");
  const Dims strides = to_dims(from.strides, "spec.strides");
  const Layout untagged = strides.empty() ? Layout() : Layout::strided(strides);
  Spec spec(to_dims(from.shape, "spec.shape"), to_enum(from.dtype, kDTypes, "spec.dtype"),
            from.layout != nullptr ? Layout(from.layout) : untagged,
            to_enum(from.device, kDevices, "spec.device"));
  require(strides.empty() || strides == spec.strides(),
          "spec.strides is {}, but {} has the strides {}: give a layout or strides", strides, spec,
          spec.strides());
  return spec;
}

gradine_spec row_major(const Spec& spec) {
  gradine_spec result{};
  result.shape = to_ints(spec.shape());
  result.dtype = to_constant(spec.dtype(), kDTypes);
  result.device = to_constant(spec.device(), kDevices);
  return result;
}

const Tensor& value_of(const gradine_tensor* tensor, std::string_view name) {
  const Tensor& value = pointee(tensor, name).value;
  require(static_cast<bool>(value), "{} is deferred, and no kernel has written it yet", name);
  return value;
}

std::vector<Spec> specs_of(std::span<const gradine_spec* const> specs) {
  std::vector<Spec> all;
  for (const gradine_spec* each : specs) all.push_back(each != nullptr ? to_spec(each) : Spec());
  return all;
}

std::vector<Tensor> values_of(std::span<const gradine_tensor* const> tensors,
                              std::string_view name) {
  std::vector<Tensor> all;
  for (const gradine_tensor* each : tensors)
    all.push_back(each != nullptr ? value_of(each, name) : Tensor());
  return all;
}

void fill_deferred(std::span<gradine_tensor* const> outputs, std::span<const Tensor> results) {
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i] != nullptr && !outputs[i]->value) *outputs[i] = gradine_tensor(results[i]);
  }
}

}  // namespace gradine::c

namespace c = gradine::c;

gradine_status gradine_spec_bytes(const gradine_spec* spec, int64_t* bytes) {
  return c::guarded([&] { c::pointee(bytes, "bytes") = c::to_spec(spec).size_bytes(); });
}

gradine_status gradine_tensor_wrap(void* data, const gradine_spec* spec, gradine_tensor** tensor) {
  return c::hand_over(tensor, [&] { return gradine::Tensor::wrap(data, c::to_spec(spec)); });
}

gradine_status gradine_tensor_wrap_const(const void* data, const gradine_spec* spec,
                                         gradine_tensor** tensor) {
  return c::hand_over(tensor, [&] { return gradine::Tensor::wrap(data, c::to_spec(spec)); });
}

gradine_status gradine_tensor_create(const gradine_spec* spec, const gradine_context* context,
                                     gradine_tensor** tensor) {
  return c::hand_over(
      tensor, [&] { return gradine::Tensor::zeros(c::to_spec(spec), c::to_context(context)); });
}

gradine_status gradine_tensor_create_deferred(gradine_tensor** tensor) {
  return c::hand_over(tensor, [] { return gradine::Tensor(); });
}

void gradine_tensor_destroy(gradine_tensor* tensor) { delete tensor; }

gradine_status gradine_tensor_spec(const gradine_tensor* tensor, gradine_spec* spec) {
  return c::guarded([&] {
    const gradine::Tensor& value = c::value_of(tensor, "tensor");
    gradine_spec whole = c::row_major(value.spec());
    whole.layout = tensor->tag.empty() ? nullptr : tensor->tag.c_str();
    whole.strides = c::to_ints(value.strides());
    c::write_struct(whole, spec, "spec");
  });
}

gradine_status gradine_tensor_data(const gradine_tensor* tensor, const void** data) {
  return c::guarded([&] { c::pointee(data, "data") = c::value_of(tensor, "tensor").data(); });
}

gradine_status gradine_tensor_mutable_data(gradine_tensor* tensor, void** data) {
  return c::guarded(
      [&] { c::pointee(data, "data") = c::value_of(tensor, "tensor").mutable_data(); });
}
