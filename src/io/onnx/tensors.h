// Between ONNX's tensors and ours.
#pragma once

#include <filesystem>

#include "io/onnx/proto.h"

namespace gradine::io::onnx {

/// Throws `Unsupported` for a type that we lack.
DType to_dtype(Index onnx_type);
int to_onnx_type(DType dtype);
bool holds_reals(const proto::TensorProto& tensor);

/// Checks the rank and the extents.
Shape to_shape(std::span<const Index> extents);
/// What the tensor says of itself, which may be a lie.
Spec claimed_spec(const proto::TensorProto& tensor);

/// Floating values are converted to `reals`, if given. The result may be a view of the message.
Tensor decode(const proto::TensorProto& tensor, std::optional<DType> reals = {});
/// Gives `tensor` this shape and these values, in the type that it has, if any.
void encode(const Tensor& values, proto::TensorProto& tensor);
/// Frees the values, and keeps the name, the type and the shape.
void drop_values(proto::TensorProto& tensor);

/// Integers saturate.
Tensor known_tensor(const Shape& shape, DType dtype, const std::vector<double>& values);
Tensor known_integers(const Integers& values);
/// In row-major order.
template <class T>
std::vector<T> elements_of(const Tensor& x) {
  const Tensor all = ops::reorder(x, Spec(x.shape(), dtype_of<T>()));
  return {all.data<T>(), all.data<T>() + all.count()};
}

/// Counts the bytes of a model's tensors, since a small file can name the same ones many times.
class Budget {
 public:
  /// Bytes that a file really holds.
  void earn(Index bytes) { held_ += std::min(bytes, kMaxBytes); }
  /// Throws if that makes more than the limit.
  void spend(Index bytes);

 private:
  Index held_ = 0;
  Index spent_ = 0;
};

/// Moves external data into the tensors themselves. Without the model's file, there must be none.
void read_external_data(proto::GraphProto& graph, const std::optional<std::filesystem::path>& file,
                        Budget& budget);

}  // namespace gradine::io::onnx
