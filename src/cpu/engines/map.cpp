#include "cpu/engines/map.h"

#include "core/geometry.h"
#include "cpu/engines/tile_copy.h"
#include "cpu/engines/tiling.h"
#include "runtime/broadcast.h"

namespace gradine {
namespace {

using Tiles = Tiling<kMaxMapOperands>;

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
  // Bytes may be converted on the way, by a `TileCopy`.
  const Index elements = std::min<Index>(kMapTileBytes / sizeof(T), TileCopy::kMaxElements);
  const Index columns = std::min(loops.back().extent, elements);
  const auto& row = loops[loops.size() - 2].strides;
  const auto has_strided_rows = [&](Index column_stride, Index row_stride) {
    return column_stride == 1 && row_stride != columns;
  };
  const bool strided =
      !std::ranges::equal(loops.back().strides, row, std::not_fn(has_strided_rows));
  return {loops, strided && columns >= kLongRow ? 1 : elements / columns, columns};
}

/// Writes `bytes` with non-temporal stores, and prefetches as many of each next input that is not
/// null in step with them. Memory is fastest when it is read and written at once.
void stream_tile(const CopyKernels& kernels, const std::byte* from, std::byte* to, Index bytes,
                 std::span<const void* const> prefetches) {
  constexpr Index kStep = 4 * kCacheLine;
  for (Index first = 0, end = kStep - past_line(to); first < bytes; first = end, end += kStep) {
    const Index size = std::min(end, bytes) - first;
    for (const void* const input : prefetches) {
      if (input != nullptr) prefetch(static_cast<const std::byte*>(input) + first, size);
    }
    kernels.stream(from + first, to + first, size);
  }
}

/// The operands are the outputs and then the inputs, all at plain strides and of one shape.
template <class T>
class MapStep {
 public:
  MapStep(AnyMapKernel<T> microkernel, std::vector<Buffer> operands, std::size_t outputs,
          const MapConstants& constants, Isa isa)
      : microkernel_(std::move(microkernel)),
        constants_(constants),
        operands_(std::move(operands)),
        outputs_(outputs),
        tiles_(tiles_of<T>(operands_)) {
    for (const Buffer& operand : operands_) {
      const bool is_output = copies_.size() < outputs_;
      copies_.emplace_back(is_output ? dtype_of<T>() : operand.dtype(),
                           is_output ? operand.dtype() : dtype_of<T>(), operand.accumulates(), isa);
      bytes_ += operand.size_bytes();
    }
  }

  void operator()(const Run& run) const {
    Addresses origins{};
    for (std::size_t i = 0; i < operands_.size(); ++i)
      origins[i] = run.data<std::byte>(operands_[i]);
    // An output that is also an input has its lines in the cache anyway.
    const auto inputs = std::span(origins).subspan(outputs_);
    const bool non_temporal =
        outgrows_cache(bytes_, thread_count(run.context())) &&
        std::ranges::find_first_of(inputs, std::span(origins).first(outputs_)) == inputs.end();
    tiles_.walk(run.context(), [&](const Tiles::Tile& tile, const Tiles::Tile& next) {
      map_tile(origins, tile, non_temporal ? &next : nullptr);
    });
  }

 private:
  using Addresses = std::array<std::byte*, kMaxMapOperands>;

  /// An operand that is not contiguous `T` already goes through a buffer. With a `next` tile, the
  /// first output does too: it is streamed while the inputs of that tile are fetched.
  void map_tile(const Addresses& origins, const Tiles::Tile& tile, const Tiles::Tile* next) const {
    alignas(kCacheLine) std::array<std::array<std::byte, kMapTileBytes>, kMaxMapOperands> buffers;
    const auto& row = tiles_.row_strides();
    const auto& column = tiles_.column_strides();
    const Index rows = tile.rows;
    const Index columns = tile.columns;
    const auto corner = [&](const Tiles::Tile& of, std::size_t i) {
      return origins[i] + of.offsets[i] * size_of(operands_[i].dtype());
    };
    const auto is_direct = [&](std::size_t i) {
      return operands_[i].dtype() == dtype_of<T>() && !operands_[i].accumulates() &&
             column[i] == 1 && (rows == 1 || row[i] == columns);
    };
    const bool non_temporal =
        next != nullptr && is_direct(0) && rows * columns * 2 * sizeof(T) > kMapTileBytes;

    std::array<T*, kMaxMapOperands> spans{};
    std::array<const void*, kMaxMapOperands> prefetches{};
    for (std::size_t i = 0; i < operands_.size(); ++i) {
      const bool in_place = is_direct(i) && (i > 0 || !non_temporal);
      spans[i] = reinterpret_cast<T*>(in_place ? corner(tile, i) : buffers[i].data());
      if (non_temporal && in_place) prefetches[i] = corner(*next, i);
      if (i < outputs_ || in_place) continue;
      copies_[i]({corner(tile, i), row[i], column[i]}, {buffers[i].data(), columns, 1}, rows,
                 columns);
    }
    microkernel_({spans.data() + outputs_, spans.data(), rows * columns, constants_});
    if (non_temporal) {
      stream_tile(copies_[0].kernels(), buffers[0].data(), corner(tile, 0),
                  rows * columns * sizeof(T),
                  std::span(prefetches).subspan(1, operands_.size() - 1));
    }
    for (std::size_t i = 0; i < outputs_; ++i) {
      if (is_direct(i)) continue;
      copies_[i]({buffers[i].data(), columns, 1}, {corner(tile, i), row[i], column[i]}, rows,
                 columns);
    }
  }

  AnyMapKernel<T> microkernel_;
  MapConstants constants_;
  std::vector<Buffer> operands_;
  std::size_t outputs_;
  Tiles tiles_;
  std::vector<TileCopy> copies_;
  Index bytes_ = 0;
};

}  // namespace

template <class T>
void add_map(Planner& plan, const AnyMapKernel<T>& microkernel, const std::vector<Buffer>& inputs,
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
      operand = i < outputs.size() ? plan.staging_buffer(operand, dtype_of<T>(), order)
                                   : plan.converted(operand, dtype_of<T>(), order);
    }
  }
  plan.step(MapStep<T>(microkernel, operands, outputs.size(), constants, plan.isa()));
  for (std::size_t i = 0; i < outputs.size(); ++i) plan.copy(operands[i], originals[i]);
}

template void add_map(Planner&, const AnyMapKernel<float>&, const std::vector<Buffer>&,
                      const std::vector<Buffer>&, const MapConstants&);
template void add_map(Planner&, const AnyMapKernel<double>&, const std::vector<Buffer>&,
                      const std::vector<Buffer>&, const MapConstants&);
template void add_map(Planner&, const AnyMapKernel<Index>&, const std::vector<Buffer>&,
                      const std::vector<Buffer>&, const MapConstants&);
template void add_map(Planner&, const AnyMapKernel<bool>&, const std::vector<Buffer>&,
                      const std::vector<Buffer>&, const MapConstants&);

}  // namespace gradine
