#include "ops/resize/reference.h"

#include "ops/resize/ruler.h"

namespace gradine::reference {
namespace {

/// Calls `visit(input, output, weight)` for each corner of the cell that an output lies in.
void for_each_corner(const ResizeOptions& options, const Array& x, const Array& y,
                     const std::function<void(double&, double&, double)>& visit) {
  const int rank = x.shape.size();
  for_each_index(y.shape, [&](const Dims& output) {
    for_each_index(Dims::filled(rank - 2, 2), [&](const Dims& corner) {
      Dims input = output;
      double weight = 1;
      for (int axis = 2; axis < rank; ++axis) {
        const double coordinate = ruler_of(options, x.shape, y.shape, axis)(output[axis]);
        input[axis] = static_cast<Index>(coordinate) + corner[axis - 2];
        weight *= 1 - std::abs(coordinate - static_cast<double>(input[axis]));
      }
      if (weight != 0) visit(x.at(input), y.at(output), weight);
    });
  });
}

}  // namespace

void resize(const Arrays& arrays) {
  for_each_corner(arrays.options<ResizeOptions>(), arrays.inputs[0], arrays.outputs[0],
                  [](double& x, double& y, double weight) { y += weight * x; });
}

void resize_backward(const Arrays& arrays) {
  for_each_corner(arrays.options<ResizeOptions>(), arrays.outputs[0], arrays.inputs[0],
                  [](double& dx, double& dy, double weight) { dx += weight * dy; });
}

}  // namespace gradine::reference
