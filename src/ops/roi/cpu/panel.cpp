#include "ops/roi/cpu/panel.h"

#include <cstring>

#include "core/geometry.h"

namespace gradine::roi {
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

}  // namespace

Buffer row_major_input(Planner& plan, std::string_view name, DType dtype) {
  const auto port = find_port(plan.signature().op->inputs, name);
  return port ? plan.input(*port, dtype) : Buffer();
}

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
void Panel::for_tiles(Matrix<std::byte> whole, const Patch& patch, const Body& body) const {
  const Index positions = patch.positions();
  const Index width = buffer_.shape()[3];
  const Index line = patch.columns.size() == width ? positions : patch.columns.size();
  const Index most = line * patch.channels.count <= TileCopy::kMaxElements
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
  for_tiles(from, patch, [&](const Matrix<std::byte>& tile, Index first, Index count) {
    std::byte* const target = static_cast<std::byte*>(to) + first * bytes;
    if (patch.channels.count < width) std::memset(target, 0, count * bytes);
    copy_({tile.data, tile.row_stride, tile.column_stride}, {target, width, 1}, count,
          patch.channels.count);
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
  for_tiles(matrix(run, patch), patch,
            [&](const Matrix<std::byte>& tile, Index first, Index count) {
              const Matrix<const std::byte> source{
                  static_cast<const std::byte*>(from) + first * position_stride * size_of(dtype_),
                  position_stride, channel_stride};
              // `TileCopy` is fast where the target's columns are contiguous.
              if (tile.row_stride == 1) {
                copy_(transposed(source), transposed(tile), patch.channels.count, count);
              } else {
                copy_(source, tile, count, patch.channels.count);
              }
            });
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

}  // namespace gradine::roi
