// A thread's walk over the box of a stencil. Only .cu files include this.
#pragma once

#include "gpu/kernel-inl.h"
#include "gpu/stencil.h"

namespace gradine::gpu {

/// Has a thread for each entry of a table set it to `trace(axis, is_output, index)`. An axis has
/// the members `in` and `out`.
template <class T, class Axis, class Trace>
GRADINE_DEVICE void trace_reaches(const Thread& thread, const std::array<Axis, 3>& axes,
                                  Reach<T>* table, const Trace& trace) {
  Index index = thread.global();
  for (int list = 0; list < 6; ++list) {
    const Axis& axis = axes[list % 3];
    const Index size = list < 3 ? axis.out : axis.in;
    if (index < size) {
      table[thread.global()] = trace(axis, list < 3, index);
      return;
    }
    index -= size;
  }
}

/// One source of a box.
template <class T>
struct BoxTap {
  std::array<Pixel<T>, 3> at;
  Pixel<T> pixel;
};

/// The sources of a thread's target. A thread past the last target has none, and stores nothing.
template <class T>
class SourceBox {
 public:
  using P = Pixel<T>;

  GRADINE_DEVICE SourceBox(const Thread& thread, const Stencil& stencil, const Reach<T>* table)
      : thread_(thread), stencil_(stencil), table_(table) {
    Index outer = thread.global() >> (stencil.row_bits + stencil.column_bits);
    const bool exists = outer < stencil.quads;
    const Index channel = stencil.planar ? 0 : stencil.pixel_quads.peel(outer) * kQuad;
#pragma unroll
    for (int i = 2; i >= 0; --i) {
      const StencilAxis& axis = stencil.axes[i];
      at_[i] = axis.targets.value() == 1 ? 0 : static_cast<P>(axis.targets.peel(outer));
      reaches_[i] = table[axis.target_entry + at_[i]];
    }
    if (!exists) reaches_[0].count = 0;
    size_ = exists ? quad_size(stencil.planar ? outer * kQuad : channel, stencil.channels) : 0;
    source_ = outer * stencil.source.outer + channel;
    target_ = outer * stencil.target.outer + channel + pixel() * stencil.target.pixel;
  }

  /// Of the target: its channels, where it is on an axis and in its plane, and its offset.
  GRADINE_DEVICE int size() const { return size_; }
  GRADINE_DEVICE P at(int axis) const { return at_[axis]; }
  GRADINE_DEVICE P pixel() const {
    const auto extent = [&](int axis) {
      return static_cast<P>(stencil_.axes[axis].targets.value());
    };
    return (at_[0] * extent(1) + at_[1]) * extent(2) + at_[2];
  }
  GRADINE_DEVICE Index target() const { return target_; }
  /// True for the one lane that stores the target.
  GRADINE_DEVICE bool leads() const { return size_ > 0 && sharer() == 0; }

  GRADINE_DEVICE const Reach<T>& reach(int axis) const { return reaches_[axis]; }
  GRADINE_DEVICE Reach<T> reach_of(const BoxTap<T>& tap, int axis) const {
    return table_[stencil_.axes[axis].source_entry + tap.at[axis]];
  }
  GRADINE_DEVICE Index source(const BoxTap<T>& tap) const {
    return source_ + tap.pixel * stencil_.source.pixel;
  }

  /// Counted from the box's first corner.
  GRADINE_DEVICE BoxTap<T> tap(P layer, P row, P column) const {
    const auto place = [&](int axis, P i) {
      return reaches_[axis].first + i * static_cast<P>(stencil_.axes[axis].step);
    };
    const auto extent = [&](int axis) { return static_cast<P>(stencil_.axes[axis].sources); };
    const std::array<P, 3> at{place(0, layer), place(1, row), place(2, column)};
    return {at, (at[0] * extent(1) + at[1]) * extent(2) + at[2]};
  }

  GRADINE_DEVICE Quad<T> load(const Reals<T>& from, const BoxTap<T>& tap) const {
    return load_quad(from, source(tap), size_, stencil_.source.channel);
  }

  /// Calls `visit(tap)` for this lane's share of the box, in row-major order.
  template <class Visit>
  GRADINE_DEVICE void for_each_tap(const Visit& visit) const {
    walk(1, [&](P layer, P row, P column) { visit(tap(layer, row, column)); });
  }

  /// The same with `visit(tap, quad of from)`, and two loads in flight.
  template <class Visit>
  GRADINE_DEVICE void for_each_value(const Reals<T>& from, const Visit& visit) const {
    const P apart = P{1} << stencil_.column_bits;
    walk(2, [&](P layer, P row, P column) {
      const bool paired = reaches_[2].count - column > apart;
      const BoxTap<T> one = tap(layer, row, column);
      const BoxTap<T> other = tap(layer, row, paired ? column + apart : column);
      const auto quads =
          load_quads<2>(from, {source(one), source(other)}, size_, stencil_.source.channel);
      visit(one, quads[0]);
      if (paired) visit(other, quads[1]);
    });
  }

  /// Joins the values of the lanes that share the box. The whole warp must call it.
  template <class Value, class Join = Plus>
  GRADINE_DEVICE Quad<Value> joined(Quad<Value> quad, Join join = {}) const {
    if (stencil_.sharers() == 1) return quad;
#pragma unroll
    for (Value& value : quad) value = warp_reduce(thread_, value, join, stencil_.sharers());
    return quad;
  }

  GRADINE_DEVICE void store(const Reals<T>& to, const Quad<T>& quad) const {
    if (leads()) store_quad(to, target_, size_, quad, stencil_.target.channel);
  }

 private:
  GRADINE_DEVICE int sharer() const { return thread_.lane() & (stencil_.sharers() - 1); }

  template <class Visit>
  GRADINE_DEVICE void walk(int batch, const Visit& visit) const {
    const int rows = 1 << stencil_.row_bits;
    const int columns = 1 << stencil_.column_bits;
#pragma unroll 1
    for (P layer = 0; layer < reaches_[0].count; ++layer) {
#pragma unroll 1
      for (P row = sharer() >> stencil_.column_bits; row < reaches_[1].count; row += rows) {
#pragma unroll 1
        for (P column = sharer() & (columns - 1); column < reaches_[2].count;
             column += batch * columns) {
          visit(layer, row, column);
        }
      }
    }
  }

  Thread thread_;
  const Stencil& stencil_;
  const Reach<T>* table_;
  std::array<P, 3> at_;
  std::array<Reach<T>, 3> reaches_;
  int size_;
  Index source_;
  Index target_;
};

}  // namespace gradine::gpu
