// Slices, concats and pads are copies between strided views. Gathers move rows.
#include "ops/slicing/plans.h"

#include <utility>

#include "core/geometry.h"
#include "ops/slicing/cuts.h"

namespace gradine::slicing {
namespace {

/// `x` has no blocks.
Selection selection_of(const Spec& x, const Cut& cut) {
  Dims strides = x.strides();
  for (int axis = 0; axis < x.rank(); ++axis) strides[axis] *= cut.step[axis];
  return {cut.shape, strides, dot(cut.first, x.strides())};
}

Buffer view_of(const Buffer& buffer, const Cut& cut) {
  const auto [shape, strides, offset] = selection_of(buffer, cut);
  return buffer.view(shape, strides, offset);
}

Layout plain_layout(const Spec& spec) { return Layout::ordered(memory_order(spec)); }

/// The output itself, which may accumulate, unless it has blocks.
Buffer unblocked_output(Planner& plan) {
  const Buffer y = plan.output(0);
  return is_blocked(y) ? plan.output(0, y.dtype(), plain_layout(y)) : y;
}

/// Puts `from` into a cut of the output, and zeros around it.
void embed(Planner& plan, const Buffer& from, const Cut& cut) {
  const Buffer to = unblocked_output(plan);
  if (!to.accumulates() && from.count() < to.count()) plan.fill(0, to);
  plan.copy(from, view_of(to, cut));
}

Cut part_along(const Shape& part, int axis, Index first) {
  Cut cut = Cut::whole(part);
  cut.first[axis] = first;
  return cut;
}

constexpr Index kMiddle = 1;

Stretches stretches_of(Index extent, Index before, Index padded, PadMode mode) {
  const Index begin = std::clamp<Index>(before, 0, padded);
  const Index end = std::clamp<Index>(before + extent, 0, padded);
  const Index step = mode == PadMode::reflect ? -1 : 0;
  const Index last = extent - 1;
  return {{{0, begin, -step * before, step},
           {begin, end - begin, begin - before, 1},
           {end, padded - end, last + step * (end - before - last), step}}};
}

/// A box of a padded tensor, and the elements of the input that it repeats.
struct Patch {
  /// `choice` picks a stretch on each axis.
  Patch(const Shape& x, const Margins& margins, PadMode mode, const Dims& choice)
      : padded(Cut::whole(x)), source(padded) {
    for (int axis = 0; axis < x.size(); ++axis) {
      const PadSegment stretch =
          stretches_of(x[axis], margins.before[axis], margins.padded[axis], mode)[choice[axis]];
      padded.shape[axis] = source.shape[axis] = stretch.count;
      padded.first[axis] = stretch.first;
      source.first[axis] = stretch.first_source;
      source.step[axis] = stretch.step;
    }
  }

  Cut padded;
  Cut source;
};

/// The backward pass of a pad that repeats elements is that of a gather on each axis in turn.
void fold_margins(Planner& plan, const RowSteps& steps, const Margins& margins, PadMode mode) {
  const Buffer dx = plan.output(0);
  const Dims order = memory_order(dx);
  Buffer sums = plan.input(0, plan.signature().compute_type(), Layout::ordered(order));
  for (int axis = 0; axis < dx.rank(); ++axis) {
    Shape shape = sums.shape();
    const Index padded = std::exchange(shape[axis], dx.shape()[axis]);
    if (padded == shape[axis] && margins.before[axis] == 0) continue;
    const Buffer folded = plan.temporary(Spec(shape, sums.dtype(), Layout::ordered(order)));
    const Buffer sources = plan.temporary(Spec({padded}, DType::i64));
    steps.list_sources(plan, stretches_of(shape[axis], margins.before[axis], padded, mode),
                       sources);
    steps.sum_rows(plan, Rows(shape, order, axis), sums, sources, folded);
    sums = folded;
  }
  plan.copy(sums, dx);
}

/// What both passes of a gather work on. A list of indices leaves the axes as they are, so the
/// tensors may keep their order in memory.
struct Picking {
  Picking(Planner& plan, const RowSteps& steps, const Spec& x)
      : order(plan.input(1).rank() == 1 ? memory_order(x) : identity_order(x.rank())),
        layout(plan.input(1).rank() == 1 ? Layout::ordered(order) : Layout()),
        rows(x.shape(), order, resolve_axis(plan.options<GatherOptions>().axis, x.rank())),
        indices(plan.temporary(Spec(plan.input(1).shape(), DType::i64))) {
    plan.copy(plan.input(1), indices);
    steps.check_indices(plan, indices, rows.extent);
  }

  Dims order;
  Layout layout;
  Rows rows;
  /// Checked, and counted from the start.
  Buffer indices;
};

int concat_axis(const Planner& plan) {
  return resolve_axis(plan.options<ConcatOptions>().axis, plan.input(0).rank());
}

}  // namespace

Selection sliced_input(const Signature& call) {
  const Spec& x = call.inputs[0];
  return selection_of(x, cut_of(x.shape(), call.options<SliceOptions>()));
}

void plan_slice(Planner& plan) {
  const Buffer x = plan.unblocked(plan.input(0));
  plan.copy(view_of(x, cut_of(x.shape(), plan.options<SliceOptions>())), plan.output(0));
}

void plan_slice_backward(Planner& plan) {
  embed(plan, plan.input(0), cut_of(plan.output(0).shape(), plan.options<SliceOptions>()));
}

void plan_concat(Planner& plan) {
  const Buffer y = unblocked_output(plan);
  const int axis = concat_axis(plan);
  Index first = 0;
  for (std::size_t i = 0; i < plan.signature().inputs.size(); ++i) {
    const Buffer x = plan.input(i);
    plan.copy(x, view_of(y, part_along(x.shape(), axis, first)));
    first += x.shape()[axis];
  }
}

void plan_concat_backward(Planner& plan) {
  const int axis = concat_axis(plan);
  Index first = 0;
  for (const Spec& x : std::span(plan.signature().inputs).subspan(1)) {
    if (x) first += x.shape()[axis];
  }
  const Buffer dx = plan.output(0);
  plan.copy(view_of(plan.unblocked(plan.input(0)), part_along(dx.shape(), axis, first)), dx);
}

void plan_pad(Planner& plan) {
  const auto& options = plan.options<PadOptions>();
  const Buffer x = plan.unblocked(plan.input(0));
  const Buffer y = unblocked_output(plan);
  const Margins margins(x.shape(), options);
  for_each_index(Dims::filled(x.rank(), 3), [&](const Dims& choice) {
    const Patch patch(x.shape(), margins, options.mode, choice);
    if (patch.padded.shape.product() == 0) return;
    if (options.mode == PadMode::constant && choice != Dims::filled(x.rank(), kMiddle)) {
      plan.fill(options.value, view_of(y, patch.padded));
    } else {
      plan.copy(view_of(x, patch.source), view_of(y, patch.padded));
    }
  });
}

void plan_pad_backward(Planner& plan, const RowSteps& steps) {
  const auto& options = plan.options<PadOptions>();
  const Shape x = plan.output(0).shape();
  const Margins margins(x, options);
  if (options.mode != PadMode::constant) return fold_margins(plan, steps, margins, options.mode);
  const Patch middle(x, margins, options.mode, Dims::filled(x.size(), kMiddle));
  embed(plan, view_of(plan.unblocked(plan.input(0)), middle.padded), middle.source);
}

void plan_gather(Planner& plan, const RowSteps& steps) {
  const Picking picking(plan, steps, plan.input(0));
  const Buffer x = plan.input(0, plan.input(0).dtype(), picking.layout);
  steps.copy_rows(plan, picking.rows, x, picking.indices,
                  plan.output(0, x.dtype(), picking.layout));
}

void plan_gather_backward(Planner& plan, const RowSteps& steps) {
  const Picking picking(plan, steps, plan.output(0));
  const Buffer dy = plan.input(0, plan.signature().compute_type(), picking.layout);
  steps.sum_rows(plan, picking.rows, dy, picking.indices,
                 plan.output(0, dy.dtype(), picking.layout));
}

}  // namespace gradine::slicing
