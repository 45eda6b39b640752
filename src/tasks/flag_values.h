// Flags of each kind of value. A value that is refused throws `UsageError`.
#pragma once

#include <fmt/ranges.h>
#include <gradine/tasks/flags.h>

#include <algorithm>
#include <charconv>
#include <cmath>

namespace gradine::tasks {

/// Throws what the flags' own `check` does.
template <class Flags>
void check_values(Flags flags) {
  for (const Flag& flag : flags_of(flags)) flag.check();
}

[[noreturn]] inline void refuse(const std::string& flag, const std::string& value,
                                const std::string& expected) {
  throw UsageError(flag + " is '" + value + "', expected " + expected);
}

/// The parts between any of the separators, without the blanks at their ends.
inline std::vector<std::string> words_of(const std::string& value, const char* separators) {
  std::vector<std::string> words;
  for (std::size_t begin = 0; begin <= value.size();) {
    const std::size_t end = std::min(value.find_first_of(separators, begin), value.size());
    std::string& word = words.emplace_back(value, begin, end - begin);
    word.erase(word.find_last_not_of(" \t\r\n") + 1);
    word.erase(0, word.find_first_not_of(" \t\r\n"));
    begin = end + 1;
  }
  return words;
}

/// What a flag's numbers must be, in words and as a test.
template <class T>
struct Range {
  bool admits(T number) const { return std::isfinite(number) && holds(number); }

  std::string words;
  std::function<bool(T)> holds;
};

/// The decimal numbers, or fractions such as 1/255, between the `separators` in a flag's value.
template <class T>
std::vector<T> parse_numbers(const std::string& flag, const std::string& value,
                             const Range<T>& range, const char* separators = "") {
  std::vector<T> numbers;
  for (const std::string& word : words_of(value, separators)) {
    T number{};
    const char* const last = word.data() + word.size();
    auto [stop, error] = std::from_chars(word.data(), last, number);
    if (T divisor{}; std::is_floating_point_v<T> && error == std::errc() && *stop == '/') {
      stop = std::from_chars(stop + 1, last, divisor).ptr;
      number /= divisor;
    }
    if (error != std::errc() || *stop != 0 || !range.admits(number))
      refuse(flag, value, range.words);
    numbers.push_back(number);
  }
  return numbers;
}

/// `Target` is `T`, or an optional one.
template <class T, class Target>
Flag number_flag(const std::string& name, Target& target, const std::string& help,
                 const Range<T>& range) {
  return {name, std::is_integral_v<T> ? "N" : "X", help,
          [=, &target](const std::string& word) { target = parse_numbers(name, word, range)[0]; },
          [=, &target] {
            const std::optional<T> value = target;
            if (value && !range.admits(*value)) refuse(name, fmt::to_string(*value), range.words);
          }};
}

template <class Target>
Flag count_flag(const std::string& name, Target& target, const std::string& help,
                std::int64_t low = 1, std::int64_t high = 1'000'000'000) {
  return number_flag<std::int64_t>(
      name, target, help,
      {fmt::format("a whole number from {} to {}", low, high),
       [=](std::int64_t value) { return value >= low && value <= high; }});
}

template <class Target>
Flag text_flag(const std::string& name, Target& target, const std::string& type,
               const std::string& help) {
  return {name, type, help, [=, &target](const std::string& word) {
            if (word.empty()) throw UsageError(name + " is empty");
            target = word;
          }};
}

inline Flag required(Flag flag, const std::string& value) {
  flag.is_required = true;
  flag.check = [name = flag.name, &value] {
    if (value.empty()) throw UsageError(name + " is required");
  };
  return flag;
}

/// `meaning` gives the choice for a word in lower case, if it has one. It may know other spellings
/// than the `words` that --help shows.
template <class Target, class Meaning>
Flag choice_flag(const std::string& name, Target& target, const std::string& words,
                 const Meaning& meaning, const std::string& help) {
  return {name, words, help, [=, &target](const std::string& given) {
            std::string word = words_of(given, "")[0];
            std::ranges::transform(word, word.begin(),
                                   [](unsigned char c) { return std::tolower(c); });
            const auto found = meaning(word);
            if (!found) refuse(name, given, words);
            const auto& choice = *found;
            target = choice;
          }};
}

template <class T, class Target>
Flag choice_flag(const std::string& name, Target& target, const std::map<std::string, T>& choices,
                 const std::string& help) {
  std::string words;
  for (const auto& [word, choice] : choices) words += (words.empty() ? "" : "|") + word;
  const auto meaning = [choices](const std::string& word) {
    return choices.contains(word) ? std::optional(choices.at(word)) : std::nullopt;
  };
  return choice_flag(name, target, words, meaning, help);
}

template <class Target>
Flag switch_flag(const std::string& name, Target& target, const std::string& help) {
  Flag flag = choice_flag<bool>(name, target, {{"true", true}, {"false", false}}, help);
  flag.type.clear();
  return flag;
}

}  // namespace gradine::tasks
