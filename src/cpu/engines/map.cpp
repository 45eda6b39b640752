#include "cpu/engines/map.h"

#include "core/geometry.h"
#include "cpu/engines/tile_copy.h"
#include "cpu/engines/tiling.h"
#include "runtime/broadcast.h"

namespace gradine {
namespace {

using Tiles = Tiling<kMaxMapOperands>;

/// Rows this long make a tile on their own, so that strided rows need no gathering. A row that is
/// broadcast does not count, since it is gathered once for many tiles.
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
    return column_stride == 1 && row_stride != columns && row_stride != 0;
  };
  const bool strided =
      !std::ranges::equal(loops.back().strides, row, std::not_fn(has_strided_rows));
  return {loops, strided && columns >= kLongRow ? 1 : elements / columns, columns};
}

/// Writes `bytes` with non-temporal stores, and prefetches as many of each next input in step
/// with them. Memory is fastest when it is read and written at once.
void stream_tile(const CopyKernels& kernels, const std::byte* from, std::byte* to, Index bytes,
                 std::span<const void* const> prefetches) {
  constexpr Index kStep = 4 * kCacheLine;
  for (Index first = 0, end = kStep - past_line(to); first < bytes; first = end, end += kStep) {
    const Index size = std::min(end, bytes) - first;
    for (const void* const input : prefetches)
      prefetch(static_cast<const std::byte*>(input) + first, size);
    kernels.stream(from + first, to + first, size);
  }
}

/// The operands are the outputs and then the inputs, all at plain strides and of one shape.
template <class T>
class MapStep {
 public:
  MapStep(AnyMapKernel<T> microkernel, AnyConvertingKernel converting, std::vector<Buffer> operands,
          std::size_t outputs, const MapConstants& constants, Isa isa)
      : microkernel_(std::move(microkernel)),
        converting_(std::move(converting)),
        constants_(constants),
        operands_(std::move(operands)),
        outputs_(outputs),
        tiles_(tiles_of<T>(operands_)) {
    for (std::size_t i = 0; i < operands_.size(); ++i) {
      const Buffer& operand = operands_[i];
      const DType dtype = operand.dtype();
      copies_.emplace_back(i < outputs_ ? dtype_of<T>() : dtype,
                           i < outputs_ ? dtype : dtype_of<T>(), operand.accumulates(), isa);
      const bool is_taken =
          dtype == dtype_of<T>() || (converting_ && (dtype == DType::bf16 || dtype == DType::f16));
      ports_[i] = {dtype, size_of(dtype),
                   is_taken && !operand.accumulates() && tiles_.column_strides()[i] == 1};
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
    tiles_.walk_tasks(run.context(), [&] { return Task(*this, origins, non_temporal); });
  }

 private:
  using Addresses = std::array<std::byte*, kMaxMapOperands>;

  struct Port {
    DType dtype;
    Index element_bytes;
    /// Whether the microkernel can take one of its rows where it lies.
    bool has_direct_rows;
  };

  /// Maps one tile after another. An operand that the microkernel cannot take where it lies goes
  /// through a buffer. With non-temporal stores, the first output does too: it is streamed while
  /// the inputs of the next tile are fetched.
  class Task {
   public:
    Task(const MapStep& step, const Addresses& origins, bool non_temporal)
        : step_(step), origins_(origins), non_temporal_(non_temporal) {}

    void operator()(const Tiles::Tile& tile, const Tiles::Tile& next) {
      const std::size_t count = step_.operands_.size();
      const Index size = tile.rows * tile.columns;
      const bool streams =
          non_temporal_ && is_direct(tile, 0) && 2 * size * sizeof(T) > kMapTileBytes;
      for (std::size_t i = 0; i < count; ++i) {
        if (is_direct(tile, i)) {
          spans_[i] = {corner(tile, i), step_.ports_[i].dtype};
          continue;
        }
        spans_[i] = {buffers_[i].data(), dtype_of<T>()};
        if (i >= step_.outputs_) gather(tile, i);
      }
      if (streams) spans_[0].data = buffers_[0].data();
      compute(size);
      if (streams) stream(tile, next);
      for (std::size_t i = 0; i < step_.outputs_; ++i) {
        if (is_direct(tile, i)) continue;
        step_.copies_[i]({buffers_[i].data(), tile.columns, 1}, matrix<std::byte>(tile, i),
                         tile.rows, tile.columns);
      }
    }

   private:
    /// What an input's buffer holds.
    struct Gathered {
      const std::byte* corner = nullptr;
      Index rows = 0;
      Index columns = 0;
    };

    std::byte* corner(const Tiles::Tile& tile, std::size_t i) const {
      return origins_[i] + tile.offsets[i] * step_.ports_[i].element_bytes;
    }
    template <class Byte>
    Matrix<Byte> matrix(const Tiles::Tile& tile, std::size_t i) const {
      return {corner(tile, i), step_.tiles_.row_strides()[i], step_.tiles_.column_strides()[i]};
    }
    bool is_direct(const Tiles::Tile& tile, std::size_t i) const {
      return step_.ports_[i].has_direct_rows &&
             (tile.rows == 1 || step_.tiles_.row_strides()[i] == tile.columns);
    }

    /// An input that is broadcast has the same values in many tiles in a row.
    void gather(const Tiles::Tile& tile, std::size_t i) {
      Gathered& held = gathered_[i];
      if (held.corner == corner(tile, i) && held.columns == tile.columns && held.rows >= tile.rows)
        return;
      held = {corner(tile, i), tile.rows, tile.columns};
      step_.copies_[i](matrix<const std::byte>(tile, i), {buffers_[i].data(), tile.columns, 1},
                       tile.rows, tile.columns);
    }

    void compute(Index size) const {
      if (step_.converting_) return step_.converting_({&spans_[1], spans_[0], size});
      std::array<T*, kMaxMapOperands> data;
      for (std::size_t i = 0; i < step_.operands_.size(); ++i)
        data[i] = reinterpret_cast<T*>(spans_[i].data);
      step_.microkernel_({data.data() + step_.outputs_, data.data(), size, step_.constants_});
    }

    /// A converting microkernel prefetches for itself.
    void stream(const Tiles::Tile& tile, const Tiles::Tile& next) const {
      std::array<const void*, kMaxMapOperands> prefetches;
      std::size_t count = 0;
      for (std::size_t i = 1; !step_.converting_ && i < step_.operands_.size(); ++i) {
        if (is_direct(tile, i)) prefetches[count++] = corner(next, i);
      }
      stream_tile(step_.copies_[0].kernels(), buffers_[0].data(), corner(tile, 0),
                  tile.rows * tile.columns * step_.ports_[0].element_bytes,
                  std::span(prefetches).first(count));
    }

    alignas(kCacheLine) std::array<std::array<std::byte, kMapTileBytes>, kMaxMapOperands> buffers_;
    std::array<Gathered, kMaxMapOperands> gathered_;
    std::array<TypedElements, kMaxMapOperands> spans_;
    const MapStep& step_;
    const Addresses& origins_;
    bool non_temporal_;
  };

  AnyMapKernel<T> microkernel_;
  AnyConvertingKernel converting_;
  MapConstants constants_;
  std::vector<Buffer> operands_;
  std::size_t outputs_;
  Tiles tiles_;
  std::vector<TileCopy> copies_;
  std::array<Port, kMaxMapOperands> ports_{};
  Index bytes_ = 0;
};

}  // namespace

template <class T>
void add_map(Planner& plan, const AnyMapKernel<T>& microkernel, const std::vector<Buffer>& inputs,
             const std::vector<Buffer>& outputs, const MapConstants& constants,
             const AnyConvertingKernel& converting) {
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
  plan.step(MapStep<T>(microkernel, converting, operands, outputs.size(), constants, plan.isa()));
  for (std::size_t i = 0; i < outputs.size(); ++i) plan.copy(operands[i], originals[i]);
}

template void add_map(Planner&, const AnyMapKernel<float>&, const std::vector<Buffer>&,
                      const std::vector<Buffer>&, const MapConstants&, const AnyConvertingKernel&);
template void add_map(Planner&, const AnyMapKernel<double>&, const std::vector<Buffer>&,
                      const std::vector<Buffer>&, const MapConstants&, const AnyConvertingKernel&);
template void add_map(Planner&, const AnyMapKernel<Index>&, const std::vector<Buffer>&,
                      const std::vector<Buffer>&, const MapConstants&, const AnyConvertingKernel&);
template void add_map(Planner&, const AnyMapKernel<bool>&, const std::vector<Buffer>&,
                      const std::vector<Buffer>&, const MapConstants&, const AnyConvertingKernel&);

}  // namespace gradine
