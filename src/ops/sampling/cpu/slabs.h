// The slabs (cpu/engines/scatter/slabs.h) of the sampling operators, and their tensors' parts.
#pragma once

#include "cpu/engines/scatter/slabs.h"
#include "ops/sampling/cpu/locator.h"

namespace gradine::sampling {

/// Some channels of one head of one image.
struct Slab {
  /// Of a tensor whose positions lie in one row.
  Patch patch(Range positions) const { return {image, channels, {0, 1}, positions}; }

  Index image;
  Index head;
  /// Which of the head's slabs it is.
  Index number;
  StridedChannels channels;
};

template <class T>
class Slabs {
 public:
  explicit Slabs(const Planner& plan)
      : sizes_(plan.signature()),
        quads_(1.0 * sizes_.queries * sizes_.points() * Locator<T>::quads_of_point(sizes_)),
        width_(width_for(plan)),
        per_head_(ceil_div(sizes_.channels, width_)) {}

  const Sampling& sizes() const { return sizes_; }
  /// The channels of a pixel in scratch.
  Index width() const { return width_; }
  Index per_head() const { return per_head_; }

  /// True if pixels are read so often that it pays to pack them. Where they lie, a slab's would be
  /// a power of two apart as a rule, and crowd into a few of the cache's sets.
  bool rereads_pixels() const { return quads_ > 4.0 * sizes_.pixels; }

  SlabTasks tasks(Index most_bands = SlabTasks::kMostBands) const {
    const Index count = sizes_.images * sizes_.heads * per_head_;
    const double cost = quads_ * std::max(width_, kQuadCost) + 1.0 * sizes_.pixels * width_;
    return {count, count * cost, most_bands};
  }

  Slab operator[](Index slab) const {
    const Dims at = unravel(slab, {sizes_.images, sizes_.heads, per_head_});
    const Index first = at[2] * width_;
    return {at[0],
            at[1],
            at[2],
            {at[1] * sizes_.channels + first, 1, std::min(width_, sizes_.channels - first)}};
  }

  /// The tensor at this position, with its pixels or its queries in one row.
  Panel input(Planner& plan, std::size_t position) const {
    return in_one_row(
        Panel::input(plan, plan.signature().op->inputs[position].name, dtype_of<T>(), layout()));
  }
  Panel output(Planner& plan, std::size_t position) const {
    return in_one_row(
        Panel::output(plan, plan.signature().op->outputs[position].name, dtype_of<T>(), layout()));
  }

 private:
  /// A quad takes at least as long as moving this many elements.
  static constexpr Index kQuadCost = 16;
  /// A slab of this size stays in L2.
  static constexpr Index kSlabBytes = Index{1} << 19;

  std::optional<Layout> layout() const {
    return sizes_.is_attention ? std::optional(Layout()) : std::nullopt;
  }
  Panel in_one_row(const Panel& panel) const {
    return sizes_.is_attention ? panel.as_tokens() : panel.flattened();
  }

  Index width_for(const Planner& plan) const {
    const Index lanes = Kernels<T>::get(plan.isa()).lanes;
    const bool is_planar = !sizes_.is_attention && plan.input(kImage).strides()[1] != 1;
    // Sampling a few points plane by plane costs less than transposing the image.
    if (sizes_.channels <= 1 || (is_planar && quads_ * kQuadCost < sizes_.pixels)) return 1;
    if (sizes_.channels <= kNarrowChannels && lanes > kNarrowChannels) return kNarrowChannels;
    if (!is_planar) return slab_width(sizes_.channels, lanes);
    const Index fitting = kSlabBytes / (sizes_.pixels * lanes * Index{sizeof(T)});
    return slab_width(sizes_.channels, lanes, std::clamp<Index>(fitting, 1, kMostVectors));
  }

  Sampling sizes_;
  /// Of one slab.
  double quads_;
  Index width_;
  Index per_head_;
};

/// A tensor whose parts the microkernels use where they lie if they can, and otherwise as a copy in
/// the worker's scratch.
template <class T>
class Operand {
 public:
  /// A part has up to `positions`. With `packed`, its rows must have no gaps between them.
  Operand(Planner& plan, const Panel& panel, const Slabs<T>& slabs, Index positions, bool packed,
          Index tasks)
      : panel_(panel), width_(slabs.width()), stride_(panel.stride_in_place(width_)) {
    if (slabs.sizes().channels % width_ != 0 || (packed && stride_ != width_)) stride_.reset();
    if (panel && !stride_) copy_ = plan.worker_scratch<T>(checked_mul(positions, width_), tasks);
  }

  explicit operator bool() const { return static_cast<bool>(panel_); }

  /// Where the part is to be computed.
  Rows<T> place(const Run& run, int worker, const Patch& part) const {
    if (!stride_ || part.positions() == 0) return {run.data(copy_, worker), width_};
    return {reinterpret_cast<T*>(panel_.matrix(run, part).data), *stride_};
  }

  Rows<const T> read(const Run& run, int worker, const Patch& part) const {
    const Rows<T> rows = place(run, worker, part);
    if (!stride_) panel_.read(run, part, rows.data, width_);
    return {rows.data, rows.stride};
  }

  /// `from` is where the part was computed.
  void write(const Run& run, const Patch& part, const T* from) const {
    if (!stride_) panel_.write(run, part, from, width_);
  }

 private:
  Panel panel_;
  Index width_;
  /// Between the tensor's own rows, if they are used.
  std::optional<Index> stride_;
  WorkerBuffer<T> copy_;
};

}  // namespace gradine::sampling
