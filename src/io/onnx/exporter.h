// What the code that writes one of our operators as ONNX nodes works with.
#pragma once

#include <map>

#include "io/onnx/graph_writer.h"
#include "io/onnx/network.h"

namespace gradine::io::onnx {

/// The first with GroupNormalization by channel.
inline constexpr Index kExportedOpset = 21;
/// The first with Attention and RMSNormalization.
inline constexpr Index kTransformerOpset = 23;

/// A model is traced at this batch size. It is a large prime, so the extents that it divides are
/// those that grow with the batch.
inline constexpr Index kTracedBatch = 10'007;
inline bool grows_with_batch(Index extent) { return extent > 0 && extent % kTracedBatch == 0; }

inline Integers listed(const Dims& dims) { return {dims.begin(), dims.end()}; }

inline DType written_type(DType dtype, DType reals) {
  return is_floating(dtype) ? reals : dtype == DType::u8 ? DType::i32 : dtype;
}

/// One operation while it is written.
struct Step {
  GraphWriter& out;
  const Operation& operation;
  /// The operands' names.
  std::vector<std::string> in;
  Shape result;
  /// The model's one floating type, as which all others count.
  DType reals;
  /// Of the result.
  DType dtype;
  /// Writes an expression of the operands, for what ONNX lacks, and returns its name.
  std::function<std::string(const Var&)> write;
  /// Takes the names of the results after the first.
  std::vector<std::string>& further;
  /// To be raised for an operator that the usual opset lacks.
  Index& opset;

  template <class Options>
  const Options& options() const {
    return std::any_cast<const Options&>(operation.options);
  }
  const Var& operand(int position) const { return operation.operands[position]; }
  Shape shape(int position) const { return operand(position).shape(); }
  DType type(int position) const { return written_type(operand(position).dtype(), reals); }

  std::string cast(const std::string& x, DType from, DType to) const {
    return from == to ? x : out.node("Cast", {x}, {{"to", Index{to_onnx_type(to)}}});
  }
  /// An operand in another type. ONNX's operators promote none.
  std::string as(int position, DType to) const { return cast(in[position], type(position), to); }
  std::vector<std::string> all_as(DType to) const {
    std::vector<std::string> names(in.size());
    for (int i = 0; i < std::ssize(in); ++i) names[i] = as(i, to);
    return names;
  }
  std::string in_result_shape(const std::string& x) const {
    Integers extents = listed(result);
    std::ranges::replace_if(extents, grows_with_batch, -1);
    return out.node("Reshape", {x, out.literal(extents)});
  }
  /// A constant of this shape, filled with one value.
  std::string filled(double value, const Shape& extents = {}) const {
    return out.literal(known_tensor(extents, dtype, std::vector(extents.product(), value)));
  }
};

/// Returns the name of the result. Throws `Unsupported`.
using Exporter = std::function<std::string(const Step&)>;
/// By the name of our operator.
using Exporters = std::map<std::string_view, Exporter>;

Exporters detection_exporters();
Exporters element_exporters();
Exporters layer_exporters();
Exporters selection_exporters();

}  // namespace gradine::io::onnx
