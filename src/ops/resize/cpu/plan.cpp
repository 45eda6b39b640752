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
  Band(const Ruler& ruler, bool transposed) : rows_(transposed ? ruler.in : ruler.out) {
    std::vector<double> own(ruler.most_inputs());
    const auto for_each_weight = [&](const auto& visit) {
      for (Index output = 0; output < ruler.out; ++output) {
        const Range inputs = ruler.inputs(output);
        ruler.weigh(output, own.data());
        for (Index input = inputs.begin; input < inputs.end; ++input) {
          visit(rows_[transposed ? input : output], transposed ? output : input,
                own[input - inputs.begin]);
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

StripAxis strip_axis(const Ruler& ruler, bool backward) {
  Band band(ruler, backward);
  const Index longest = band.longest();
  return {backward ? ruler.out : ruler.in, backward ? ruler.in : ruler.out, std::move(band),
          longest};
}

/// A filter's box would grow with the product of its sides, so each axis gets a pass of its own.
/// Axes that shrink go first, which keeps every pass within the larger tensor's size. The last axis
/// has the shortest vectors, and so goes where the data is least.
template <class T>
void add_axis_passes(Planner& plan, const PixelLayout& pixels, const StripAxes& axes, int count,
                     Buffer from, const Buffer& to) {
  std::vector<int> order;
  for (int i = kSpatialAxes - 1; i >= kSpatialAxes - count; --i) {
    order.insert(axes[i].targets < axes[i].sources ? order.begin() : order.end(), i);
  }
  Shape extents{axes[0].sources, axes[1].sources, axes[2].sources};
  const StripAxis single = strip_axis(Ruler(), false);
  for (const int i : order) {
    extents[i] = axes[i].targets;
    PixelLayout lines = pixels;
    lines.planes *= part_of(extents, 0, i).product();
    lines.channels *= part_of(extents, i + 1).product();
    const Spec result({lines.planes, extents[i], lines.channels}, dtype_of<T>());
    const Buffer next = i == order.back() ? to : plan.temporary(result);
    add_strips(plan, lines, {single, single, axes[i]},
               ResizeKernels<T>::get(plan.isa()).weighted_sum, from, next);
    from = next;
  }
}

template <class T>
void add_gather(Planner& plan, const Spec& x, const StripAxes& axes, bool by_axis) {
  const PixelLayout pixels(x);
  const Buffer from = plan.input(0, dtype_of<T>(), pixels.layout);
  const Buffer to = plan.output(0, dtype_of<T>(), pixels.layout);
  if (by_axis) return add_axis_passes<T>(plan, pixels, axes, x.rank() - 2, from, to);
  add_strips(plan, pixels, axes, ResizeKernels<T>::get(plan.isa()).weighted_sum, from, to);
}

void plan_pass(Planner& plan, const Spec& x, const Spec& y, bool backward) {
  if (y.count() == 0) return plan.fill(0, plan.output(0));
  StripAxes axes;
  bool by_axis = false;
  for (int i = 0, axis = x.rank() - kSpatialAxes; i < kSpatialAxes; ++i, ++axis) {
    const Ruler ruler =
        axis < 2 ? Ruler() : ruler_of(plan.options<ResizeOptions>(), x.shape(), y.shape(), axis);
    axes[i] = strip_axis(ruler, backward);
    by_axis = by_axis || ruler.has_filter();
  }
  const Dims box{axes[0].most, axes[1].most, axes[2].most};
  const Index terms = by_axis ? std::ranges::max(box) : box.product();
  const bool wide = plan.signature().compute_type() == DType::f64 || terms > kMostF32Sources;
  (wide ? add_gather<double> : add_gather<float>)(plan, x, axes, by_axis);
}

}  // namespace

void plan_resize(Planner& plan) { plan_pass(plan, plan.input(0), plan.output(0), false); }

void plan_resize_backward(Planner& plan) { plan_pass(plan, plan.output(0), plan.input(0), true); }

}  // namespace gradine
