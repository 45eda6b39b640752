#include "io/images/folder_names.h"

#include <algorithm>

#include "io/folder.h"

namespace gradine::io {
namespace {

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }
bool is_capital(char letter) { return letter >= 'A' && letter <= 'Z'; }

/// In lower case: "myTrain_SET2" gives my, train, set and 2.
std::vector<std::string> words_in(std::string_view name) {
  constexpr std::string_view kSeparators = " _-.+()[]";
  std::vector<std::string> words;
  char last = ' ';
  for (const char letter : name) {
    if (kSeparators.find(letter) == std::string_view::npos) {
      const bool begins = kSeparators.find(last) != std::string_view::npos ||
                          is_digit(letter) != is_digit(last) ||
                          (is_capital(letter) && !is_capital(last));
      if (begins) words.emplace_back();
      words.back() += is_capital(letter) ? letter + ('a' - 'A') : letter;
    }
    last = letter;
  }
  return words;
}

/// What may follow a split's name and add nothing.
bool is_filler(std::string_view word) {
  return word.empty() || is_digit(word[0]) ||
         is_one_of(word, {"set", "data", "dataset", "split", "images", "imgs", "img"});
}

Split split_of(std::string_view word) {
  const auto is = [&](std::initializer_list<std::string_view> stems) {
    return std::ranges::any_of(stems, [&](std::string_view stem) {
      return word.starts_with(stem) && is_filler(word.substr(stem.size()));
    });
  };
  if (is({"train", "training", "trainval"})) return Split::train;
  if (is({"val", "valid", "validation", "validate", "dev", "eval", "evaluation", "holdout"})) {
    return Split::validation;
  }
  if (is({"test", "testing"})) return Split::test;
  if (is({"pred", "predict", "prediction", "unlabeled", "unlabelled"})) return Split::unlabelled;
  return Split::none;
}

}  // namespace

SplitName split_name(std::string_view name) {
  std::vector<std::string> words = words_in(name);
  std::erase_if(words, is_filler);
  for (const std::string& word : words) {
    if (const Split split = split_of(word); split != Split::none) return {split, words.size() == 1};
  }
  return {};
}

bool names_a_batch(std::string_view name) {
  const std::vector<std::string> words = words_in(name);
  if (words.empty()) return false;
  // A year, alone or with its month and day.
  const std::string& first = words[0];
  const bool is_date = (first.starts_with("19") || first.starts_with("20")) &&
                       (first.size() == 4 || first.size() == 6 || first.size() == 8);
  const bool is_numbered = words.size() == 2 && (is_digit(words[1][0]) || words[1].size() == 1) &&
                           is_one_of(first, {"batch", "part", "fold", "set", "split", "shard",
                                             "day", "session", "run", "cam", "camera"});
  return is_date || is_numbered || split_name(name).plain;
}

}  // namespace gradine::io
