#include "io/onnx/network.h"

#include <fmt/ranges.h>

namespace gradine::io::onnx {
namespace {

std::vector<std::string_view> split_at(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (std::size_t end = 0; (end = text.find(separator)) != std::string_view::npos;) {
    parts.push_back(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  parts.push_back(text);
  return parts;
}

/// PyTorch's newer exporter notes "['', 'layer1', 'layer1.0', 'layer1.0.conv1', 'conv2d_1']".
std::string from_scopes(const proto::NodeProto& node) {
  const std::string scopes = node_metadata(node, "pkg.torch.onnx.name_scopes");
  const std::vector<std::string_view> parts = split_at(scopes, '\'');
  return std::string(parts.size() >= 5 ? parts[parts.size() - 4] : "");
}

/// The older one calls that node "/layer1/layer1.0/conv1/Conv".
std::string from_path(std::string_view path) {
  if (!path.starts_with('/')) return {};
  const std::vector<std::string_view> parts = split_at(path, '/');
  std::vector<std::string_view> modules;
  for (std::size_t i = 1; i + 1 < parts.size(); ++i) {
    const bool repeated =
        i + 2 < parts.size() && parts[i + 1].starts_with(fmt::format("{}.", parts[i]));
    if (!repeated) modules.push_back(parts[i]);
  }
  return fmt::format("{}", fmt::join(modules, "."));
}

std::string from_weight(std::string_view weight) {
  const bool is_usual = weight.ends_with(".weight") || weight.ends_with(".bias");
  return std::string(is_usual ? weight.substr(0, weight.rfind('.')) : "");
}

}  // namespace

std::string module_of(const proto::NodeProto& node) {
  if (std::string scopes = from_scopes(node); !scopes.empty()) return scopes;
  // The older exporter numbers the later calls: "head.conv", "head.conv_1".
  const std::string path = from_path(node.name());
  const std::size_t last = path.find_last_not_of("0123456789");
  const bool is_numbered = last != std::string::npos && last + 1 < path.size() && path[last] == '_';
  return is_numbered ? path.substr(0, last) : path;
}

std::string layer_name(const proto::NodeProto& node, std::string_view weight) {
  // A convolution into which batch norm was folded has the scopes of that.
  if (node.op_type() == "Conv" && weight.ends_with(".weight")) return from_weight(weight);
  for (const std::string& name :
       {from_scopes(node), from_path(node.name()), from_weight(weight), node.name()}) {
    if (!name.empty()) return name;
  }
  return node.output(0);
}

}  // namespace gradine::io::onnx
