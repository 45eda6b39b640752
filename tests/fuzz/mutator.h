#pragma once

#include <random>

#include "fuzz/targets.h"

namespace test::fuzz {

/// Changes text by its numbers, names, words and statements, so that most results still parse.
class Mutator {
 public:
  explicit Mutator(const Target& target);

  /// False for bytes that this would only break.
  static bool suits(std::string_view input);
  std::string mutated(std::string text, std::uint64_t seed);

 private:
  std::string with_other_token(const std::string& text);
  std::string with_other_part(const std::string& text, const char* separator);
  std::string number_near(const std::string& number);

  std::size_t below(std::size_t count) { return random_() % count; }
  const std::string& one_of(const Inputs& all) { return all[below(all.size())]; }

  /// The seeds that are text, and the target's words.
  Inputs texts_;
  Inputs names_;
  std::mt19937_64 random_;
};

}  // namespace test::fuzz
