// The format: the header's length in 8 little-endian bytes, the header in JSON, and then the
// tensors' bytes without gaps.
#include <gradine/io/safetensors.h>
#include <gradine/io/text.h>
#include <gradine/ops/layout.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "io/json.h"
#include "io/state.h"

namespace gradine::io {
namespace {

using nlohmann::json;

static_assert(std::endian::native == std::endian::little);

constexpr const char* kMetadata = "__metadata__";
/// The format's own limit.
constexpr std::uint64_t kLongestHeader = 100'000'000;
/// In the order of `DType`.
constexpr std::array<std::string_view, 8> kTypeNames{"F32", "F64", "F16", "BF16",
                                                     "I32", "I64", "U8",  "BOOL"};
/// The format's other types, with the bits in an element.
const std::map<std::string_view, int> kForeignTypes{
    {"I8", 8},      {"I16", 16},        {"U16", 16},        {"U32", 32},    {"U64", 64},
    {"C64", 64},    {"F4", 4},          {"F6_E2M3", 6},     {"F6_E3M2", 6}, {"F8_E4M3", 8},
    {"F8_E5M2", 8}, {"F8_E4M3FNUZ", 8}, {"F8_E5M2FNUZ", 8}, {"F8_E8M0", 8}};
/// Files are no place to start threads.
const Context kInline{.threads = 1};

struct Entry {
  std::string name;
  /// For a type that the library lacks, that of a row of bytes.
  Spec spec;
  std::array<std::int64_t, 2> bytes;
  /// Empty unless the library lacks the type.
  std::string foreign_type;
};

/// An archive, and the type of each tensor that it leaves out.
struct Loaded {
  Archive archive;
  std::map<std::string, std::string> left_out;
};

Spec packed_bytes(const Shape& shape, int bits) {
  // A spec leaves room for 16 bytes an element, so this cannot overflow.
  const std::int64_t count = Spec(shape).count();
  return Spec({count / 8 * bits + (count % 8 * bits + 7) / 8}, DType::u8);
}

Entry parse_entry(const Path& file, const std::string& name, const json& fields) {
  const auto type = fields.at("dtype").get<std::string>();
  const auto* const known = std::ranges::find(kTypeNames, type);
  const bool is_foreign = kForeignTypes.contains(type);
  if (known == kTypeNames.end() && !is_foreign)
    fail(file, "{} has the unsupported type {}", json(name).dump(), json(type).dump());
  const auto integers = [&](const char* key) {
    const json& list = fields.at(key);
    if (list.is_array() && std::ranges::all_of(list, &json::is_number_integer)) {
      return list.get<std::vector<std::int64_t>>();
    }
    fail(file, "the {} of {} is not a list of integers", key, json(name).dump());
  };
  const Shape shape(integers("shape"));
  const Spec spec = is_foreign ? packed_bytes(shape, kForeignTypes.at(type))
                               : Spec(shape, static_cast<DType>(known - kTypeNames.begin()));
  const std::vector<std::int64_t> bytes = integers("data_offsets");
  if (bytes.size() != 2) fail(file, "{} needs two data_offsets", json(name).dump());
  return {name, spec, {bytes[0], bytes[1]}, is_foreign ? type : ""};
}

/// Returns the tensors in the order of their bytes.
std::vector<Entry> parse_header(const Path& file, std::span<const std::byte> text,
                                Archive& archive) {
  std::vector<Entry> entries;
  try {
    const auto* const begin = reinterpret_cast<const char*>(text.data());
    const json header = parse_json({begin, text.size()});
    for (const auto& [name, fields] : header.get_ref<const json::object_t&>()) {
      if (name != kMetadata) {
        entries.push_back(parse_entry(file, name, fields));
      } else if (!fields.is_null()) {
        fields.get_to(archive.metadata);
      }
    }
  } catch (const FileError&) {
    throw;
  } catch (const Error& error) {
    fail(file, "has a bad header: {}", error.what());
  } catch (const json::exception& error) {
    fail(file, "has a bad header: {}", error.what());
  }
  std::ranges::sort(entries, {}, &Entry::bytes);
  return entries;
}

void write_archive(const Path& file, const Archive& archive) {
  // The widest types come first, so that every tensor is aligned.
  std::vector<std::pair<std::string, Tensor>> tensors(archive.tensors.begin(),
                                                      archive.tensors.end());
  std::ranges::sort(tensors, {}, [](const auto& entry) {
    return std::pair(-size_of(entry.second.dtype()), std::string_view(entry.first));
  });
  json header = json::object();
  if (!archive.metadata.empty()) header[kMetadata] = archive.metadata;
  for (std::int64_t offset = 0; const auto& [name, tensor] : tensors) {
    if (!tensor || name == kMetadata) fail(file, "cannot store '{}' as a tensor", name);
    const std::int64_t end = offset + tensor.count() * size_of(tensor.dtype());
    header[name] = {{"dtype", kTypeNames[static_cast<std::size_t>(tensor.dtype())]},
                    {"shape", std::vector(tensor.shape().begin(), tensor.shape().end())},
                    {"data_offsets", {offset, end}}};
    offset = end;
  }
  std::string text;
  try {
    text = header.dump();
  } catch (const json::type_error&) {
    fail(file, "names and metadata must be UTF-8");
  }
  text.resize((text.size() + 7) / 8 * 8, ' ');
  if (text.size() > kLongestHeader) {
    fail(file, "its header would take {} bytes, and the limit is {}", text.size(), kLongestHeader);
  }

  AtomicWriter writer(file);
  writer.write(std::bit_cast<std::array<std::byte, 8>>(std::uint64_t{text.size()}));
  writer.write(std::as_bytes(std::span(text)));
  for (const auto& [name, tensor] : tensors) {
    // The other axes of an empty tensor may be longer than any operator takes.
    if (tensor.count() == 0) continue;
    const Tensor dense = ops::reorder(tensor, Spec(tensor.shape(), tensor.dtype()), kInline);
    writer.write({static_cast<const std::byte*>(dense.data()),
                  static_cast<std::size_t>(dense.size_bytes())});
  }
  writer.commit();
}

/// Reads the header and its metadata, and checks that the tensors fill the rest of the file.
std::vector<Entry> read_header(const Path& file, Reader& reader, Archive& archive) {
  std::uint64_t length = 0;
  std::memcpy(&length, reader.read(sizeof(length), "its header").data(), sizeof(length));
  if (length > kLongestHeader) fail(file, "is not a safetensors file");
  std::vector<Entry> entries = parse_header(file, reader.read(length, "its header"), archive);
  const std::uint64_t left = reader.size() - sizeof(length) - length;
  std::int64_t offset = 0;
  for (const Entry& entry : entries) {
    const std::string quoted = json(entry.name).dump();
    if (entry.bytes[0] != offset || entry.bytes[1] < offset ||
        entry.bytes[1] - offset != entry.spec.size_bytes()) {
      fail(file, "{} lies at bytes {} to {}, expected {} bytes from {} on", quoted, entry.bytes[0],
           entry.bytes[1], entry.spec.size_bytes(), offset);
    }
    if (std::cmp_greater(entry.bytes[1], left)) {
      fail(file, "is truncated: {} needs {} bytes, and has {}", quoted, entry.spec.size_bytes(),
           left - offset);
    }
    offset = entry.bytes[1];
  }
  if (std::cmp_less(offset, left)) fail(file, "holds more data than its header says");
  return entries;
}

Loaded read_archive(const Path& file) {
  Reader reader(file, Reader::Gzip::never);
  Loaded loaded;
  const std::vector<Entry> entries = read_header(file, reader, loaded.archive);
  require_memory(file, reader.size());
  for (const Entry& entry : entries) {
    const auto bytes =
        std::make_shared<std::vector<std::byte>>(reader.read(entry.spec.size_bytes(), entry.name));
    if (entry.foreign_type.empty()) {
      loaded.archive.tensors[entry.name] =
          Tensor::wrap(static_cast<void*>(bytes->data()), entry.spec, bytes);
    } else {
      loaded.left_out[entry.name] = entry.foreign_type;
    }
  }
  return loaded;
}

/// False for what a file may hold beside a model's state: counters, indices and masks, and a
/// checkpoint's optimiser.
bool is_model_weight(const Archive& archive, std::string_view name, const Tensor& tensor) {
  const bool is_optimizers = archive.metadata.contains("gradine_checkpoint") &&
                             (name.starts_with("optimizer/") || name.starts_with("parameter/"));
  return is_floating(tensor.dtype()) && !is_optimizers && !name.ends_with("num_batches_tracked");
}

}  // namespace

void write_safetensors(const Path& file, const Archive& archive) {
  working_on(file, [&] { write_archive(file, archive); });
}

Archive read_safetensors(const Path& file) {
  return working_on(file, [&] { return read_archive(file).archive; });
}

std::map<std::string, std::string> read_metadata(const Path& file) {
  return working_on(file, [&] {
    Reader reader(file, Reader::Gzip::never);
    Archive archive;
    read_header(file, reader, archive);
    return archive.metadata;
  });
}

std::map<std::string, Var> stored_state(const Path& file, const nn::Layer& model) {
  std::map<std::string, Var> state;
  for (const auto& [name, var] : model.state()) {
    if (!state.emplace(as_utf8(name), var).second)
      fail(file, "the model has two tensors named '{}'", name);
  }
  return state;
}

void save_state(const Path& file, const nn::Layer& model,
                const std::map<std::string, std::string>& metadata) {
  Archive archive{.metadata = metadata};
  for (const auto& [name, var] : stored_state(file, model)) archive.tensors[name] = var.storage();
  write_safetensors(file, archive);
}

void load_state(const Path& file, nn::Layer& model) {
  const auto [archive, left_out] = working_on(file, [&] { return read_archive(file); });
  const std::map<std::string, Var> state = stored_state(file, model);
  for (const auto& [name, var] : state) {
    if (left_out.contains(name))
      fail(file, "'{}' has the unsupported type {}", name, left_out.at(name));
    const auto found = archive.tensors.find(name);
    if (found == archive.tensors.end()) fail(file, "has no tensor '{}'", name);
    if (found->second.shape() == var.shape()) continue;
    fail(file, "'{}' has shape {}, but the model's has {}", name, to_string(found->second.shape()),
         to_string(var.shape()));
  }
  for (const auto& [name, tensor] : archive.tensors) {
    if (state.contains(name) || !is_model_weight(archive, name, tensor)) continue;
    fail(file, "is of another network: the model has no tensor '{}'", name);
  }
  for (const auto& [name, var] : state) {
    ops::reorder(archive.tensors.at(name), var.mutable_storage(), kInline);
  }
}

}  // namespace gradine::io
