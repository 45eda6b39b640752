// Buffers: the initialisers that stand where parameters do, but that the network's author fixed.
#include <ranges>

#include "io/onnx/initializers.h"

namespace gradine::io::onnx {
namespace {

bool is_named_as_buffer(std::string_view name) {
  return std::ranges::any_of(
      std::array{"running_mean", "running_var", "moving_mean", "moving_variance"},
      [&](std::string_view word) { return name.find(word) != std::string::npos; });
}

/// Zeros, and otherwise one value that hides what it is applied to: 1 in a product, or a large
/// negative number in a sum.
bool is_mask(std::span<const float> values) {
  const auto other = std::ranges::find_if(values, [](float value) { return value != 0; });
  constexpr float kHiding = -100;
  if (other == values.end() || (*other != 1 && *other > kHiding)) return false;
  const auto zeros = std::ranges::count(values, 0.0F);
  return zeros > 0 && zeros + std::ranges::count(values, *other) == std::ssize(values);
}

/// One filter for each of several channels, as in blur pooling.
bool is_repeated_filter(std::span<const float> values, const Shape& shape) {
  if (shape.size() < 3 || shape[0] < 2 || shape[1] != 1 || shape.product() <= shape[0])
    return false;
  const std::size_t taps = values.size() / shape[0];
  return std::ranges::any_of(values, [](float value) { return value != 0; }) &&
         std::ranges::equal(values.subspan(taps), values.first(values.size() - taps));
}

bool has_values_of_buffer(const Network& network, const Links& links,
                          const proto::TensorProto& tensor) {
  const Tensor decoded = decode(tensor, DType::f32);
  const std::span values(decoded.data<float>(), decoded.count());
  const auto uses = links.uses(tensor.name());
  const auto is_data = [&](const Use& use) {
    return slot_of(network.graph().node(use.node), use.position) == Slot::data;
  };
  return std::ranges::all_of(uses, is_data) ? is_mask(values)
                                            : is_repeated_filter(values, decoded.shape());
}

/// PyTorch's newer exporter says so. The mark of a uniform tensor may be that of another, with
/// which it was merged.
void add_marked(const Network& network, const Links& links, Names& buffers) {
  for (const proto::ValueInfoProto& value : network.graph().value_info()) {
    const proto::TensorProto* const tensor = links.literal(value.name());
    if (tensor == nullptr || !holds_reals(*tensor)) continue;
    const std::string kind =
        value_metadata(value, "pkg.torch.export.graph_signature.InputSpec.kind");
    if ((kind == "BUFFER" || kind == "CONSTANT_TENSOR") && !is_uniform(*tensor)) {
      buffers.insert(value.name());
    }
  }
}

/// FrozenBatchNorm2d computes a scale and a shift from its four buffers, with the root of the
/// variance and before it meets the input. Weight standardisation takes a root too, but of a sum.
void add_spelled_out_norms(const Network& network, Names& buffers) {
  const proto::GraphProto& graph = network.graph();
  // What comes element by element from an initialiser of several values, and what from its root.
  Names vectors;
  Names roots;
  for (const proto::TensorProto& tensor : graph.initializer()) {
    if (holds_reals(tensor) && claimed_spec(tensor).count() > 1) vectors.insert(tensor.name());
  }
  const auto is_elementwise = [&](const proto::NodeProto& node) {
    return !network.is_active(node) &&
           is_one_of(node, {"Add", "Cast", "Div", "Identity", "Mul", "Neg", "Pow", "Reciprocal",
                            "Reshape", "Sqrt", "Sub", "Unsqueeze"});
  };
  for (const proto::NodeProto& node : graph.node() | std::views::filter(is_elementwise)) {
    const auto reads = [&](const Names& names) {
      return std::ranges::any_of(node.input(), [&](auto& name) { return names.contains(name); });
    };
    if (reads(roots) || (node.op_type() == "Sqrt" && reads(vectors))) roots.insert(node.output(0));
    if (reads(vectors)) vectors.insert(node.output(0));
  }
  // All that meets such a root before the input does.
  for (const proto::NodeProto& node : graph.node() | std::views::reverse) {
    if (roots.contains(node.output(0))) roots.insert(node.input().begin(), node.input().end());
  }
  buffers.merge(roots);
}

/// What PyTorch's exporters make of that when they fold constants: a Mul and an Add in one module
/// behind a convolution, by tensors with made-up names.
void add_folded_norms(const Network& network, const Links& links, Names& buffers) {
  const auto is_folded = [&](const proto::NodeProto& node) {
    return links.literal(input_name(node, 1)) != nullptr && !is_member_name(node.input(1));
  };
  for (const proto::NodeProto& shift : network.graph().node()) {
    if (shift.op_type() != "Add" || !is_folded(shift)) continue;
    const proto::NodeProto* const scale = links.made_by(shift.input(0), "Mul");
    if (scale == nullptr || !is_folded(*scale)) continue;
    if (links.made_by(scale->input(0), "Conv") == nullptr) continue;
    if (module_of(shift).empty() || module_of(shift) != module_of(*scale)) continue;
    buffers.insert({scale->input(1), shift.input(1)});
  }
}

/// What stands between single quotes in `text`, right after `lead`.
std::vector<std::string> quoted_in(std::string_view text, const std::string& lead = "") {
  std::vector<std::string> words;
  for (std::size_t at = 0; (at = text.find(lead + '\'')) != std::string_view::npos;) {
    text.remove_prefix(at + lead.size() + 1);
    const std::string_view word = text.substr(0, text.find('\''));
    words.emplace_back(word);
    text.remove_prefix(std::min(word.size() + 1, text.size()));
  }
  return words;
}

}  // namespace

Names find_tables(const proto::GraphProto& graph) {
  const std::vector<std::string> listed =
      quoted_in(graph_metadata(graph, "pkg.torch.export.ExportedProgram.graph_signature"),
                "PARAMETER target=");
  const Names parameters(listed.begin(), listed.end());
  if (parameters.empty()) return {};
  const Links links(graph);
  const auto is_data = [&](const Use& use) {
    return slot_of(graph.node(use.node), use.position) == Slot::data;
  };
  const auto masks_scores = [&](const Use& use) {
    if (graph.node(use.node).op_type() == "Attention") return use.position == 3;
    const std::span<const Use> later = links.uses(graph.node(use.node).output(0));
    return later.size() == 1 && graph.node(later[0].node).op_type() == "Softmax";
  };
  Names tables;
  for (const proto::ValueInfoProto& value : graph.value_info()) {
    const proto::TensorProto* const tensor = links.literal(value.name());
    if (tensor == nullptr || !holds_reals(*tensor)) continue;
    const auto sources = quoted_in(value_metadata(value, "pkg.onnxscript.optimizer.folded_from"));
    const auto is_parameter = [&](const std::string& name) { return parameters.contains(name); };
    if (sources.empty() || std::ranges::any_of(sources, is_parameter)) continue;
    // The note on a uniform tensor may be that of another, with which it was merged.
    const std::span<const Use> uses = links.uses(value.name());
    if (is_uniform(*tensor) ? std::ranges::all_of(uses, masks_scores)
                            : std::ranges::all_of(uses, is_data)) {
      tables.insert(value.name());
    }
  }
  return tables;
}

Names find_buffers(const Network& network) {
  Names buffers;
  if (has_first_rules(network)) return buffers;
  const Links links(network.graph());
  for (const proto::TensorProto& tensor : network.graph().initializer()) {
    if (!holds_reals(tensor)) continue;
    if (is_named_as_buffer(tensor.name()) || has_values_of_buffer(network, links, tensor)) {
      buffers.insert(tensor.name());
    }
  }
  add_marked(network, links, buffers);
  add_spelled_out_norms(network, buffers);
  add_folded_norms(network, links, buffers);
  return buffers;
}

}  // namespace gradine::io::onnx
