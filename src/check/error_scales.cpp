#include "check/error_scales.h"

#include <cmath>

#include "runtime/signature.h"

namespace gradine::check {
namespace {

using Results = std::vector<std::vector<double>>;

/// The reference's outputs once each value of input `i` is `change(i, value)`.
template <class Change>
Results results_of(const Arrays& given, const Change& change) {
  const Arrays changed(given.signature);
  for (std::size_t i = 0; i < given.inputs.size(); ++i) {
    std::ranges::transform(given.inputs[i].values, changed.inputs[i].values.begin(),
                           [&](double value) { return change(i, value); });
  }
  given.signature.op->reference(changed);
  Results results;
  for (const Array& output : changed.outputs) {
    results.emplace_back(output.values.begin(), output.values.end());
  }
  return results;
}

/// Gives each element the largest value of its channel's map or filter.
void spread_peaks(std::vector<double>& values, const Shape& shape) {
  const Index size = part_of(shape, std::min(2, shape.size())).product();
  for (auto first = values.begin(); first != values.end(); first += size) {
    std::fill_n(first, size, *std::max_element(first, first + size));
  }
}

}  // namespace

Results error_scales(const Arrays& given) {
  Results scales = results_of(given, [](std::size_t, double value) { return std::abs(value); });
  const Signature& call = given.signature;
  if (!may_scale(call.precision)) return scales;

  // With ones in the other inputs, the result is the sum of the squares of one input's factors.
  Results products = scales;
  for (auto& values : products) std::ranges::fill(values, 1);
  const auto is_bias = [&](std::size_t i) {
    return !call.inputs[i] || call.op->input(i).name == "bias";
  };
  const bool is_padded = std::ranges::count(call.op->options, "padding", &Option::name) > 0;
  const auto neutral = [&](std::size_t i, double) { return is_bias(i) ? 0.0 : 1.0; };
  const Results counts = results_of(given, neutral);
  for (std::size_t factor = 0; factor < given.inputs.size(); ++factor) {
    if (is_bias(factor)) continue;
    Results squares = results_of(given, [&](std::size_t i, double value) {
      return i == factor ? value * value : neutral(i, value);
    });
    for (std::size_t o = 0; o < scales.size(); ++o) {
      // An output that does not depend on this input has it as no factor.
      if (squares[o] == counts[o]) continue;
      // A factor that meets the padding belongs to the block too, though the reference skips it.
      const bool is_data = factor == 0 && call.op->outputs.size() == 1;
      if (is_padded && !is_data) spread_peaks(squares[o], given.outputs[o].shape);
      for (std::size_t j = 0; j < squares[o].size(); ++j)
        products[o][j] *= std::sqrt(squares[o][j]);
    }
  }
  for (std::size_t o = 0; o < scales.size(); ++o) {
    for (std::size_t j = 0; j < scales[o].size(); ++j) {
      if (scales[o][j] != 0) scales[o][j] = std::fmax(scales[o][j], products[o][j]);
    }
  }
  return scales;
}

}  // namespace gradine::check
