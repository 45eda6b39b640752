// The members of option structs: their types and defaults, and their values as text.
#pragma once

#include <gradine/padding.h>
#include <gradine/schema.h>

#include <any>
#include <functional>

#include "core/names.h"

namespace gradine {

/// How a value of an option is printed and parsed. Specialise it for a new kind of option.
template <class T>
struct Spelling {
  static std::string print(const T& value) {
    if constexpr (std::is_same_v<T, bool>) {
      return value ? "true" : "false";
    } else if constexpr (std::is_enum_v<T>) {
      return std::string(name_of(value));
    } else {
      return text("{}", value);
    }
  }

  static T parse(std::string_view word) {
    if constexpr (std::is_same_v<T, bool>) {
      require(word == "true" || word == "false", "'{}' is neither true nor false", word);
      return word == "true";
    } else if constexpr (std::is_enum_v<T>) {
      return parse_name<T>(word);
    } else if constexpr (std::is_integral_v<T>) {
      static_assert(sizeof(T) == sizeof(std::int64_t), "integer options have 64 bits");
      return static_cast<T>(parse_integer(word));
    } else {
      return static_cast<T>(parse_real(word));
    }
  }
};

/// "2,1"
template <std::derived_from<Dims> T>
struct Spelling<T> {
  static std::string print(const T& values) { return join(values, ","); }
  static T parse(std::string_view word) {
    T values;
    if (word.empty()) return values;
    for (const std::string_view part : split(word, ',')) values.push_back(parse_integer(part));
    return values;
  }
};

template <class T>
struct Spelling<std::optional<T>> {
  static std::string print(const std::optional<T>& value) {
    return value ? Spelling<T>::print(*value) : "none";
  }
  static std::optional<T> parse(std::string_view word) {
    if (word == "none") return {};
    return Spelling<T>::parse(word);
  }
};

/// Specialise it for a new kind of option that bindings should know.
template <class T>
[[gnu::visibility("hidden")]] inline constexpr OptionSchema::Type kOptionType = [] {
  using enum OptionSchema::Type;
  if constexpr (std::is_same_v<T, bool>) return boolean;
  if constexpr (std::is_enum_v<T>) return choice;
  if constexpr (std::is_floating_point_v<T>) return real;
  if constexpr (std::is_same_v<T, std::optional<double>>) return real;
  if constexpr (std::is_same_v<T, std::int64_t>) return integer;
  if constexpr (std::is_same_v<T, std::optional<std::int64_t>>) return integer;
  if constexpr (std::is_same_v<T, Ints>) return ints;
  if constexpr (std::is_same_v<T, Dims>) return dims;
  if constexpr (std::is_same_v<T, Padding>) return padding;
  if constexpr (std::is_same_v<T, std::string>) return OptionSchema::Type::text;
  return other;
}();

/// One member of an options struct: `{"stride", &ConvOptions::stride}`. Its type and its default
/// are read off the struct.
struct Option : OptionSchema {
  template <class Options, class T>
  Option(std::string_view key, T Options::* member)
      : OptionSchema{.name = key, .type = kOptionType<T>},
        defaults([] { return std::any(Options()); }),
        print([member](const std::any& options) {
          return Spelling<T>::print(std::any_cast<const Options&>(options).*member);
        }),
        parse([member](std::string_view word, std::any& options) {
          std::any_cast<Options&>(options).*member = Spelling<T>::parse(word);
        }) {
    if constexpr (std::is_enum_v<T>) choices.assign(kNames<T>.begin(), kNames<T>.end());
    if constexpr (std::is_arithmetic_v<T>) {
      number = [member](const std::any& options) {
        return static_cast<double>(std::any_cast<const Options&>(options).*member);
      };
    }
    const std::string word = print(defaults());
    if (std::is_enum_v<T> || (!word.empty() && word != "none")) default_value = word;
  }

  std::any (*defaults)();
  std::function<std::string(const std::any& options)> print;
  std::function<void(std::string_view word, std::any& options)> parse;
  /// Null unless the member is a number or a bool.
  std::function<double(const std::any& options)> number;
};

/// These set `OptionSchema::positional` and `OptionSchema::required`.
inline Option positional(Option option) {
  option.positional = true;
  return option;
}

inline Option required(Option option) {
  option.required = true;
  return option;
}

}  // namespace gradine
