// A network's head: the layers that turn features into a score for each class.
#pragma once

#include <gradine/io/account.h>

#include "io/onnx/links.h"

namespace gradine::io::onnx {

struct Head {
  /// The last Gemm, MatMul or Conv on each way to the first output, in the graph's order.
  std::vector<int> products;
  /// Those, and all nodes between them and that output.
  std::vector<int> nodes;
  /// The names of the weights that these nodes apply.
  Names feeding;
  Index classes = 0;
  /// A rectifier or the like follows the products, as it does at the end of a backbone.
  bool is_activated = false;
  bool is_normalized = false;
};

/// None for a network whose output is a residual stream, or comes from no product.
std::optional<Head> find_head(const Network& network);
/// True if some way leads from the input to the first output past every layer with weights.
bool bypasses_weights(const Network& network);

/// The axis of a product's weights on which its outputs lie.
int output_axis(const Network& network, const Links& links, const proto::NodeProto& product);
/// The initialisers from which an input of a node is computed.
std::vector<std::string> initializers_behind(const Network& network, const Links& links,
                                             const std::string& value);

/// A copy with an output for each of `rows`, which is the old output whose weights it keeps, or -1.
/// Without a head, one is added. It shares all other state, and is tried on `inputs`.
Network with_head(const Network& network, const std::optional<Head>& head, const Integers& rows,
                  const std::vector<Var>& inputs, std::uint64_t seed);
/// The same, or none if the head's own layers would then not give one output for each row.
std::optional<Network> with_rows(const Network& old, const Head& head, const Integers& rows,
                                 const std::vector<Var>& inputs, std::uint64_t seed);
/// The same with a new linear layer on the value `features`, averaged over its pixels or tokens.
Network with_linear_head(const Network& network, const std::string& features, Index classes,
                         const std::vector<Var>& inputs, std::uint64_t seed);

/// Also where several of them are averaged.
FinalActivation final_activation(const Network& network);
/// What a softmax was applied to, if `y` is one over the classes, and otherwise `y`. It loses axes
/// of extent 1 after the classes.
Var without_softmax(const Var& y);
/// [N, outputs], from an output that has passed this activation.
Var logits_of(const Var& output, FinalActivation activation);

/// The network's inputs for the examples of the account, at the file's own batch size.
std::vector<Var> inputs_for(const Network& network, const ModelAccount& account);
/// Sets the account's output, activation and head.
void read_output(const Network& network, ModelAccount& account);

}  // namespace gradine::io::onnx
