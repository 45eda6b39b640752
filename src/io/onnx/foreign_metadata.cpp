#include "io/onnx/foreign_metadata.h"

#include <fmt/ranges.h>
#include <gradine/io/text.h>

#include <charconv>

#include "io/json.h"
#include "io/onnx/input_form.h"

namespace gradine::io::onnx {
namespace {

constexpr std::array kClassKeys{"names",    "class_names", "classes",      "labels",
                                "id2label", "label2id",    "class_to_idx", "categories"};
constexpr const char* kSizeKey = "imgsz";
constexpr const char* kRangeKey = "Image.NominalPixelRange";

/// Python's spelling of a list or a dict, as JSON spells it. JSON stays as it is.
std::string python_as_json(std::string_view text) {
  std::string json;
  char quote = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    const std::size_t digits = quote == 0 ? text.find_first_not_of("0123456789", i) - i : 0;
    if (digits > 0 && digits < text.size() - i) {
      json += fmt::format(fmt::runtime(text[i + digits] == ':' ? R"("{}")" : "{}"),
                          text.substr(i, digits));
      i += digits - 1;
    } else if (quote != 0 && c == '\\' && i + 1 < text.size()) {
      const char escaped = text[++i];
      json += escaped == '\'' ? "'" : escaped == 'x' ? "\\u00" : std::string{c, escaped};
    } else if (c == quote || (quote == 0 && (c == '\'' || c == '"'))) {
      quote = quote == 0 ? c : 0;
      json += '"';
    } else {
      json += c == '"' ? "\\\"" : std::string(1, c);
    }
  }
  return json;
}

/// Null if it is neither JSON nor Python.
nlohmann::json parsed_or_null(std::string_view text) {
  try {
    return parse_json(python_as_json(text));
  } catch (const nlohmann::json::exception&) {
    return {};
  } catch (const InvalidArgument&) {
    return {};
  }
}

/// A list of class names, as some tool wrote it.
struct NameList {
  enum class Form : std::uint8_t {
    lines,
    commas,
    array,
    json_by_number,
    python_by_number,
    by_name
  };

  Form form = Form::lines;
  std::vector<std::string> names{};
};

NameList from_separated(std::string_view text) {
  const auto trimmed = [](std::string_view word) {
    word.remove_prefix(std::min(word.find_first_not_of(" \t\r\n"), word.size()));
    return word.substr(0, word.find_last_not_of(" \t\r\n") + 1);
  };
  text = trimmed(text);
  const bool has_lines = text.find('\n') != std::string::npos;
  NameList list{has_lines ? NameList::Form::lines : NameList::Form::commas};
  for (std::size_t begin = 0; begin < text.size() && std::ssize(list.names) <= kMaxClasses;) {
    const std::size_t end =
        std::min(text.find_first_of(has_lines ? "\n" : ",;", begin), text.size());
    const std::string_view name = trimmed(text.substr(begin, end - begin));
    if (!name.empty()) list.names.emplace_back(name);
    begin = end + 1;
  }
  return list;
}

/// It has no names if the text is no such list.
NameList parse_names(std::string_view text) {
  using enum NameList::Form;
  const nlohmann::json json = parsed_or_null(text);
  if (!json.is_structured()) return from_separated(text);
  const bool quotes_numbers = text.find("\"0\"") < text.find(':');
  NameList list{json.is_array() ? array : quotes_numbers ? json_by_number : python_by_number};
  list.names.resize(json.size());
  std::vector<bool> seen(json.size());
  for (const auto& [key, value] : json.items()) {
    const bool is_by_name = json.is_object() && value.is_number_unsigned();
    if (!is_by_name && !value.is_string()) return {};
    std::size_t number = is_by_name ? value.get<std::size_t>() : json.size();
    if (!is_by_name) std::from_chars(key.data(), key.data() + key.size(), number);
    if (number >= json.size() || seen[number]) return {};
    seen[number] = true;
    list.names[number] = is_by_name ? key : value.get<std::string>();
    if (is_by_name) list.form = by_name;
  }
  return list;
}

std::string to_text(NameList::Form form, const std::vector<std::string>& names) {
  using enum NameList::Form;
  const auto has_separator = [](const std::string& name) {
    return name.find_first_of(",;\n") != std::string::npos;
  };
  if ((form == lines || form == commas) && std::ranges::none_of(names, has_separator)) {
    return fmt::to_string(fmt::join(names, form == lines ? "\n" : ","));
  }
  // Python reads JSON's strings.
  std::vector<std::string> entries;
  for (const std::string& name : names) {
    const std::string quoted = nlohmann::json(as_utf8(name)).dump();
    const std::size_t number = entries.size();
    entries.push_back(form == json_by_number     ? fmt::format(R"("{}": {})", number, quoted)
                      : form == python_by_number ? fmt::format("{}: {}", number, quoted)
                      : form == by_name          ? fmt::format("{}: {}", quoted, number)
                                                 : quoted);
  }
  const bool is_dict = form == json_by_number || form == python_by_number || form == by_name;
  return fmt::format("{}{}{}", is_dict ? '{' : '[', fmt::join(entries, ", "), is_dict ? '}' : ']');
}

std::string entry_of(const Metadata& metadata, const char* key) {
  const auto found = metadata.find(key);
  return found != metadata.end() ? found->second : "";
}

/// The range of pixel values, under the names that ONNX's image metadata gives them.
std::optional<Scaling> nominal_range(const Metadata& metadata) {
  const std::string range = entry_of(metadata, kRangeKey);
  if (range == "NominalRange_0_255") return kByteRange;
  if (range == "Normalized_0_1") return kUnitRange;
  if (range == "Normalized_1_1") return kSignedRange;
  return {};
}

}  // namespace

std::vector<std::string> foreign_classes(const Metadata& metadata, std::int64_t count) {
  for (const char* const key : kClassKeys) {
    NameList list = parse_names(entry_of(metadata, key));
    if (std::ssize(list.names) == count) return std::move(list.names);
  }
  return {};
}

std::optional<Shape> foreign_size(const Metadata& metadata) {
  nlohmann::json sides = parsed_or_null(entry_of(metadata, kSizeKey));
  if (sides.is_number()) sides = {sides, sides};
  const auto is_side = [](const nlohmann::json& side) {
    return side.is_number_unsigned() && side >= 1 && side <= kMaxExtent;
  };
  if (!sides.is_array() || sides.size() != 2 || !std::ranges::all_of(sides, is_side)) return {};
  return Shape{sides[0].get<Index>(), sides[1].get<Index>()};
}

std::optional<Scaling> foreign_scaling(const Metadata& metadata) {
  if (entry_of(metadata, "author") == "Ultralytics") return kUnitRange;
  return nominal_range(metadata);
}

bool takes_bgr(const Metadata& metadata) {
  return entry_of(metadata, "Image.BitmapPixelFormat") == "Bgr8";
}

void update_foreign(const ModelAccount& account, Metadata& metadata) {
  for (const char* const key : kClassKeys) {
    const NameList old = parse_names(entry_of(metadata, key));
    if (old.names.size() >= 2 && old.names != account.classes.value) {
      metadata[key] = to_text(old.form, account.classes.value);
    }
  }
  const Shape& shape = account.shape.value;
  if (foreign_size(metadata)) metadata[kSizeKey] = fmt::format("[{}, {}]", shape[1], shape[2]);
  const Scaling& scaling = account.scaling.value;
  const std::optional<Scaling> range = nominal_range(metadata);
  if (range && (range->mean != scaling.mean || range->deviation != scaling.deviation)) {
    metadata.erase(kRangeKey);
  }
}

}  // namespace gradine::io::onnx
