#include "ops/map.h"

#include "core/geometry.h"
#include "ops/broadcast.h"
#include "simd/tile_copy.h"
#include "simd/tiling.h"

namespace gradine {
namespace {

using Tiles = Tiling<kMaxMapOperands>;

/// An operand's share of the stack. All of them together stay in L1 for the usual few.
constexpr Index kTileBytes = 4096;
/// Rows this long make a tile on their own, so that strided rows need no gathering.
constexpr Index kLongRow = 128;

/// The axis along which the buffer's elements lie closest, or -1 if it has only one.
Index densest_axis(const Spec& spec) {
  Index densest = -1;
  for (const Index axis : memory_order(spec)) {
    if (spec.shape()[axis] > 1 && spec.strides()[axis] != 0) densest = axis;
  }
  return densest;
}

/// True if tiles that follow `order` would read `operand` against its grain.
bool crosses(const Spec& operand, const Spec& order) {
  const Index axis = densest_axis(order);
  return is_blocked(operand) ||
         (axis >= 0 && operand.strides()[axis] != 0 && densest_axis(operand) != axis);
}

/// Blocked operands that all lie alike, without padding, are plain vectors.
void flatten_if_alike(std::vector<Buffer>& operands) {
  const Spec first = operands.front();
  const auto is_alike = [&](const Spec& spec) {
    return spec.count() == 1 || spec == Spec(first.shape(), spec.dtype(), first.layout());
  };
  if (!is_blocked(first) || padded_shape(first) != first.shape() ||
      !std::ranges::all_of(operands, is_alike)) {
    return;
  }
  for (Buffer& operand : operands) operand = operand.view(Spec({operand.count()}, operand.dtype()));
}

template <class T>
Tiles tiles_of(const std::vector<Buffer>& operands) {
  std::vector<Loop<kMaxMapOperands>> loops(operands.front().rank());
  for (int axis = 0; axis < std::ssize(loops); ++axis) {
    loops[axis].extent = operands.front().shape()[axis];
    for (std::size_t i = 0; i < operands.size(); ++i) {
      loops[axis].strides[i] = operands[i].strides()[axis];
    }
  }
  loops = simplified(loops);
  const Index elements = kTileBytes / sizeof(T);
  const Index columns = std::min(loops.back().extent, elements);
  return {loops, columns >= kLongRow ? 1 : elements / columns, columns};
}

/// The operands are the outputs and then the inputs, all at plain strides and of one shape.
template <class T>
class MapStep {
 public:
  MapStep(MapLeaf<T>* leaf, std::vector<Buffer> operands, std::size_t outputs,
          const MapConstants& constants, Isa isa)
      : leaf_(leaf),
        constants_(constants),
        operands_(std::move(operands)),
        outputs_(outputs),
        tiles_(tiles_of<T>(operands_)) {
    for (const Buffer& operand : operands_) {
      const bool is_output = copies_.size() < outputs_;
      copies_.emplace_back(is_output ? dtype_of<T>() : operand.dtype(),
                           is_output ? operand.dtype() : dtype_of<T>(), operand.accumulates(), isa);
    }
  }

  void operator()(const Run& run) const {
    Addresses origins{};
    for (std::size_t i = 0; i < operands_.size(); ++i)
      origins[i] = run.data<std::byte>(operands_[i]);
    tiles_.for_each_tile(run.context(), [&](const auto& offsets, Index rows, Index columns) {
      Addresses corners{};
      for (std::size_t i = 0; i < operands_.size(); ++i) {
        corners[i] = origins[i] + offsets[i] * size_of(operands_[i].dtype());
      }
      map_tile(corners, rows, columns);
    });
  }

 private:
  using Addresses = std::array<std::byte*, kMaxMapOperands>;

  /// An operand that is not contiguous `T` already goes through a buffer.
  void map_tile(const Addresses& corners, Index rows, Index columns) const {
    alignas(kCacheLine) std::array<std::array<std::byte, kTileBytes>, kMaxMapOperands> buffers;
    const auto& row = tiles_.row_strides();
    const auto& column = tiles_.column_strides();
    const auto is_direct = [&](std::size_t i) {
      return operands_[i].dtype() == dtype_of<T>() && !operands_[i].accumulates() &&
             column[i] == 1 && (rows == 1 || row[i] == columns);
    };

    std::array<T*, kMaxMapOperands> spans{};
    for (std::size_t i = 0; i < operands_.size(); ++i) {
      spans[i] = reinterpret_cast<T*>(is_direct(i) ? corners[i] : buffers[i].data());
      if (i < outputs_ || is_direct(i)) continue;
      copies_[i]({corners[i], row[i], column[i]}, {buffers[i].data(), columns, 1}, rows, columns);
    }
    leaf_({spans.data() + outputs_, spans.data(), rows * columns, constants_});
    for (std::size_t i = 0; i < outputs_; ++i) {
      if (is_direct(i)) continue;
      copies_[i]({buffers[i].data(), columns, 1}, {corners[i], row[i], column[i]}, rows, columns);
    }
  }

  MapLeaf<T>* leaf_;
  MapConstants constants_;
  std::vector<Buffer> operands_;
  std::size_t outputs_;
  Tiles tiles_;
  std::vector<TileCopy> copies_;
};

}  // namespace

template <class T>
void add_map(Planner& plan, MapLeaf<T>* leaf, const std::vector<Buffer>& inputs,
             const std::vector<Buffer>& outputs, const MapConstants& constants) {
  if (outputs.front().count() == 0) return;
  std::vector<Buffer> operands = outputs;
  operands.insert(operands.end(), inputs.begin(), inputs.end());
  flatten_if_alike(operands);

  const std::vector<Buffer> originals = operands;
  const Layout order = Layout::ordered(memory_order(operands.front()));
  const Spec grain(operands.front().shape(), dtype_of<T>(), order);
  for (std::size_t i = 0; i < operands.size(); ++i) {
    Buffer& operand = operands[i];
    if (operand.shape() != grain.shape()) {
      operand = broadcast(plan, operand, grain.shape());
    } else if (crosses(operand, grain)) {
      operand = i < outputs.size() ? plan.stand_in(operand, dtype_of<T>(), order)
                                   : plan.converted(operand, dtype_of<T>(), order);
    }
  }
  plan.step(MapStep<T>(leaf, operands, outputs.size(), constants, plan.isa()));
  for (std::size_t i = 0; i < outputs.size(); ++i) plan.copy(operands[i], originals[i]);
}

template void add_map(Planner&, MapLeaf<float>*, const std::vector<Buffer>&,
                      const std::vector<Buffer>&, const MapConstants&);
template void add_map(Planner&, MapLeaf<double>*, const std::vector<Buffer>&,
                      const std::vector<Buffer>&, const MapConstants&);

}  // namespace gradine
