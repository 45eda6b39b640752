// Tensors whose values lie in other files. A model may name any path, so only plain files inside
// its own folder are opened. If the model's file is a link, as in Hugging Face's cache, the folder
// that this leads to counts as its own too.
#include <charconv>
#include <set>

#include "io/onnx/tensors.h"
#include "platform/files.h"

namespace gradine::io::onnx {
namespace {

using std::filesystem::path;

/// A file as a folder of the model's and the names that lead down from there, with no link in
/// either.
std::pair<path, path> resolved(const path& model, const std::string& location) {
  const path names(location);
  expect(!location.empty() && location.find('\0') == std::string::npos, "that is no file's name");
  expect(!names.has_root_path() && std::find(names.begin(), names.end(), "..") == names.end(),
         "it lies outside the model's folder");
  const auto real = [](const path& given) {
    std::error_code failure;
    path found = std::filesystem::canonical(given, failure);
    if (failure) refuse("cannot open it: {}", failure.message());
    return found;
  };
  const path file = real(model.parent_path() / names);
  for (const path& folder : {real(model.parent_path() / "."), real(model).parent_path()}) {
    const path inside = file.lexically_relative(folder);
    if (*inside.begin() != "..") return {folder, inside};
  }
  refuse("a symbolic link leads from it out of the model's folder");
}

std::string entry_of(const proto::TensorProto& tensor, std::string_view key) {
  const auto& entries = tensor.external_data();
  const auto entry = std::ranges::find(entries, key, &proto::StringStringEntryProto::key);
  return entry == entries.end() ? "" : entry->value();
}

Index number_of(const proto::TensorProto& tensor, std::string_view key, Index otherwise) {
  const std::string text = entry_of(tensor, key);
  if (text.empty()) return otherwise;
  Index number = -1;
  const char* const end = text.data() + text.size();
  expect(std::from_chars(text.data(), end, number).ptr == end && number >= 0,
         "the {} is '{}', expected a number of bytes", key, excerpt(text));
  return number;
}

class ExternalReader {
 public:
  ExternalReader(const std::optional<path>& model, Budget& budget)
      : model_(model), budget_(budget) {}

  void read(proto::GraphProto& graph) {
    for (proto::TensorProto& tensor : *graph.mutable_initializer()) read(tensor);
    for (proto::NodeProto& node : *graph.mutable_node()) {
      for (proto::AttributeProto& attribute : *node.mutable_attribute()) {
        if (attribute.has_t()) read(*attribute.mutable_t());
        if (attribute.has_g()) read(*attribute.mutable_g());
      }
    }
  }

 private:
  void read(proto::TensorProto& tensor) {
    if (tensor.data_location() != proto::TensorProto::EXTERNAL) return;
    const std::string location = entry_of(tensor, "location");
    within(fmt::format("the external data '{}' of tensor '{}'", excerpt(location),
                       excerpt(tensor.name())),
           [&] {
             try {
               tensor.set_raw_data(bytes_of(tensor, location));
             } catch (const std::system_error& error) {
               refuse("cannot read it: {}", error.code().message());
             }
           });
    tensor.clear_external_data();
    tensor.clear_data_location();
  }

  std::string bytes_of(const proto::TensorProto& tensor, const std::string& location) {
    expect(model_.has_value(), "a model in memory has no folder to find it in");
    const auto [folder, names] = resolved(*model_, location);
    expect(!is_other(folder / names), "it is a device or a pipe");
    const platform::File file = platform::File::open_below(folder, names);
    const platform::File::Status status = file.status();
    expect(status.is_regular, "it is not a plain file");
    const auto stored = static_cast<Index>(status.size);
    if (seen_.insert(status.identity).second) budget_.earn(stored);

    const Index size = claimed_spec(tensor).size_bytes();
    const Index offset = number_of(tensor, "offset", 0);
    const Index length = number_of(tensor, "length", size);
    expect(length == size, "the length is {}, but the tensor's shape needs {} bytes", length, size);
    expect(size <= stored - offset, "it is truncated: it has {} bytes, expected {} from {} on",
           stored, size, offset);
    budget_.spend(size);

    std::string bytes(size, '\0');
    file.seek(offset);
    for (std::span rest = std::as_writable_bytes(std::span(bytes)); !rest.empty();) {
      const std::size_t got = file.read(rest);
      expect(got > 0, "cannot read it: it ends early");
      rest = rest.subspan(got);
    }
    return bytes;
  }

  const std::optional<path>& model_;
  Budget& budget_;
  std::set<std::pair<std::uint64_t, std::uint64_t>> seen_;
};

}  // namespace

void read_external_data(proto::GraphProto& graph, const std::optional<path>& file, Budget& budget) {
  ExternalReader(file, budget).read(graph);
}

}  // namespace gradine::io::onnx
