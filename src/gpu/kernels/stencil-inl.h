// A thread's walk over the box of a stencil. Only .cu files include this.
#pragma once

#include "gpu/kernels/kernel-inl.h"
#include "gpu/kernels/stencil.h"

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
  static constexpr int kSize = kBundle<T>;
  template <class Value>
  using Bundle = std::array<Value, kSize>;

  GRADINE_DEVICE SourceBox(const Thread& thread, const Stencil& stencil, const Reach<T>* table)
      : thread_(thread), stencil_(stencil), table_(table) {
    const Index number = thread.global() >> (stencil.row_bits + stencil.column_bits);
    const bool exists = number < stencil.bundles;
    auto outer = static_cast<P>(exists ? number : 0);
    const P channel = stencil.planar ? 0 : peel(stencil.pixel_bundles, outer) * stencil.turn;
#pragma unroll
    for (int i = 2; i >= 0; --i) {
      const StencilAxis& axis = stencil.axes[i];
      at_[i] = peel(axis.targets, outer);
      if (i == 1 && stencil.row_period.value() > 1) at_[i] = dealt(at_[i]);
      reaches_[i] = table != nullptr ? table[axis.target_entry + at_[i]] : slid_to(axis, at_[i]);
    }
    if (!exists) reaches_[0].count = 0;
    size_ = exists ? bundle_size(outer, channel) : 0;
    source_ = outer * stencil.source.outer + channel;
    target_ = outer * stencil.target.outer + channel + pixel() * stencil.target.pixel;
  }

  /// Of the target: where it is on an axis, and in its plane.
  GRADINE_DEVICE P at(int axis) const { return at_[axis]; }
  GRADINE_DEVICE P pixel() const {
    const auto extent = [&](int axis) {
      return static_cast<P>(stencil_.axes[axis].targets.value());
    };
    return (at_[0] * extent(1) + at_[1]) * extent(2) + at_[2];
  }

  GRADINE_DEVICE const Reach<T>& reach(int axis) const { return reaches_[axis]; }
  GRADINE_DEVICE Reach<T> reach_of(const BoxTap<T>& source, int axis) const {
    return table_[stencil_.axes[axis].source_entry + source.at[axis]];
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

  /// Calls `visit(tap)` for this lane's share of the box, in row-major order.
  template <class Visit>
  GRADINE_DEVICE void for_each_tap(const Visit& visit) const {
    const int rows = 1 << stencil_.row_bits;
    const int columns = 1 << stencil_.column_bits;
#pragma unroll 1
    for (P layer = 0; layer < reaches_[0].count; ++layer) {
#pragma unroll 1
      for (P row = sharer() >> stencil_.column_bits; row < reaches_[1].count; row += rows) {
#pragma unroll 1
        for (P column = sharer() & (columns - 1); column < reaches_[2].count; column += columns) {
          visit(tap(layer, row, column));
        }
      }
    }
  }

  /// The bundle at a tap, from `Reals` or from a pointer. Channels past the last are 0.
  template <class Source>
  GRADINE_DEVICE auto load(const Source& from, const BoxTap<T>& source) const {
    return read(from, source_ + source.pixel * stencil_.source.pixel, stencil_.source);
  }
  GRADINE_DEVICE Bundle<T> load_target(const Reals<T>& from) const {
    return read(from, target_, stencil_.target);
  }

  /// Joins the values of the lanes that share the box. The whole warp must call it.
  template <class Value, class Join = Plus>
  GRADINE_DEVICE void join(Bundle<Value>& values, Join joined = {}) const {
    for (int gap = 1; gap < stencil_.sharers(); gap *= 2) {
#pragma unroll
      for (Value& value : values)
        value = joined(value, thread_.shuffle(value, thread_.lane() ^ gap));
    }
  }

  /// The sums over the box of `weight(tap)` times its values. The whole warp must call it.
  template <class Weight>
  GRADINE_DEVICE Bundle<T> weighted_sums(const Reals<T>& from, const Weight& weight) const {
    Bundle<T> sums{};
    for_each_tap([&](const BoxTap<T>& at) {
      const Bundle<T> values = load(from, at);
      const T factor = weight(at);
      for (int c = 0; c < kSize; ++c) sums[c] = std::fma(factor, values[c], sums[c]);
    });
    join(sums);
    return sums;
  }

  /// Sets each channel `c` of the target to `value(c)`.
  template <class Stored, class Value>
  GRADINE_DEVICE void store(Stored* to, const Value& value) const {
    if (sharer() != 0) return;
    const auto narrowed = [&](int c) { return static_cast<Stored>(narrow<Stored>(value(c))); };
    for_each_unit(
        to, target_, stencil_.target,
        [&](int c, Stored* at) {
          Packed<Stored>{float4_of([&](int i) { return narrowed(c + i); })}.store_whole(at);
        },
        [&](int c, Stored* at) { *at = narrowed(c); });
  }
  GRADINE_DEVICE void store(const Reals<T>& to, const Bundle<T>& values) const {
    with_elements(to, [&](auto* data) { store(data, [&](int c) { return values[c]; }); });
  }

 private:
  GRADINE_DEVICE static P peel(const Divisor& divisor, P& index) {
    if constexpr (sizeof(P) == sizeof(Index)) {
      return divisor.peel(index);
    } else {
      return divisor.peel32(index);
    }
  }

  /// The row that comes at this place in the order of `Stencil::row_period`.
  GRADINE_DEVICE P dealt(P place) const {
    const auto period = static_cast<P>(stencil_.row_period.value());
    P group = place / Stencil::kDealtRows;
    const P remainder = peel(stencil_.row_period, group);
    const P first = group * Stencil::kDealtRows * period;
    const bool is_whole = first + Stencil::kDealtRows * period <= stencil_.axes[1].targets.value();
    return is_whole ? first + place % Stencil::kDealtRows * period + remainder : place;
  }

  GRADINE_DEVICE static Reach<T> slid_to(const StencilAxis& axis, P target) {
    const Sliding& sliding = axis.sliding;
    const auto edge = [&](int offset) {
      return sliding.divisor.quotient32(
          std::max(static_cast<int>(target) * sliding.scale + offset, 0));
    };
    const int first = edge(sliding.begin);
    return {first, std::min(edge(sliding.end), static_cast<int>(axis.sources)) - first};
  }

  GRADINE_DEVICE int sharer() const { return thread_.lane() & (stencil_.sharers() - 1); }

  GRADINE_DEVICE int bundle_size(Index outer, P channel) const {
    if (stencil_.planar) {
      return static_cast<int>(std::min(stencil_.channels - outer * kSize, Index{kSize}));
    }
    auto turns = static_cast<P>((stencil_.channels - channel - 1) >> (stencil_.turn == 1 ? 0 : 2));
    peel(stencil_.pixel_bundles, turns);
    return static_cast<int>(turns + 1) * stencil_.turn;
  }

  /// Calls `vector(c, address)` for each float4 of the bundle if they are aligned, and otherwise
  /// `scalar(c, address)` for each channel.
  template <class Stored, class Vector, class Scalar>
  GRADINE_DEVICE void for_each_unit(Stored* data, Index offset, const StencilStrides& strides,
                                    const Vector& vector, const Scalar& scalar) const {
    Stored* at = data + offset;
    if (Packed<std::remove_const_t<Stored>>::fits(data, stencil_.turn, 1)) {
#pragma unroll
      for (int c = 0; c < kSize; c += kFloat4Size, at += strides.vector) {
        if (c < size_) vector(c, at);
      }
      return;
    }
#pragma unroll
    for (int c = 0; c < kSize; ++c) {
      if (c < size_) scalar(c, at);
      at += c % kFloat4Size < kFloat4Size - 1 ? strides.element : strides.leap;
    }
  }

  template <class Stored>
  GRADINE_DEVICE Bundle<Stored> read(const Stored* data, Index offset,
                                     const StencilStrides& strides) const {
    Bundle<Stored> values{};
    for_each_unit(
        data, offset, strides,
        [&](int c, const Stored* at) {
          const Packed<Stored> packed = *reinterpret_cast<const Packed<Stored>*>(at);
          for (int i = 0; i < kFloat4Size; ++i) values[c + i] = packed.values[i];
        },
        [&](int c, const Stored* at) { values[c] = *at; });
    return values;
  }

  GRADINE_DEVICE Bundle<T> read(const Reals<T>& from, Index offset,
                                const StencilStrides& strides) const {
    return with_elements(from, [&](const auto* data) {
      const auto stored = read(data, offset, strides);
      Bundle<T> values;
      for (int c = 0; c < kSize; ++c) values[c] = widen(stored[c]);
      return values;
    });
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
