// The equation of an Einsum node that has been built, and so is valid.
#include <ranges>

#include "io/onnx/batch.h"

namespace gradine::io::onnx {
namespace {

/// In the order in which a result without "->" has them.
constexpr std::string_view kLetters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
constexpr std::string_view kEllipsis = "...";

}  // namespace

std::string spare_letters(const std::vector<std::string>& terms, std::size_t count) {
  std::string spare;
  for (const char letter : kLetters | std::views::reverse) {
    const auto has = [&](const std::string& term) {
      return term.find(letter) != std::string::npos;
    };
    if (spare.size() < count && std::ranges::none_of(terms, has)) spare += letter;
  }
  expect<Unsupported>(spare.size() == count, "its equation has no letter to spare for the batch");
  return spare;
}

std::vector<std::string> einsum_terms(const Node& node) {
  const std::string equation = equation_of(node);
  std::vector<std::string> terms(1);
  for (const char sign : equation) {
    if (sign == ',' || sign == '>') terms.emplace_back();
    if (sign == '.' || kLetters.find(sign) != std::string_view::npos) terms.back() += sign;
  }
  if (std::ssize(terms) == node.input_count()) {
    std::string& result = terms.emplace_back(kEllipsis);
    for (const char letter : kLetters) {
      if (std::ranges::count(equation, letter) == 1) result += letter;
    }
  }

  // An ellipsis stands for the last of these letters, as its axes broadcast from the right.
  const std::string spare = spare_letters(terms, kMaxRank);
  std::size_t most = 0;
  for (int i = 0; i <= node.input_count(); ++i) {
    const std::size_t at = terms[i].find(kEllipsis);
    if (at == std::string::npos) continue;
    terms[i].erase(at, kEllipsis.size());
    const std::size_t count =
        i < node.input_count() ? node.shape(i).size() - terms[i].size() : most;
    terms[i].insert(at, spare, spare.size() - count);
    most = std::max(most, count);
  }
  return terms;
}

}  // namespace gradine::io::onnx
