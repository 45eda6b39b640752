#include "fuzz/mutator.h"

#include <algorithm>
#include <set>

namespace test::fuzz {
namespace {

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }
bool is_letter(char letter) { return std::isalpha(letter) != 0 || letter == '_'; }
bool is_number(const std::string& token) { return is_digit(token.back()) && !is_letter(token[0]); }

/// Numbers, names and single signs. The x of 2x3 is a sign.
Inputs tokens_of(const std::string& text) {
  Inputs tokens;
  for (std::size_t begin = 0, end = 1; begin < text.size(); begin = end++) {
    const char first = text[begin];
    if (is_digit(first) || first == '-') {
      while (is_digit(text[end]) || text[end] == '.') ++end;
    } else if (is_letter(first) && (first != 'x' || begin == 0 || !is_digit(text[begin - 1]))) {
      while (is_letter(text[end]) || is_digit(text[end])) ++end;
    }
    tokens.push_back(text.substr(begin, end - begin));
  }
  return tokens;
}

std::string joined(const Inputs& parts, const char* separator) {
  std::string text;
  for (const std::string& part : parts) text += (text.empty() ? "" : separator) + part;
  return text;
}

}  // namespace

Inputs parts_of(std::string_view text, std::string_view separator) {
  Inputs parts;
  while (!text.empty()) {
    const std::size_t end = std::min(text.find(separator), text.size());
    if (end > 0) parts.emplace_back(text.substr(0, end));
    text.remove_prefix(std::min(end + separator.size(), text.size()));
  }
  return parts;
}

Mutator::Mutator(const Target& target) : texts_(target.seeds()) {
  std::erase_if(texts_, [](const std::string& seed) { return !suits(seed); });
  texts_.push_back("none " + target.words);
  std::set<std::string> names;
  for (const std::string& text : texts_) {
    for (const std::string& token : tokens_of(text)) {
      if (is_letter(token[0])) names.insert(token);
    }
  }
  names_.assign(names.begin(), names.end());
}

bool Mutator::suits(std::string_view input) {
  return !input.empty() && std::ranges::all_of(input, [](char c) { return c >= ' ' && c <= '~'; });
}

std::string Mutator::mutated(std::string text, std::uint64_t seed) {
  random_.seed(seed);
  do {
    const std::size_t kind = below(10);
    const bool has_statements = text.find(';') != std::string::npos;
    text = kind < 6 ? with_other_token(text)
                    : with_other_part(text, kind == 9 && has_statements ? ";" : " ");
  } while (below(3) == 0 && !text.empty());
  return text;
}

/// All that are equal change together half of the time, since extents must agree to get deep.
std::string Mutator::with_other_token(const std::string& text) {
  Inputs tokens = tokens_of(text);
  const bool number = below(5) > 0;
  for (int tries = 0; tries < 20; ++tries) {
    std::string& token = tokens[below(tokens.size())];
    if (number ? !is_number(token) : !is_letter(token[0])) continue;
    const std::string old = token;
    token = number ? number_near(old) : one_of(names_);
    if (below(2) == 0) std::ranges::replace(tokens, old, std::string(token));
    break;
  }
  return joined(tokens, "");
}

/// Removes, adds, replaces or extends one part. New ones come mostly from seeds that begin alike.
std::string Mutator::with_other_part(const std::string& text, const char* separator) {
  Inputs parts = parts_of(text, separator);
  const std::string* donor = &one_of(texts_);
  for (std::size_t tries = below(3) * texts_.size() / 2; tries > 0; --tries) {
    if (!donor->starts_with(text.substr(0, 4))) donor = &one_of(texts_);
  }
  const Inputs offered = parts_of(below(4) == 0 ? texts_.back() : *donor, separator);
  if (parts.empty() || offered.empty()) return text;
  const std::string& other = one_of(offered);
  const auto at = parts.begin() + static_cast<std::ptrdiff_t>(below(parts.size()));
  if (other.starts_with(':')) {
    *at += other;
  } else if (const std::size_t kind = below(5); kind == 0) {
    parts.erase(at);
  } else if (kind == 1) {
    *at = other;
  } else {
    const std::string key = other.substr(0, other.find('=')) + '=';
    const auto same = std::ranges::find_if(parts, [&](auto& p) { return p.starts_with(key); });
    *(same != parts.end() && kind != 2 ? same : parts.emplace(at + 1)) = other;
  }
  return joined(parts, separator);
}

std::string Mutator::number_near(const std::string& number) {
  static const Inputs reals = parts_of("0.0 0.5 -0.5 1e-45 1e-300 1e30 -1e30 1e308 inf nan", " ");
  const std::uint64_t power = std::uint64_t{1} << below(64);
  switch (below(number.find('.') != std::string::npos ? 16 : 11)) {
    case 0: return std::to_string(power - below(2));
    case 1: return "-" + std::to_string(below(2) == 0 ? power : below(5));
    case 2: return std::to_string((std::uint64_t{1} << (below(2) == 0 ? 31 : 63)) - 1);
    case 3: return std::to_string(below(70));
    case 4: return number + (below(2) == 0 ? "x" : ",") + std::to_string(below(4));
    case 5:
    case 6: return std::to_string(below(2));
    case 7:
    case 8:
    case 9: return std::to_string(below(10));
    default: return one_of(reals);
  }
}

}  // namespace test::fuzz
