// Slices, permutations and reshapes only pick elements. Where all readers of their result can take
// those elements where they lie, the copy is not made.
#include "compiler/passes.h"
#include "core/geometry.h"

namespace gradine::graph {
namespace {

/// A copy as nested loops that write its output in the order of memory.
class CopyLoops {
 public:
  /// Nothing for a copy that converts, reverses, or has blocks on either side.
  static std::optional<CopyLoops> of(const Signature& call) {
    const Spec& x = call.inputs[0];
    const Spec& y = call.outputs[0];
    const Dims order = memory_order(y);
    if (is_blocked(x) || x.dtype() != y.dtype() || x.device() != y.device() || y.count() == 0 ||
        y != Spec(y.shape(), y.dtype(), Layout::ordered(order), y.device())) {
      return {};
    }
    const Selection picked = call.op->traits.selects(call);
    const bool has_same_axes = picked.shape == y.shape();
    if (!has_same_axes && y != Spec(y.shape(), y.dtype(), {}, y.device())) return {};

    CopyLoops loops;
    loops.offset_ = picked.offset;
    for (const Index axis : has_same_axes ? order : identity_order(picked.shape.size())) {
      const Index extent = picked.shape[static_cast<int>(axis)];
      const Index stride = picked.strides[static_cast<int>(axis)];
      if (extent == 1) continue;
      if (stride < 0) return {};
      loops.nest(extent, stride);
    }
    return loops;
  }

  /// Where a view of the output lies in the input, if strides can say that.
  std::optional<Selection> source_of(const Spec& view, Index offset) const {
    if (is_blocked(view)) return {};
    // Strides can, unless the view's steps carry from one loop into the next.
    Dims last = unravel(offset, extents_);
    Selection source{view.shape(), view.strides(), offset_ + dot(last, strides_)};
    for (int axis = 0; axis < view.rank(); ++axis) {
      if (view.shape()[axis] == 1) continue;
      const Dims step = unravel(view.strides()[axis], extents_);
      source.strides[axis] = dot(step, strides_);
      for (int loop = 0; loop < step.size(); ++loop) {
        last[loop] += (view.shape()[axis] - 1) * step[loop];
        if (last[loop] >= extents_[loop]) return {};
      }
    }
    return source;
  }

 private:
  /// Adds an inner loop, or merges it with the one around it.
  void nest(Index extent, Index stride) {
    const int outer = extents_.size() - 1;
    if (outer >= 0 && strides_[outer] == extent * stride) {
      extents_[outer] *= extent;
      strides_[outer] = stride;
    } else {
      extents_.push_back(extent);
      strides_.push_back(stride);
    }
  }

  Shape extents_;
  Dims strides_;
  Index offset_ = 0;
};

/// True if no call reads the copy's result any longer.
bool bypass(Ir& ir, const Uses& uses, const Call& copy) {
  const ValueId x = copy.inputs[0];
  const ValueId y = copy.outputs[0];
  // A parameter may be updated while a program still runs.
  if (!ir.is_in_arena(x) || uses.last(y) == std::ssize(ir.calls)) return false;
  const auto loops = CopyLoops::of(resolve(ir.problem(copy), copy.run_context().precision));
  if (!loops) return false;

  struct Reading {
    ValueId* input;
    Spec spec;
    Index offset;
  };
  std::vector<Reading> readings;
  for (const int position : uses.readers(y)) {
    Call& reader = ir.calls[position];
    for (ValueId& input : reader.inputs) {
      if (input == kNoValue || ir.owner(input) != y) continue;
      const Spec& old = ir.spec(input);
      const auto source = loops->source_of(old, ir.values[input].offset);
      if (!source) return false;
      const Spec spec(old.shape(), old.dtype(), Layout::strided(source->strides), old.device());
      const bool is_all_of_x = spec == old && old.size_bytes() == ir.spec(ir.owner(x)).size_bytes();
      if (!is_all_of_x && !reader.op->traits.reads_strided) return false;
      readings.push_back({&input, is_all_of_x ? old : spec, source->offset});
    }
  }
  for (const auto& [input, spec, offset] : readings) *input = ir.add_view(x, spec, offset);
  return true;
}

}  // namespace

void read_through_copies(Ir& ir) {
  // A copy that stays may go once a later one has, as where axes are merged and split again.
  for (bool has_changed = true; has_changed;) {
    has_changed = false;
    const Uses uses(ir);
    for (const Call& call : ir.calls) {
      if (call.op->traits.selects != nullptr) has_changed |= bypass(ir, uses, call);
    }
    prune(ir);
  }
}

}  // namespace gradine::graph
