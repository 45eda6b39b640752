#include <gradine/tensor.h>

#include <cstring>

#include "core/device.h"
#include "core/element.h"
#include "core/geometry.h"
#include "core/memory.h"
#include "core/text.h"

namespace gradine {

Tensor Tensor::empty(const Spec& spec, const Context& context) {
  require_back_end(spec.device());
  const std::shared_ptr<std::byte> memory = allocate(spec.size_bytes(), context, spec.device());
  return wrap(memory.get() - lowest_offset(spec) * size_of(spec.dtype()), spec, memory);
}

Tensor Tensor::zeros(const Spec& spec, const Context& context) {
  Tensor tensor = empty(spec, context);
  if (spec.count() == 0) return tensor;
  void* const memory = const_cast<void*>(tensor.owner_.get());
  if (spec.device() == Device::cpu) {
    std::memset(memory, 0, spec.size_bytes());
  } else {
    gpu::back_end(spec.device()).zero(memory, spec.size_bytes(), context.stream);
  }
  return tensor;
}

Tensor Tensor::from_values(const Spec& spec, const std::vector<double>& values,
                           const Context& context) {
  require(std::ssize(values) == spec.count(), "from_values: got {} values, but {} needs {}",
          values.size(), spec.shape(), spec.count());
  const Tensor tensor = zeros(on_device(spec, Device::cpu), context);
  write_values(spec, values.data(), tensor.mutable_data());
  return moved_to(spec.device(), tensor, context);
}

Tensor Tensor::wrap(const void* data, const Spec& spec, std::shared_ptr<const void> owner) {
  require(static_cast<bool>(spec), "a tensor needs a spec, got Spec()");
  require(data != nullptr || spec.count() == 0, "wrap: the data of a {} tensor is null", spec);
  require(reinterpret_cast<std::uintptr_t>(data) % size_of(spec.dtype()) == 0,
          "wrap: {} data must be aligned to {} bytes", spec.dtype(), size_of(spec.dtype()));
  Tensor tensor(spec);
  tensor.data_ = data;
  tensor.owner_ = gpu::borrowed(spec.device(), data, std::move(owner));
  return tensor;
}

Tensor Tensor::wrap(void* data, const Spec& spec, std::shared_ptr<const void> owner) {
  Tensor tensor = wrap(static_cast<const void*>(data), spec, std::move(owner));
  tensor.writable_ = true;
  return tensor;
}

std::vector<double> Tensor::values() const {
  if (is_gpu(device())) {
    // A tensor does not know which stream writes it.
    gpu::back_end(device()).wait_for_all_streams();
    return moved_to(Device::cpu, *this).values();
  }
  std::vector<double> result(count());
  if (count() > 0) read_values(*this, data_, result.data());
  return result;
}

void Tensor::expect(DType wanted) const {
  require(dtype() == wanted, "the tensor holds {}, but {} was asked for", dtype(), wanted);
}

void Tensor::expect_writable() const { require(writable_, "the tensor is not writable"); }

}  // namespace gradine
