#include "ops/conv/cpu/weight_blocks.h"

#include <set>

namespace gradine {
namespace {

/// There are three at most, the longest last.
Dims lengths_of(const Blocks& cut) {
  std::set<Index> distinct;
  for (Index i = 0; i < cut.count(); ++i) distinct.insert(cut[i].count);
  Dims lengths;
  for (const Index length : distinct) lengths.push_back(length);
  return lengths;
}

}  // namespace

WeightBlocks::WeightBlocks(const Buffer& w, const Cuts& cuts, Direction direction, DType dtype,
                           Isa isa, const std::optional<Layout>& panels)
    : w_(w), direction_(direction) {
  std::array<Dims, 4> lengths;
  Shape choices;
  Shape largest = w.shape();
  for (int axis = 0; axis < std::ssize(cuts); ++axis) {
    lengths[axis] = lengths_of(cuts[axis]);
    choices.push_back(lengths[axis].size());
    largest[axis] = lengths[axis].back();
  }
  scratch_ = Spec(largest, dtype, panels.value_or(Layout::ordered(outputs_last(w))));
  const Layout layout = panels.value_or(Layout::strided(scratch_.strides()));
  for_each_index(choices, [&](const Dims& choice) {
    std::array<Index, 4> extents{};
    Shape shape = w.shape();
    for (int axis = 0; axis < choice.size(); ++axis) {
      shape[axis] = extents[axis] = lengths[axis][static_cast<int>(choice[axis])];
    }
    const Spec block = w.view(shape, w.strides());
    const Spec scratch(shape, dtype, layout);
    copies_.emplace(extents, direction == Direction::read
                                 ? Copy(block, scratch, false, isa)
                                 : Copy(scratch, block, w.accumulates(), isa));
  });
}

void WeightBlocks::copy(const Run& run, const Place& place, void* scratch, Index share) const {
  Index offset = share * w_.count();
  std::array<Index, 4> extents{};
  for (int axis = 0; axis < std::ssize(place); ++axis) {
    extents[axis] = place[axis].count;
    offset += place[axis].first * w_.strides()[axis];
  }
  std::byte* const block = run.data<std::byte>(w_) + offset * size_of(w_.dtype());
  auto* const copy = static_cast<std::byte*>(scratch);
  const bool reads = direction_ == Direction::read;
  copies_.at(extents)({.threads = 1}, reads ? block : copy, reads ? copy : block);
}

}  // namespace gradine
