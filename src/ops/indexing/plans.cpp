#include "ops/indexing/plans.h"

#include "ops/common/for_each.h"
#include "ops/common/promotion.h"
#include "ops/indexing/addressing.h"

namespace gradine::indexing {
namespace {

/// Its constructor adds the steps that check the indices, so it comes before all that write.
class Picks {
 public:
  Picks(Planner& plan, const PickSteps& steps, const Shape& x)
      : plan_(plan),
        steps_(steps),
        addressing_(plan.signature(), x),
        width_(part_of(x, addressing_.row_axis).product()),
        picks_(array_of<KeyedRow>(plan, addressing_.tuples.product())) {
    const Dims strides = Spec(part_of(x, 0, addressing_.row_axis)).strides();
    const int first = addressing_.first_axis;
    Locate loop{.length = addressing_.length};
    std::copy_n(x.begin() + first, loop.length, loop.extents.begin());
    std::copy_n(strides.begin() + first, loop.length, loop.strides.begin());
    for (int axis = addressing_.tuples.size() - 1; axis >= 0; --axis) {
      const bool is_shared = axis < addressing_.shared_axes && axis != first;
      loop.origins.wrap(addressing_.tuples[axis], {is_shared ? strides[axis] : 0});
    }
    steps.locate(plan, loop, plan.input(1, DType::i64), picks_);
  }

  ScatterReduction reduction() const { return addressing_.reduction; }

  void gather(const Buffer& x, const Buffer& picked) { move(false, x, picked); }

  /// Both buffers are dense and of one type, which for a reduction is a `loop_type`.
  void scatter(const Buffer& updates, const Buffer& y) {
    picks_ = steps_.sorted(plan_, picks_);
    if (reduction() == ScatterReduction::none) return move(true, updates, y);
    const DType stored = plan_.output(0).dtype();
    with_loop_type(y.dtype(), [&]<class T>(T) {
      for_each_piece([=, kind = reduction()](const Run& run, const Pieces& pieces) {
        return CombineRows<T>{pieces, kind, stored, run.data<T>(updates), run.data<T>(y)};
      });
    });
  }

  template <class T>
  void share(const Buffer& x, const Buffer& updates, const Buffer& dx, const Buffer& dupdates) {
    picks_ = steps_.sorted(plan_, picks_);
    for_each_piece([=, kind = reduction()](const Run& run, const Pieces& pieces) {
      return ShareGradients<T>{pieces,          kind,
                               run.data<T>(x),  run.data<T>(updates),
                               run.data<T>(dx), run.data<T>(dupdates)};
    });
  }

 private:
  void move(bool into_x, const Buffer& from, const Buffer& to) {
    for_each_piece([=](const Run& run, const Pieces& pieces) {
      return MoveRows{pieces, into_x, size_of(to.dtype()), run.data<std::byte>(from),
                      run.data<std::byte>(to)};
    });
  }

  /// On a GPU a piece is one element, so that neighbouring threads touch neighbouring addresses.
  template <class Make>
  void for_each_piece(const Make& make) {
    constexpr Index kCpuPiece = 1024;
    const Index length = is_gpu(plan_.device()) ? 1 : even_part(width_, kCpuPiece);
    const Index per_row = ceil_div(width_, length);
    const Pieces pieces{nullptr, picks_.shape()[0], width_, length, per_row};
    add_for_each(plan_, pieces.count * per_row, length, [=, picks = picks_](const Run& run) {
      Pieces bound = pieces;
      bound.picks = run.data<KeyedRow>(picks);
      return make(run, bound);
    });
  }

  Planner& plan_;
  const PickSteps& steps_;
  Addressing addressing_;
  Index width_;
  Buffer picks_;
};

void plan_picking(Planner& plan, const PickSteps& steps) {
  if (!is_gpu(plan.device()) && plan.signature().any_options.type() == typeid(GatherOptions)) {
    return plan_cpu_gather_elements(plan);
  }
  Picks picks(plan, steps, plan.input(0).shape());
  const Buffer x = plan.input(0, plan.input(0).dtype());
  picks.gather(x, plan.output(0, x.dtype()));
}

void plan_picking_backward(Planner& plan, const PickSteps& steps) {
  Picks picks(plan, steps, plan.output(0).shape());
  const Buffer dx = plan.output(0, plan.signature().compute_type());
  plan.fill(0, dx);
  picks.scatter(plan.input(0, dx.dtype()), dx);
}

void plan_scatter(Planner& plan, const PickSteps& steps) {
  Picks picks(plan, steps, plan.input(0).shape());
  const bool moves = picks.reduction() == ScatterReduction::none && !plan.output(0).accumulates();
  const Buffer y = plan.output(0, moves ? plan.output(0).dtype() : loop_type(plan.signature()));
  plan.copy(plan.input(0), y);
  picks.scatter(plan.input(2, y.dtype()), y);
}

/// One pass makes both gradients, so one that is skipped goes to scratch.
void plan_scatter_backward(Planner& plan, const PickSteps& steps) {
  Picks picks(plan, steps, plan.input(0).shape());
  const DType dtype = plan.signature().compute_type();
  const auto gradient = [&](std::size_t output, std::size_t input) {
    return plan.output(output) ? plan.output(output, dtype)
                               : plan.temporary(Spec(plan.input(input).shape(), dtype));
  };
  const bool is_linear = picks.reduction() <= ScatterReduction::add;
  const Buffer x = is_linear ? Buffer() : plan.input(0, dtype);
  const Buffer updates = is_linear ? Buffer() : plan.input(2, dtype);
  const Buffer dx = gradient(0, 0);
  const Buffer dupdates = gradient(1, 2);
  plan.copy(plan.input(3), dx);
  dtype == DType::f64 ? picks.share<double>(x, updates, dx, dupdates)
                      : picks.share<float>(x, updates, dx, dupdates);
}

}  // namespace

Implementation implemented_with(const PickSteps& steps) {
  return {"rows", [&steps](Planner& plan) {
            const Operator& op = *plan.signature().op;
            const bool is_forward = op.backward_of.empty();
            if (op.inputs.size() == 2)
              return (is_forward ? plan_picking : plan_picking_backward)(plan, steps);
            (is_forward ? plan_scatter : plan_scatter_backward)(plan, steps);
          }};
}

}  // namespace gradine::indexing
