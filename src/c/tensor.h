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
GRADINE_API const Tensor& value_of(const gradine_tensor* tensor, std::string_view name);

/// The same for lists, in which null leaves one out.
std::vector<Spec> specs_of(std::span<const gradine_spec* const> specs);
std::vector<Tensor> values_of(std::span<const gradine_tensor* const> tensors,
                              std::string_view name);

/// Gives each of the outputs that is deferred its result.
GRADINE_API void fill_deferred(std::span<gradine_tensor* const> outputs,
                               std::span<const Tensor> results);

}  // namespace gradine::c
