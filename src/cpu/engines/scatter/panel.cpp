#include "cpu/engines/scatter/panel.h"

#include <cstring>

#include "core/geometry.h"
#include "cpu/engines/scatter/kernels.h"
#include "runtime/ports.h"

namespace gradine::ordered_scatter {
namespace {

/// True if one stride steps through all positions in row-major order.
bool has_even_positions(const Spec& spec) {
  const Shape& shape = spec.shape();
  return !is_blocked(spec) &&
         (shape[2] <= 1 || shape[3] <= 1 || spec.strides()[2] == shape[3] * spec.strides()[3]);
}

template <class Byte>
Matrix<Byte> transposed(const Matrix<Byte>& matrix) {
  return {matrix.data, matrix.column_stride, matrix.row_stride};
}

/// Pixels of two or three channels are padded to four, and back, by way of planes: the copy kernels
/// interleave planes in registers, and would move such short rows an element at a time.
struct alignas(kCacheLine) Planes {
  static constexpr Index kPositions = TileCopy::kMaxElements / kNarrowChannels;

  static bool serve(const Patch& patch, Index width) {
    return width == kNarrowChannels && patch.channels.count < width;
  }

  std::array<std::byte, TileCopy::kMaxElements * sizeof(double)> bytes;
};

}  // namespace

Panel Panel::input(Planner& plan, std::string_view name, DType dtype,
                   const std::optional<Layout>& layout) {
  const auto port = find_port(plan.signature().op->inputs, name);
  Buffer buffer = port ? plan.input(*port) : Buffer();
  if (buffer && (layout || !has_even_positions(buffer))) {
    buffer = plan.converted(buffer, dtype, layout.value_or(Layout::channels_last(4)));
  }
  return {buffer, dtype, TileCopy(buffer.dtype(), dtype, false, plan.isa())};
}

Panel Panel::output(Planner& plan, std::string_view name, DType dtype,
                    const std::optional<Layout>& layout) {
  const auto port = find_port(plan.signature().op->outputs, name);
  Buffer buffer = port ? plan.output(*port) : Buffer();
  if (buffer && (layout || !has_even_positions(buffer))) {
    buffer = plan.output(*port, dtype, layout.value_or(Layout::channels_last(4)));
  }
  return {buffer, dtype, TileCopy(dtype, buffer.dtype(), buffer.accumulates(), plan.isa())};
}

Panel::Panel(const Buffer& buffer, DType dtype, const TileCopy& copy)
    : buffer_(buffer), dtype_(dtype), copy_(copy) {
  if (buffer) position_stride_ = buffer.strides()[buffer.shape()[3] == 1 ? 2 : 3];
}

Panel Panel::flattened() const {
  if (!buffer_) return *this;
  const Shape& shape = buffer_.shape();
  const Dims& strides = buffer_.strides();
  return {buffer_.view({shape[0], shape[1], 1, shape[2] * shape[3]},
                       {strides[0], strides[1], position_stride_, position_stride_}),
          dtype_, copy_};
}

Panel Panel::as_tokens() const {
  if (!buffer_) return *this;
  const Shape& shape = buffer_.shape();
  const Index channels = part_of(shape, 2).product();
  return {
      buffer_.view({shape[0], channels, 1, shape[1]}, {shape[1] * channels, 1, channels, channels}),
      dtype_, copy_};
}

std::optional<Index> Panel::stride_in_place(Index width) const {
  if (!buffer_ || !copy_.only_moves() || buffer_.shape()[1] % width != 0) return {};
  if (width > 1 && buffer_.strides()[1] != 1) return {};
  return position_stride_;
}

Matrix<std::byte> Panel::matrix(const Run& run, const Patch& patch) const {
  const Dims& strides = buffer_.strides();
  const Index position = patch.rows.begin * buffer_.shape()[3] + patch.columns.begin;
  const Index offset =
      patch.item * strides[0] + patch.channels.first * strides[1] + position * position_stride_;
  return {run.data<std::byte>(buffer_) + offset * size_of(buffer_.dtype()), position_stride_,
          patch.channels.step * strides[1]};
}

/// Calls `body(tile, first, count)` for runs of the patch's positions that `TileCopy` can take.
template <class Body>
void Panel::for_tiles(Matrix<std::byte> whole, const Patch& patch, bool is_narrow,
                      const Body& body) const {
  const Index positions = patch.positions();
  const Index width = buffer_.shape()[3];
  const Index line = patch.columns.size() == width ? positions : patch.columns.size();
  const Index most = is_narrow ? Planes::kPositions
                     : line * patch.channels.count <= TileCopy::kMaxElements
                         ? line
                         : TileCopy::kMaxElements / round_up(patch.channels.count, 16);
  const Index size = size_of(buffer_.dtype());
  for (Index row = 0; row * line < positions; ++row) {
    for (Index column = 0; column < line; column += most) {
      std::byte* const tile = whole.data + (row * width + column) * whole.row_stride * size;
      // Each channel of a planar image is a stream, and they are more than a processor follows.
      const Index next = std::min(most, line - column - most);
      for (Index c = 0; whole.row_stride == 1 && next > 0 && c < patch.channels.count; ++c) {
        prefetch(tile + (c * whole.column_stride + most) * size, next * size);
      }
      body({tile, whole.row_stride, whole.column_stride}, row * line + column,
           std::min(most, line - column));
    }
  }
}

void Panel::read(Matrix<std::byte> from, const Patch& patch, void* to, Index width) const {
  const Index bytes = width * size_of(dtype_);
  const Index channels = patch.channels.count;
  const bool is_narrow = Planes::serve(patch, width);
  for_tiles(from, patch, is_narrow, [&](const Matrix<std::byte>& tile, Index first, Index count) {
    const Matrix<const std::byte> source{tile.data, tile.row_stride, tile.column_stride};
    const Matrix<std::byte> target{static_cast<std::byte*>(to) + first * bytes, width, 1};
    if (!is_narrow) {
      if (channels < width) std::memset(target.data, 0, count * bytes);
      return copy_(source, target, count, channels);
    }
    Planes planes;
    const Index plane = count * size_of(dtype_);
    copy_(transposed(source), {planes.bytes.data(), count, 1}, channels, count);
    std::memset(planes.bytes.data() + channels * plane, 0, (width - channels) * plane);
    copy_.kernels().mover(dtype_)({planes.bytes.data(), 1, count}, target, count, width);
  });
}

void Panel::read(const Run& run, const Patch& patch, void* to, Index width) const {
  if (patch.positions() > 0) read(matrix(run, patch), patch, to, width);
}

void Panel::read_dense(void* values, const Patch& patch, void* to, Index width) const {
  read({static_cast<std::byte*>(values), 1, patch.positions()}, patch, to, width);
}

void Panel::write(const Run& run, const Patch& patch, const void* from, Index position_stride,
                  Index channel_stride) const {
  if (patch.positions() == 0) return;
  const bool is_narrow = channel_stride == 1 && Planes::serve(patch, position_stride);
  const auto write_tile = [&](const Matrix<std::byte>& tile, Index first, Index count) {
    Matrix<const std::byte> source{
        static_cast<const std::byte*>(from) + first * position_stride * size_of(dtype_),
        position_stride, channel_stride};
    Planes planes;
    if (is_narrow) {
      copy_.kernels().mover(dtype_)(transposed(source), {planes.bytes.data(), count, 1},
                                    kNarrowChannels, count);
      source = {planes.bytes.data(), 1, count};
    }
    // `TileCopy` is fast where the target's columns are contiguous.
    if (tile.row_stride == 1) {
      copy_(transposed(source), transposed(tile), patch.channels.count, count);
    } else {
      copy_(source, tile, count, patch.channels.count);
    }
  };
  for_tiles(matrix(run, patch), patch, is_narrow, write_tile);
}

const void* Panel::dense(const Run& run, const Patch& patch) const {
  const Matrix<std::byte> whole = matrix(run, patch);
  const bool all = patch.positions() == buffer_.shape()[2] * buffer_.shape()[3];
  const bool planar = whole.row_stride == 1 && whole.column_stride == patch.positions();
  return all && planar && buffer_.dtype() == dtype_ ? whole.data : nullptr;
}

Lookahead Panel::lookahead(const Run& run, const Patch& patch) const {
  if (!buffer_) return {};
  const Matrix<std::byte> whole = matrix(run, patch);
  const Index size = size_of(buffer_.dtype());
  const Index bytes = patch.channels.count * size;
  if (whole.column_stride == 1) return {whole.data, whole.row_stride * size, bytes};
  if (whole.column_stride == patch.positions()) return {whole.data, bytes, bytes};
  return {};
}

}  // namespace gradine::ordered_scatter
