// Resizing multiplies each axis by a band matrix, and its backward pass by the transpose.
#include "ops/resize/cpu/plan.h"

#include <utility>

#include "cpu/engines/strips.h"
#include "ops/resize/cpu/kernels.h"
#include "ops/resize/ruler.h"

namespace gradine {
namespace {

/// The rows of a band matrix: a span of sources for each target.
class Band {
 public:
  /// Weights of 0 are left out, so that an infinite input does not reach outputs that ignore it.
  Band(const Ruler& ruler, bool transposed) : rows_(transposed ? ruler.in : ruler.out) {
    const auto for_each_weight = [&](const auto& visit) {
      for (Index output = 0; output < ruler.out; ++output) {
        const double coordinate = ruler(output);
        const auto below = static_cast<Index>(coordinate);
        const double fraction = coordinate - static_cast<double>(below);
        for (Index input = below; input <= below + (fraction > 0 ? 1 : 0); ++input) {
          visit(rows_[transposed ? input : output], transposed ? output : input,
                input == below ? 1 - fraction : fraction);
        }
      }
    };
    for_each_weight([](Row& row, Index source, double) {
      if (row.count++ == 0) row.first = source;
    });
    Index total = 0;
    for (Row& row : rows_) row.weights = std::exchange(total, total + row.count);
    weights_.resize(total);
    for_each_weight([&](const Row& row, Index source, double weight) {
      weights_[row.weights + source - row.first] = weight;
    });
  }

  Span operator()(Index target) const {
    const Row& row = rows_[target];
    return {.first = row.first, .count = row.count, .weights = weights_.data() + row.weights};
  }

  Index longest() const { return std::ranges::max(rows_, {}, &Row::count).count; }

 private:
  struct Row {
    Index first = 0;
    Index count = 0;
    Index weights = 0;
  };

  std::vector<Row> rows_;
  std::vector<double> weights_;
};

template <class T>
void add_gather(Planner& plan, const PixelLayout& pixels, const StripAxes& axes) {
  const Buffer from = plan.input(0, dtype_of<T>(), pixels.layout);
  add_strips(plan, pixels, axes, ResizeKernels<T>::get(plan.isa()).weighted_sum, from,
             plan.output(0, dtype_of<T>(), pixels.layout));
}

void plan_pass(Planner& plan, const Spec& x, const Spec& y, bool backward) {
  if (y.count() == 0) return plan.fill(0, plan.output(0));
  StripAxes axes;
  Index sources = 1;
  for (int i = 0, axis = x.rank() - kSpatialAxes; i < kSpatialAxes; ++i, ++axis) {
    const Ruler ruler =
        axis < 2 ? Ruler() : ruler_of(plan.options<ResizeOptions>(), x.shape(), y.shape(), axis);
    Band band(ruler, backward);
    const Index longest = band.longest();
    axes[i] = {ruler.in, ruler.out, std::move(band), longest};
    if (backward) std::swap(axes[i].sources, axes[i].targets);
    sources *= longest;
  }
  const bool wide = plan.signature().compute_type() == DType::f64 || sources > kMostF32Sources;
  (wide ? add_gather<double> : add_gather<float>)(plan, PixelLayout(x), axes);
}

}  // namespace

void plan_resize(Planner& plan) { plan_pass(plan, plan.input(0), plan.output(0), false); }

void plan_resize_backward(Planner& plan) { plan_pass(plan, plan.output(0), plan.input(0), true); }

}  // namespace gradine
