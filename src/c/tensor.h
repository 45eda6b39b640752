#pragma once

#include <gradine/c.h>
#include <gradine/tensor.h>

struct gradine_tensor {
  explicit gradine_tensor(const gradine::Tensor& tensor)
      : value(tensor), tag(tensor.layout().strides() ? "" : tensor.layout().to_string()) {}

  /// `Tensor()` while the tensor is deferred.
  gradine::Tensor value;
  /// Kept so that a `gradine_spec` can point at it.
  std::string tag;
};

namespace gradine::c {

/// Throws for null.
Spec to_spec(const gradine_spec* given);

/// The shape, the type and the device of `spec`, with neither a layout nor strides.
gradine_spec row_major(const Spec& spec);

/// Throws for null, and for a tensor that is still deferred.
const Tensor& value_of(const gradine_tensor* tensor, std::string_view name);

}  // namespace gradine::c
