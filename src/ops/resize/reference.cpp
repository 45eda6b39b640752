#include "ops/resize/reference.h"

#include "ops/resize/ruler.h"

namespace gradine::reference {
namespace {

/// At a distance in units of the filter's stretch.
double filter_at(const Ruler& ruler, double d) {
  if (ruler.mode != Interpolation::cubic) return 1 - d;
  const double a = ruler.cubic_coefficient;
  if (d <= 1) return (a + 2) * d * d * d - (a + 3) * d * d + 1;
  return a * (d * d * d - 5 * d * d + 8 * d - 4);
}

/// The inputs of an output along one axis, with their weights. One may come several times.
std::vector<std::pair<Index, double>> weighted_inputs(const Ruler& ruler, Index output) {
  const double at = ruler(output);
  const double stretch = ruler.antialias ? std::max(ruler.ratio, 1.0) : 1;
  const double radius = ruler.mode == Interpolation::cubic ? 2 * stretch : stretch;
  std::vector<std::pair<Index, double>> inputs;
  double total = 0;
  for (double tap = std::floor(at - radius); tap <= at + radius; ++tap) {
    const double input = std::clamp<double>(tap, 0, ruler.in - 1);
    if (std::abs(tap - at) >= radius || (ruler.exclude_outside && input != tap)) continue;
    total += inputs.emplace_back(input, filter_at(ruler, std::abs(tap - at) / stretch)).second;
  }
  for (auto& [input, weight] : inputs) weight /= total != 0 ? total : 1;
  return inputs;
}

/// Calls `visit(input, output, weight)` for each term of each output.
void for_each_term(const ResizeOptions& options, const Array& x, const Array& y,
                   const std::function<void(double&, double&, double)>& visit) {
  for_each_index(y.shape, [&](const Dims& output) {
    std::vector<std::vector<std::pair<Index, double>>> axes;
    Shape box;
    for (int axis = 2; axis < x.shape.size(); ++axis) {
      axes.push_back(weighted_inputs(ruler_of(options, x.shape, y.shape, axis), output[axis]));
      box.push_back(std::ssize(axes.back()));
    }
    for_each_index(box, [&](const Dims& corner) {
      Dims input = output;
      double weight = 1;
      for (int i = 0; i < box.size(); ++i) {
        input[2 + i] = axes[i][corner[i]].first;
        weight *= axes[i][corner[i]].second;
      }
      visit(x.at(input), y.at(output), weight);
    });
  });
}

}  // namespace

void resize(const Arrays& arrays) {
  for_each_term(arrays.options<ResizeOptions>(), arrays.inputs[0], arrays.outputs[0],
                [](double& x, double& y, double weight) { y += weight * x; });
}

void resize_backward(const Arrays& arrays) {
  for_each_term(arrays.options<ResizeOptions>(), arrays.outputs[0], arrays.inputs[0],
                [](double& dx, double& dy, double weight) { dx += weight * dy; });
}

}  // namespace gradine::reference
