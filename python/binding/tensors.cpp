// Arrays in and out, by DLPack and without a copy.
#include <gradine/cuda.h>
#include <nanobind/ndarray.h>

#include <algorithm>

#include "binding.h"

namespace gradine::python {
namespace {

using AnyArray = nb::ndarray<nb::ro>;

nb::dlpack::dtype to_dlpack(DType dtype) {
  using Code = nb::dlpack::dtype_code;
  Code code = is_floating(dtype) ? Code::Float : Code::Int;
  if (dtype == DType::bf16) code = Code::Bfloat;
  if (dtype == DType::u8) code = Code::UInt;
  if (dtype == DType::boolean) code = Code::Bool;
  return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * size_of(dtype)), 1};
}

[[noreturn]] void refuse_type(nb::handle array, std::string_view name) {
  std::string message = std::string(name) + " is " + nb::inst_name(array).c_str();
  if (nb::hasattr(array, "dtype")) {
    message.append(" of ").append(nb::str(nb::getattr(array, "dtype")).c_str());
  }
  message +=
      ", expected a DLPack array of float32, float64, float16, bfloat16, int32, int64, "
      "uint8 or bool, in native byte order and with strides of whole elements";
  throw nb::type_error(message.c_str());
}

/// NumPy exports no bfloat16, which it knows only through the package ml_dtypes.
bool is_numpy_bfloat16(nb::handle array) {
  const nb::object dtype = nb::getattr(array, "dtype", nb::none());
  return nb::getattr(dtype, "name", nb::none()).equal(nb::str("bfloat16"));
}

/// Nothing if `array` is no array at all.
std::optional<AnyArray> import_array(nb::handle array, std::string_view name, Access access) {
  if (nb::ndarray<> writable; access == Access::write && nb::try_cast(array, writable, false)) {
    return AnyArray(writable);
  }
  AnyArray readable;
  if (!nb::try_cast(array, readable, false)) return {};
  if (access == Access::write) throw InvalidArgument(std::string(name) + " is read-only");
  return readable;
}

std::optional<DType> dtype_of(const AnyArray& array) {
  for (int i = 0; i <= static_cast<int>(DType::boolean); ++i) {
    if (to_dlpack(static_cast<DType>(i)) == array.dtype()) return static_cast<DType>(i);
  }
  return {};
}

Device device_of(const AnyArray& array, std::string_view name) {
  switch (array.device_type()) {
    case nb::device::cpu::value:
    case nb::device::cuda_host::value: return Device::cpu;
    case nb::device::cuda::value:
    case nb::device::cuda_managed::value: return Device::cuda;
    default: throw Unsupported(std::string(name) + " is neither on the CPU nor on a CUDA device");
  }
}

Tensor wrap_array(const AnyArray& array, DType dtype, std::string_view name, Access access) {
  const Layout layout = Layout::strided(Dims({array.stride_ptr(), array.ndim()}));
  const Spec spec(Dims({array.shape_ptr(), array.ndim()}), dtype, layout, device_of(array, name));
  const auto owner = std::make_shared<AnyArray>(array);
  if (access == Access::read) return Tensor::wrap(array.data(), spec, owner);
  return Tensor::wrap(const_cast<void*>(array.data()), spec, owner);
}

template <class... Traits>
nb::object export_as(const Tensor& tensor, nb::handle owner) {
  const std::vector<std::size_t> shape(tensor.shape().begin(), tensor.shape().end());
  const int device =
      tensor.device() == Device::cpu ? nb::device::cpu::value : nb::device::cuda::value;
  return nb::ndarray<nb::array_api, Traits...>(const_cast<void*>(tensor.data()), shape.size(),
                                               shape.data(), owner, tensor.strides().begin(),
                                               to_dlpack(tensor.dtype()), device)
      .cast();
}

nb::object export_array(nb::pointer_and_handle<Tensor> self) {
  const Tensor& tensor = *self.p;
  if (!tensor.layout().blocks().empty()) {
    const std::string message =
        "DLPack has no blocked layouts: reorder the tensor from " + tensor.layout().to_string();
    throw nb::buffer_error(message.c_str());
  }
  if (tensor.device() == Device::opencl) {
    throw nb::buffer_error("DLPack has no OpenCL shared virtual memory: read() makes a copy");
  }
  if (tensor.device() == Device::cuda) {
    // The consumer may read on another stream.
    const WithoutGil release;
    cuda::synchronize();
  }
  return tensor.writable() ? export_as<>(tensor, self.h) : export_as<nb::ro>(tensor, self.h);
}

/// The memory of a row-major tensor, under another spec.
Tensor reinterpret(const Tensor& memory, const Spec& spec) {
  const bool forward = std::ranges::all_of(spec.strides(), [](auto step) { return step >= 0; });
  if (memory.spec() != Spec(memory.shape(), memory.dtype(), {}, memory.device()) || !forward ||
      memory.size_bytes() < spec.size_bytes()) {
    throw InvalidArgument("wrap: the array is " + to_string(memory) + ", but " + to_string(spec) +
                          " needs " + std::to_string(spec.size_bytes()) +
                          " contiguous bytes, and no negative stride");
  }
  const auto owner = std::make_shared<Tensor>(memory);
  if (memory.writable()) return Tensor::wrap(memory.mutable_data(), spec, owner);
  return Tensor::wrap(memory.data(), spec, owner);
}

nb::typed<nb::tuple, int, nb::ellipsis> to_tuple(const Dims& dims) {
  return nb::tuple(nb::cast(Integers(dims.begin(), dims.end())));
}

}  // namespace

Tensor to_tensor(nb::handle array, std::string_view name, Access access) {
  if (array.is_none()) return {};
  if (nb::isinstance<Tensor>(array)) return nb::cast<const Tensor&>(array);
  std::optional<AnyArray> imported = import_array(array, name, access);
  std::optional<DType> dtype;
  if (imported) {
    dtype = dtype_of(*imported);
  } else if (is_numpy_bfloat16(array)) {
    imported = import_array(array.attr("view")("uint16"), name, access);
    dtype = DType::bf16;
  }
  if (!imported || !dtype) refuse_type(array, name);
  try {
    return wrap_array(*imported, *dtype, name, access);
  } catch (const InvalidArgument& error) {
    throw InvalidArgument(std::string(name) + ": " + error.what());
  }
}

Spec to_spec(nb::handle array, std::string_view name) {
  if (nb::isinstance<Spec>(array)) return nb::cast<const Spec&>(array);
  return to_tensor(array, name, Access::read).spec();
}

void bind_tensors(nb::module_& module) {
  nb::class_<Spec>(module, "Spec", "All that describes a tensor but its memory.")
      .def(
          "__init__",
          [](Spec* self, const Integers& shape, std::string_view dtype,
             const std::optional<LayoutArgument>& layout, std::string_view device) {
            new (self) Spec(Dims(shape), to_dtype(dtype), to_layout(layout), to_device(device));
          },
          "shape"_a, "dtype"_a = "f32", "layout"_a = nb::none(), "device"_a = "cpu")
      .def_prop_ro("shape", [](const Spec& spec) { return to_tuple(spec.shape()); })
      .def_prop_ro("strides", [](const Spec& spec) { return to_tuple(spec.strides()); })
      .def_prop_ro("dtype", [](const Spec& spec) { return to_string(spec.dtype()); })
      .def_prop_ro("device", [](const Spec& spec) { return to_string(spec.device()); })
      .def_prop_ro("layout", [](const Spec& spec) { return spec.layout().to_string(); })
      .def_prop_ro("blocked", [](const Spec& spec) { return !spec.layout().blocks().empty(); })
      .def("__str__", [](const Spec& spec) { return to_string(spec); });

  nb::class_<Tensor, Spec>(module, "Tensor", "A spec with memory, which it owns or wraps.")
      .def(
          "__init__",
          [](Tensor* self, nb::handle array, std::string_view name, bool writable) {
            new (self) Tensor(to_tensor(array, name, writable ? Access::write : Access::read));
          },
          "array"_a, "name"_a, "writable"_a = false)
      .def_static(
          "empty", [](const Spec& spec) { return Tensor::empty(spec); }, "spec"_a)
      .def("reinterpret", &reinterpret, "spec"_a)
      .def("export", &export_array, nb::sig("def export(self) -> typing.Any"),
           "The same memory, as an object with DLPack's methods and the buffer protocol.");
}

}  // namespace gradine::python
