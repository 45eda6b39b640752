// What a reference works on: row-major float64, whatever the caller's tensors are.
#pragma once

#include "runtime/signature.h"

namespace gradine {

/// A view of row-major values. One that is left out has none, and is false.
struct Array {
  Shape shape;
  std::span<double> values;
  bool present = false;

  explicit operator bool() const { return present; }
  Index count() const { return std::ssize(values); }

  double& operator[](Index position) const { return values[position]; }
  double& at(const Dims& index) const {
    Index position = 0;
    for (int axis = 0; axis < shape.size(); ++axis) position = position * shape[axis] + index[axis];
    return values[position];
  }
  /// The element that `index` meets when this array is broadcast to the index's rank.
  double& broadcast_at(const Dims& index) const;

  /// The same values under another shape of as many elements.
  Array reshaped(const Shape& other) const { return {other, values, present}; }
};

/// A problem's tensors. The outputs start as zero.
struct Arrays {
  explicit Arrays(const Signature& problem);
  Arrays(const Arrays&) = delete;
  Arrays& operator=(const Arrays&) = delete;

  template <class Options>
  const Options& options() const {
    return signature.options<Options>();
  }

  const Signature& signature;
  std::vector<Array> inputs;
  std::vector<Array> outputs;

 private:
  std::vector<std::vector<double>> storage_;
};

/// Runs the reference on tensors. Unlike an implementation, it allocates.
void run_reference(const Signature& signature, std::span<const Tensor> inputs,
                   std::span<const Tensor> outputs);

/// How often this thread has called `run_reference`, so that the checker can tell when it is
/// asked to compare the reference with itself.
Index reference_runs();

}  // namespace gradine
