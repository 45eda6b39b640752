// The values of a graph while it is vectorised, and the nodes that change how they are stacked.
#pragma once

#include "io/onnx/batch.h"

namespace gradine::io::onnx {

/// Values are asked for by their names in the graph of one example. Each form is made once.
class Stacks {
 public:
  Stacks(const proto::GraphProto& graph, Translator& trace, Rewriter& out, Vectorized& result);

  Rewriter& out() const { return out_; }

  /// Says which value holds the batch of `value`.
  void set(const std::string& value, const Stacked& stacked);
  /// The form in which an active value was made.
  const Stacked& made(const std::string& value) const { return result_.values.at(value); }

  /// These repeat a value that is not active for each example. A scalar cannot be merged.
  std::string merged(const std::string& value);
  std::string split(const std::string& value);
  /// Split, and with axes of extent 1 after the batch, so that an example has this rank.
  std::string aligned(const std::string& value, int rank);
  /// With the examples where `place` says.
  std::string placed(const std::string& value, const Place& place);

  /// A list with the extents of one example.
  std::string example_shape(const std::string& value);
  /// A list of `count` ones, with the batch size in place of one of them.
  std::string batch_among_ones(Index count, Index entry = 0);

 private:
  std::string merge(const std::string& split_name);
  std::string repeat(const std::string& value);

  Translator& trace_;
  Rewriter& out_;
  Vectorized& result_;
  std::string first_input_;
  std::unordered_map<std::string, std::string> merged_;
  std::unordered_map<std::string, std::string> split_;
  std::map<std::pair<Index, Index>, std::string> factors_;
};

/// For a GatherND or a ScatterND, and for a Gather whose indices are active. Changes `rewritten`,
/// which `keep` then writes. Returns the name of the split result, whose examples have this rank.
std::string add_indexing(const Node& node, int rank, proto::NodeProto& rewritten, Stacks& stacks,
                         const std::function<std::string()>& keep);

}  // namespace gradine::io::onnx
