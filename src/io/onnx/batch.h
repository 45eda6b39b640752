// Any batch size from any file. A file is taken as a function of one example, and two rewrites of
// its graph, from ONNX to ONNX, make of it one of any number. `translate` builds the result, and
// `open_batch` writes it.
//
//   a fixed batch of N  --follow_batch-->  one example  --vectorize-->  any batch
//
// Neither knows the batch by its extent, which any other axis may share. Both follow it from the
// inputs, with the shapes from a `Translator` that has run the graph.
#pragma once

#include <map>

#include "io/onnx/graph_writer.h"
#include "io/onnx/translator.h"

namespace gradine::io::onnx {

// What operators do with axes.

enum class Kind : std::uint8_t {
  /// Nothing is known of it, so it may mix the elements of any axis.
  other,
  elementwise,
  /// It takes [N, C, spatial...], and keeps apart the N images, or all N·C planes, or all but C.
  image,
  plane,
  channel,
  /// It works on each line along one axis, or on each matrix of the last two.
  line,
  matrix,
  /// It gathers or scatters by element, or by index tuple.
  elements,
  tuples,
  attention,
  concat,
  einsum,
  expand,
  flatten,
  gather,
  gemm,
  layer_norm,
  matmul,
  pad,
  reduction,
  reshape,
  resize,
  shape,
  slice,
  softmax,
  split,
  squeeze,
  tile,
  transpose,
  unsqueeze,
};
Kind kind_of(const Node& node);

/// The axes of its first input along which the node reduces, normalises, cuts, joins or resamples.
Integers worked_axes(const Node& node);

inline constexpr Index kWorked = -1;
/// For each axis of an input, the axis of the result that runs along with it, as in an einsum, or
/// `kWorked` if there is none. `rank` is the result's. An input's axis of extent 1 may broadcast.
Integers axis_map(const Node& node, int position, int rank);

/// A letter for each axis of each input of an Einsum node, and last for those of its result.
std::vector<std::string> einsum_terms(const Node& node);
/// Letters that are in none of these. Throws `Unsupported` if there are too few.
std::string spare_letters(const std::vector<std::string>& terms, std::size_t count);

/// Which of a Resize node's sizes is that of this axis, if it is given one.
std::optional<Index> size_entry(const Node& node, Index axis);

// Rewriting.

/// The nodes that take the place of a file's. All of those are among them, in their order and with
/// their names and outputs, but perhaps with other inputs, attributes or operators.
struct Rewritten {
  static constexpr int kAdded = -1;

  /// It has nothing but nodes.
  proto::GraphProto graph;
  /// For each node, its position in the file, or `kAdded`.
  std::vector<int> origins;
};

/// Writes the shape arithmetic that both rewrites need. They write no extent that they have merely
/// seen, since a file may leave the size of an image open.
class Rewriter : public GraphWriter {
 public:
  Rewriter(Rewritten& out, Names taken, Index opset)
      : GraphWriter(out.graph, std::move(taken), "gradine.batch/"), out_(out), opset_(opset) {}

  /// Adds a node of the graph that is rewritten.
  void keep(const proto::NodeProto& node, int origin);
  /// To be called after the last node.
  void finish() { out_.origins.resize(out_.graph.node_size(), Rewritten::kAdded); }

  /// A constant, which is written once.
  std::string list(const Integers& values);
  std::string part(const std::string& list_name, Index begin, Index end = kMaxExtent);
  std::string joined(const std::vector<std::string>& lists);
  /// A Squeeze, an Unsqueeze or a reduction.
  std::string along(std::string_view op, const std::string& x, const Integers& axes);
  /// Gives such a node these axes, in the form that the opset has. With none, it reduces nothing.
  void set_axes(proto::NodeProto& node, const Integers& axes);
  /// Makes `node`, a Shape or a Size as `original` is, answer from the list `shape`.
  void answer_from(proto::NodeProto& node, const Node& original, const std::string& shape);

 private:
  bool takes_axes_as_input(std::string_view op) const;

  Rewritten& out_;
  Index opset_;
  std::map<Integers, std::string> lists_;
};

/// Where the examples lie in a value: `axis` has `outer` runs, each through all examples in turn.
struct Place {
  Index axis = 0;
  Index outer = 1;

  bool operator==(const Place&) const = default;
};
using Places = std::unordered_map<std::string, Place>;

/// A graph that computes one example.
struct OneExample {
  Rewritten nodes;
  /// How the file stacks its active outputs. One that is not here gets an axis for that, in front.
  Places outputs;
};

/// Rewrites `graph`, which `trace` has run on a batch of 2 or more. Throws `Unsupported` if an
/// example's result depends on the others, or on its position among them.
OneExample follow_batch(const proto::GraphProto& graph, Translator& trace, Index batch);

/// A batch of a value whose shape is [A, ...] for one example.
struct Stacked {
  std::string name;
  /// It is [batch, A, ...] if the batch is split off, and otherwise merged, as [batch·A, ...].
  bool is_split = false;
};

/// A graph that computes any batch.
struct Vectorized {
  Rewritten nodes;
  /// The active values of the file, by their names there.
  std::unordered_map<std::string, Stacked> values;
  /// The names of the values that are the file's outputs.
  std::vector<std::string> outputs;
  /// The nodes after this many move the batch to where the outputs have it.
  int with_leading_batch = 0;
  /// The name of a list of one zero for each example, if there is any.
  std::string zeros;
};

/// Rewrites `example`, which `trace` has run. `graph` is the file's. Throws `Unsupported` for an
/// operator that cannot be given a batch, such as a convolution whose weights depend on the
/// example.
Vectorized vectorize(const proto::GraphProto& graph, const OneExample& example, Translator& trace);

/// The batch size that all inputs declare for their first axis, which is -1 if it is open. None if
/// they have no such axis in common.
std::optional<Index> declared_batch(const proto::GraphProto& graph);

/// Inputs like these, with another batch size. They are for their shapes alone.
std::vector<Var> with_batch(std::vector<Var> inputs, Index batch);

/// The file's graph, for the first example of these inputs.
struct Example {
  /// Takes the file for one of this `batch` size, or of any for -1.
  Example(const Network& network, const proto::GraphProto& file, const std::vector<Var>& inputs,
          Index batch);

  OneExample graph;
  /// It has run that.
  Translator trace;
};
/// For a file with a `declared_batch`. Throws if it does not run, or as `follow_batch` does.
std::unique_ptr<Example> example_of(const Network& network, const proto::GraphProto& file,
                                    const std::vector<Var>& inputs);

}  // namespace gradine::io::onnx
