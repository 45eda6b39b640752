// Names and options, from Python's values.
#include <gradine/names.h>
#include <gradine/schema.h>

#include "binding.h"

namespace gradine::python {
namespace {

template <class Enum>
Enum named(std::string_view what, std::string_view name, std::optional<Enum> found, Enum last) {
  if (found) return *found;
  std::string expected;
  for (int i = 0; i <= static_cast<int>(last); ++i) {
    expected.append(i == 0 ? "" : ", ").append(to_string(static_cast<Enum>(i)));
  }
  throw InvalidArgument(std::string(what) + " is '" + std::string(name) + "', expected one of " +
                        expected);
}

std::string str_of(nb::handle value) { return nb::str(value).c_str(); }

/// A value as a problem string spells it. `option` names it in errors.
std::string spell(nb::handle value, const std::string& option, bool in_list = false) {
  if (nb::isinstance<nb::bool_>(value)) return nb::cast<bool>(value) ? "true" : "false";
  if (nb::isinstance<nb::str>(value)) {
    std::string word = nb::cast<std::string>(value);
    if (word.find_first_of(" \t\r\n") == std::string::npos) return word;
    throw InvalidArgument(option + " is '" + word + "', expected one word");
  }
  // NumPy's and PyTorch's scalars and arrays.
  if (nb::hasattr(value, "tolist")) return spell(value.attr("tolist")(), option, in_list);
  if (nb::isinstance<nb::int_>(value) || nb::isinstance<nb::float_>(value)) return str_of(value);
  if (in_list || PySequence_Check(value.ptr()) == 0) {
    const std::string message =
        option + " cannot be " + (in_list ? "a list of " : "") + nb::inst_name(value).c_str();
    throw nb::type_error(message.c_str());
  }
  std::string list;
  for (const nb::handle item : value) list += (list.empty() ? "" : ",") + spell(item, option, true);
  return list;
}

}  // namespace

Layout to_layout(const std::optional<LayoutArgument>& layout) {
  if (!layout) return {};
  const auto* const tag = std::get_if<std::string>(&*layout);
  if (tag == nullptr) return Layout::strided(Dims(std::get<Integers>(*layout)));
  // Whatever `Layout::to_string` gives is taken back.
  if (tag->empty()) return {};
  if (!tag->starts_with('@')) return {*tag};
  Dims strides;
  for (const nb::handle word : nb::str(tag->c_str() + 1).attr("split")(",")) {
    strides.push_back(nb::cast<std::int64_t>(nb::int_(word)));
  }
  return Layout::strided(strides);
}

DType to_dtype(std::string_view name) {
  return named("dtype", name, dtype_named(name), DType::boolean);
}
Device to_device(std::string_view name) {
  return named("device", name, device_named(name), Device::opencl);
}

Context to_context(int threads, std::string_view precision, std::string_view device) {
  return {.threads = threads,
          .precision = named("precision", precision, precision_named(precision), Precision::fast),
          .device = to_device(device)};
}

std::any to_options(const std::string& op, const nb::dict& options) {
  const std::string prefix = op + ": ";
  std::string words;
  for (const auto [key, value] : options) {
    if (value.is_none()) continue;
    const std::string name = str_of(key);
    words.append(" ").append(name).append("=").append(spell(value, prefix + name));
  }
  return parse_options(op, words);
}

}  // namespace gradine::python
