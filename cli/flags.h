// Flags of each kind of value. A value that is refused throws `UsageError`.
#pragma once

#include <CLI/CLI.hpp>
#include <charconv>
#include <cmath>

#include "commands.h"

namespace gradine::cli {

[[noreturn]] inline void refuse(const std::string& flag, const std::string& value,
                                const std::string& expected) {
  throw UsageError(flag + " is '" + value + "', expected " + expected);
}

/// What a flag's numbers must be, in words and as a test.
template <class T>
struct Range {
  std::string words;
  std::function<bool(T)> holds;
};

/// The decimal numbers, or fractions such as 1/255, between the `separators` in a flag's value.
/// CLI11's own conversion would read "010" as 8.
template <class T>
std::vector<T> parse_numbers(const std::string& flag, const std::string& value,
                             const Range<T>& range, const char* separators = "") {
  std::vector<T> numbers;
  for (std::size_t begin = 0; begin <= value.size();) {
    const std::size_t end = std::min(value.find_first_of(separators, begin), value.size());
    const std::string word = CLI::detail::trim_copy(value.substr(begin, end - begin));
    T number{};
    const char* const last = word.data() + word.size();
    auto [stop, error] = std::from_chars(word.data(), last, number);
    if (T divisor{}; std::is_floating_point_v<T> && error == std::errc() && *stop == '/') {
      stop = std::from_chars(stop + 1, last, divisor).ptr;
      number /= divisor;
    }
    if (error != std::errc() || *stop != 0 || !std::isfinite(number) || !range.holds(number)) {
      refuse(flag, value, range.words);
    }
    numbers.push_back(number);
    begin = end + 1;
  }
  return numbers;
}

inline CLI::Option* add_value(CLI::App& app, const std::string& name, const std::string& type,
                              const std::string& help,
                              const std::function<void(const std::string&)>& parse) {
  return app.add_option_function<std::string>(name, parse, help)->type_name(type);
}

template <class T, class Target>
CLI::Option* add_number(CLI::App& app, const std::string& name, Target& target,
                        const std::string& help, const Range<T>& range) {
  return add_value(
      app, name, std::is_integral_v<T> ? "N" : "X", help,
      [=, &target](const std::string& word) { target = parse_numbers(name, word, range)[0]; });
}

template <class Target>
CLI::Option* add_count(CLI::App& app, const std::string& name, Target& target,
                       const std::string& help, std::int64_t low = 1,
                       std::int64_t high = 1'000'000'000) {
  return add_number<std::int64_t>(
      app, name, target, help,
      {"a whole number from " + std::to_string(low) + " to " + std::to_string(high),
       [=](std::int64_t value) { return value >= low && value <= high; }});
}

template <class Target>
CLI::Option* add_path(CLI::App& app, const std::string& name, Target& target,
                      const std::string& type, const std::string& help) {
  return add_value(app, name, type, help, [=, &target](const std::string& word) {
    if (word.empty()) throw UsageError(name + " is empty");
    target = word;
  });
}

/// `meaning` gives the choice for a word in lower case, if it has one. It may know other spellings
/// than the `words` that --help shows.
template <class Target, class Meaning>
void add_choice(CLI::App& app, const std::string& name, Target& target, const std::string& words,
                const Meaning& meaning, const std::string& help) {
  add_value(app, name, words, help, [=, &target](const std::string& word) {
    const auto found = meaning(CLI::detail::to_lower(CLI::detail::trim_copy(word)));
    if (!found) refuse(name, word, words);
    const auto& choice = *found;
    target = choice;
  });
}

template <class T, class Target>
void add_choice(CLI::App& app, const std::string& name, Target& target,
                const std::map<std::string, T>& choices, const std::string& help) {
  std::string words;
  for (const auto& [word, choice] : choices) words += (words.empty() ? "" : "|") + word;
  const auto meaning = [choices](const std::string& word) {
    return choices.contains(word) ? std::optional(choices.at(word)) : std::nullopt;
  };
  add_choice(app, name, target, words, meaning, help);
}

}  // namespace gradine::cli
