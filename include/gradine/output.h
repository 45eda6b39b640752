#pragma once

#include <gradine/tensor.h>

namespace gradine {

/// Where a kernel puts one of its results. Kernel calls return the tensors that they wrote.
///
/// | Pass                   | The result is                                                  |
/// |------------------------|----------------------------------------------------------------|
/// | a `Tensor`             | written there, in that tensor's layout and type                |
/// | `accumulate(tensor)`   | added to what is there                                         |
/// | `{}`                   | made by the library if it is required, and skipped if optional |
/// | `make()`               | made by the library, if you like with a layout and a type      |
/// | a `Shape` or a `Spec`  | made by the library like that. Gradients may need their shape  |
struct Output {
  Output() = default;
  Output(const Shape& result) : shape(result), wanted(true) {}
  Output(const Spec& result) : wanted(static_cast<bool>(result)) {
    if (!wanted) return;
    shape = result.shape();
    dtype = result.dtype();
    layout = result.layout();
    device = result.device();
  }
  Output(const Tensor& result) : Output(result.spec()) { tensor = result; }

  /// What is not given here, the operator deduces.
  std::optional<Shape> shape;
  std::optional<DType> dtype;
  std::optional<Layout> layout;
  std::optional<Device> device;
  Tensor tensor;
  bool wanted = false;
  bool accumulate = false;
};

/// Has the library make this result, even if it is optional.
inline Output make(const std::optional<Layout>& layout = {}, std::optional<DType> dtype = {}) {
  Output output;
  output.wanted = true;
  output.layout = layout;
  output.dtype = dtype;
  return output;
}

/// Has a kernel add its result to a tensor (or, in a `Problem`, to one of this `Spec`).
inline Output accumulate(Output output) {
  output.accumulate = true;
  return output;
}

}  // namespace gradine
