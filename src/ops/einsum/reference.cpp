#include "ops/einsum/reference.h"

#include <gradine/ops/einsum.h>

#include <map>
#include <set>

#include "ops/einsum/equation.h"

namespace gradine::reference {
namespace {

struct Labelled {
  Array array;
  einstein::Labels labels;
};

/// The index along each label.
using Point = std::map<char, Index>;

double& element_at(const Labelled& tensor, const Point& point) {
  Dims index;
  for (const char label : tensor.labels) index.push_back(point.at(label));
  return tensor.array.broadcast_at(index);
}

/// For each value of each label that is still `open`, adds the factors' product to the result.
void add_products(const einstein::Equation& equation, std::string_view open, Point& point,
                  const std::vector<Labelled>& factors, const Labelled& result) {
  if (open.empty()) {
    double product = 1;
    for (const Labelled& factor : factors) product *= element_at(factor, point);
    element_at(result, point) += product;
    return;
  }
  for (Index& i = point[open[0]] = 0; i < equation.extent(open[0]); ++i) {
    add_products(equation, open.substr(1), point, factors, result);
  }
}

/// `wanted` is the operand whose gradient the output is, or nothing in the forward pass.
void sum_products(const Arrays& arrays, std::optional<Index> wanted) {
  const einstein::Equation equation(arrays.signature);
  std::vector<Labelled> factors;
  std::set<char> labels;
  for (std::size_t i = 0; i < equation.operands.size(); ++i) {
    factors.push_back({arrays.inputs[equation.first + i], equation.operands[i]});
    labels.insert(equation.operands[i].begin(), equation.operands[i].end());
  }
  const Labelled result{arrays.outputs[0], wanted ? equation.operands[*wanted] : equation.result};
  if (wanted) factors[*wanted] = {arrays.inputs[0], equation.result};
  Point point;
  add_products(equation, std::string(labels.begin(), labels.end()), point, factors, result);
}

}  // namespace

void einsum(const Arrays& arrays) { sum_products(arrays, {}); }

void einsum_backward(const Arrays& arrays) {
  sum_products(arrays, arrays.options<EinsumBackwardOptions>().operand);
}

}  // namespace gradine::reference
