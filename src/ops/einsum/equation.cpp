#include "ops/einsum/equation.h"

#include <gradine/ops/einsum.h>

namespace gradine::einstein {
namespace {

constexpr std::string_view kLetters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
constexpr std::string_view kEllipsis = "...";
constexpr std::string_view kEllipsisLabels = "01234567";
static_assert(kEllipsisLabels.size() == kMaxRank);
/// Choosing the order of the products takes time that is cubic in this.
constexpr std::size_t kMostOperands = 32;

/// The labels of a term, in which an ellipsis stands for `ellipsis_rank` axes.
Labels labels_of(std::string_view term, int ellipsis_rank) {
  Labels labels(term);
  const std::size_t dots = term.find(kEllipsis);
  if (dots != Labels::npos) labels.erase(dots, kEllipsis.size());
  require(labels.find_first_not_of(kLetters) == Labels::npos,
          "the equation has '{}', expected letters and at most one '...'", term);
  if (dots != Labels::npos) labels.insert(dots, kEllipsisLabels.substr(kMaxRank - ellipsis_rank));
  return labels;
}

std::string name_of_label(char label) {
  return kLetters.find(label) != Labels::npos ? text("'{}'", Labels(1, label)) : "an axis of '...'";
}

}  // namespace

std::string without_spaces(std::string_view equation) {
  std::string kept(equation);
  std::erase_if(kept, [](char c) { return c == ' ' || (c >= '\t' && c <= '\r'); });
  return kept;
}

Equation::Equation(const Signature& call) : first(call.op->inputs.size() - 1) {
  const std::string whole =
      without_spaces(first == 0 ? call.options<EinsumOptions>().equation
                                : call.options<EinsumBackwardOptions>().equation);
  const std::span xs = std::span(call.inputs).subspan(first);
  require<Unsupported>(xs.size() <= kMostOperands, "there are {} operands, and the limit is {}",
                       xs.size(), kMostOperands);
  const std::size_t arrow = whole.find("->");
  const std::vector<std::string_view> terms = split(std::string_view(whole).substr(0, arrow), ',');
  require(terms.size() == xs.size(), "the equation is for {} operands, but there are {}",
          terms.size(), xs.size());
  extents_.fill(1);
  for (std::size_t i = 0; i < xs.size(); ++i) add_operand(terms[i], xs[i].shape());
  set_result(arrow == Labels::npos ? std::nullopt
                                   : std::optional(std::string_view(whole).substr(arrow + 2)));
}

void Equation::add_operand(std::string_view term, const Shape& shape) {
  const Index spare = std::max<Index>(shape.size() - std::ssize(labels_of(term, 0)), 0);
  const Labels labels = labels_of(term, static_cast<int>(spare));
  require(std::ssize(labels) == shape.size(),
          "x[{}] has shape {}, but the equation has '{}' for it", operands.size(), shape, term);
  for (int axis = 0; axis < shape.size(); ++axis) {
    const char label = labels[axis];
    require(shape[axis] == shape[labels.find(label)],
            "x[{}] has shape {}, which has no diagonal along {}", operands.size(), shape,
            name_of_label(label));
    if (shape[axis] == 1) continue;
    require(extent(label) == 1 || extent(label) == shape[axis],
            "x[{}] has shape {}, with an extent of {} for {}, but an earlier operand has {}",
            operands.size(), shape, shape[axis], name_of_label(label), extent(label));
    extents_[static_cast<unsigned char>(label)] = shape[axis];
  }
  ellipsis_rank_ = std::max(ellipsis_rank_, static_cast<int>(spare));
  operands.push_back(labels);
}

void Equation::set_result(std::optional<std::string_view> term) {
  const Labels all = join(operands, "");
  result = labels_of(term.value_or(kEllipsis), ellipsis_rank_);
  for (const char letter : term ? "" : kLetters) {
    if (std::ranges::count(all, letter) == 1) result += letter;
  }
  for (const char label : result) {
    require(has(all, label), "the result has {}, which no operand has", name_of_label(label));
    require(std::ranges::count(result, label) == 1, "the result has {} twice",
            name_of_label(label));
  }
  require<Unsupported>(result.size() <= kMaxRank, "the result has {} axes, and the limit is {}",
                       result.size(), kMaxRank);
}

Shape Equation::shape(const Labels& labels) const {
  require<Unsupported>(labels.size() <= kMaxRank,
                       "einsum: a partial product has {} axes, and the limit is {}", labels.size(),
                       kMaxRank);
  Shape shape;
  for (const char label : labels) shape.push_back(extent(label));
  return shape;
}

}  // namespace gradine::einstein
