// What the code that writes one of our operators as ONNX nodes works with.
#pragma once

#include <map>

#include "io/onnx/graph_writer.h"
#include "io/onnx/network.h"

namespace gradine::io::onnx {

/// The first with GroupNormalization by channel.
inline constexpr Index kExportedOpset = 21;

/// A model is traced at this batch size. It is a large prime, so the extents that it divides are
/// those that grow with the batch.
inline constexpr Index kTracedBatch = 10'007;
inline bool grows_with_batch(Index extent) { return extent > 0 && extent % kTracedBatch == 0; }

inline Integers listed(const Dims& dims) { return {dims.begin(), dims.end()}; }

/// One operation while it is written.
struct Step {
  GraphWriter& out;
  const Operation& operation;
  /// The operands' names.
  std::vector<std::string> in;
  Shape result;
  /// Of the result. All floating types count as the model's one.
  DType dtype;

  template <class Options>
  const Options& options() const {
    return std::any_cast<const Options&>(operation.options);
  }
  Shape shape(int operand) const { return operation.operands[operand].shape(); }
  /// A constant of this shape, filled with one value.
  std::string filled(double value, const Shape& extents = {}) const {
    return out.literal(known_tensor(extents, dtype, std::vector(extents.product(), value)));
  }
};

/// Returns the name of the result. Throws `Unsupported`.
using Exporter = std::function<std::string(const Step&)>;
/// By the name of our operator.
using Exporters = std::map<std::string_view, Exporter>;

Exporters element_exporters();
Exporters layer_exporters();

}  // namespace gradine::io::onnx
