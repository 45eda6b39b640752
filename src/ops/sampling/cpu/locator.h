// Turns blocks of points into quads.
#pragma once

#include "cpu/engines/scatter/panel.h"
#include "ops/sampling/cpu/kernels.h"
#include "ops/sampling/sampling.h"
#include "runtime/array_of.h"

namespace gradine::sampling {

/// Consecutive queries of one head of one image.
struct Block {
  Index image;
  Index head;
  Range queries;
};

template <class T>
class Locator {
 public:
  /// A block's points and their quads, in a worker's scratch.
  struct Located {
    Points<T> points;
    Quads<T> quads;
  };

  /// Adds the step that checks the levels. At most `tasks` tasks will locate points.
  Locator(Planner& plan, const Sampling& sizes, Index tasks)
      : sizes_(sizes),
        locate_(PointKernels<T>::get(plan.isa()).locate[static_cast<int>(sizes.rule.mode)]),
        move_(CopyKernels::get(plan.isa()).mover(dtype_of<T>())),
        lanes_(Kernels<T>::get(plan.isa()).lanes),
        block_queries_(std::max<Index>(kBlockPoints / std::max<Index>(sizes.points(), 1), 1)),
        coordinates_(plan.input(sizes.coordinates(), dtype_of<T>())),
        weights_(sizes.is_attention ? plan.input(kWeights, dtype_of<T>()) : Buffer()),
        sides_(plan.temporary(Spec({2, most_points()}, dtype_of<T>()))),
        starts_(plan.temporary(Spec({most_points()}, DType::i32))),
        block_values_(plan.worker_scratch<T>(3 * most_points(), tasks)),
        quad_pixels_(plan.worker_scratch<Quad<std::int32_t>>(most_quads(), tasks)),
        quad_weights_(plan.worker_scratch<Quad<T>>(most_quads(), tasks)) {
    add_levels(plan);
  }

  /// In a block.
  Index block_queries() const { return block_queries_; }
  Index most_points() const { return round_up(block_queries_ * sizes_.points(), lanes_); }
  Index most_quads() const { return most_points() * quads_of_point(sizes_); }

  static Index quads_of_point(const Sampling& sizes) {
    return sizes.rule.mode == GridMode::bicubic ? 4 : 1;
  }

  Located locate(const Run& run, int worker, const Block& block) const {
    const Index count = block.queries.size() * sizes_.points();
    const Index padded = round_up(count, lanes_);
    const auto packed = [&](const Buffer& tensor, Index values, T* to) {
      copy(block, values, part(run.data<T>(tensor), block, values), {to, sizes_.points() * values});
      std::fill(to + count * values, to + padded * values, T{0});
      return to;
    };
    T* const scratch = run.data(block_values_, worker);
    const T* const sides = run.data<T>(sides_);
    const Points<T> points{sizes_.rule,
                           padded,
                           packed(coordinates_, 2, scratch),
                           weights_ ? packed(weights_, 1, scratch + 2 * padded) : nullptr,
                           sides,
                           sides + most_points(),
                           run.data<std::int32_t>(starts_)};
    Quad<std::int32_t>* const pixels = run.data(quad_pixels_, worker);
    Quad<T>* const weights = run.data(quad_weights_, worker);
    locate_(points, pixels, weights);
    const Index queries = block.queries.size();
    if (sizes_.rule.mode == GridMode::bicubic) {
      return {points, {pixels, weights, queries, 4, 1, padded}};
    }
    return {points, {pixels, weights, queries, sizes_.points(), sizes_.points()}};
  }

  /// Copies a block's gradients, `values` for each point, to their place in a row-major tensor.
  void unpack(const Block& block, Index values, T* from, T* tensor) const {
    copy(block, values, {from, sizes_.points() * values}, part(tensor, block, values));
  }

 private:
  /// A block's points, quads and dot products then take a third of L1.
  static constexpr Index kBlockPoints = 256;

  /// The queries of a block, in a tensor with `values` for each point.
  Rows<T> part(T* tensor, const Block& block, Index values) const {
    const Index size = sizes_.points() * values;
    const Index query = block.image * sizes_.queries + block.queries.begin;
    return {tensor + (query * sizes_.heads + block.head) * size, sizes_.heads * size};
  }

  void copy(const Block& block, Index values, Rows<T> from, Rows<T> to) const {
    const Index size = sizes_.points() * values;
    if (size == 0) return;
    const Index rows = sizes_.heads == 1 ? 1 : block.queries.size();
    move_({reinterpret_cast<const std::byte*>(from.data), from.stride, 1},
          {reinterpret_cast<std::byte*>(to.data), to.stride, 1}, rows,
          sizes_.heads == 1 ? block.queries.size() * size : size);
  }

  /// Every block starts with a query's first point, so one table gives all their points' levels.
  void add_levels(Planner& plan) const {
    const auto integers = [&](Inputs input) {
      return sizes_.is_attention ? plan.input(input, DType::i64) : Buffer();
    };
    plan.step([*this, shapes = integers(kShapes), starts = integers(kStarts),
               table = array_of<ImageLevel>(plan, sizes_.levels)](const Run& run) {
      auto* const levels = run.data<ImageLevel>(table);
      levels[0] = sizes_.only_level;
      if (shapes) check_levels(sizes_, run.data<Index>(shapes), run.data<Index>(starts), levels);
      const Index count = most_points();
      T* const sides = run.data<T>(sides_);
      auto* const first_pixels = run.data<std::int32_t>(starts_);
      for (Index i = 0; i < count; ++i) {
        const ImageLevel& level = levels[i / sizes_.level_points % sizes_.levels];
        sides[i] = static_cast<T>(level.width);
        sides[count + i] = static_cast<T>(level.height);
        first_pixels[i] = level.start;
      }
    });
  }

  Sampling sizes_;
  typename PointKernels<T>::Locate* locate_;
  CopyKernels::Move* move_;
  Index lanes_;
  Index block_queries_;
  Buffer coordinates_;
  Buffer weights_;
  /// For each point of a block: its level's width and height, and its first pixel.
  Buffer sides_;
  Buffer starts_;
  /// A block's coordinates, then its weights.
  WorkerBuffer<T> block_values_;
  WorkerBuffer<Quad<std::int32_t>> quad_pixels_;
  WorkerBuffer<Quad<T>> quad_weights_;
};

}  // namespace gradine::sampling
