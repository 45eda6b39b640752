#include "ops/roi/panel.h"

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
    : buffer_(buffer), scratch_size_(size_of(dtype)), copy_(copy) {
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
void Panel::for_tiles(const Run& run, const Patch& patch, const Body& body) const {
  const Index positions = patch.positions();
  if (positions == 0) return;
  const Index width = buffer_.shape()[3];
  const Index line = patch.columns.size() == width ? positions : patch.columns.size();
  const Index most = line * patch.channels.count <= TileCopy::kMaxElements
                         ? line
                         : TileCopy::kMaxElements / round_up(patch.channels.count, 16);
  const Index step = position_stride_ * size_of(buffer_.dtype());
  const Matrix<std::byte> whole = matrix(run, patch);
  for (Index row = 0; row * line < positions; ++row) {
    for (Index column = 0; column < line; column += most) {
      const Matrix<std::byte> tile{whole.data + (row * width + column) * step, whole.row_stride,
                                   whole.column_stride};
      body(tile, row * line + column, std::min(most, line - column));
    }
  }
}

void Panel::read(const Run& run, const Patch& patch, void* to, Index width) const {
  for_tiles(run, patch, [&](const Matrix<std::byte>& tile, Index first, Index count) {
    std::byte* const target = static_cast<std::byte*>(to) + first * width * scratch_size_;
    if (patch.channels.count < width) std::memset(target, 0, count * width * scratch_size_);
    copy_({tile.data, tile.row_stride, tile.column_stride}, {target, width, 1}, count,
          patch.channels.count);
  });
}

void Panel::write(const Run& run, const Patch& patch, const void* from, Index position_stride,
                  Index channel_stride) const {
  for_tiles(run, patch, [&](const Matrix<std::byte>& tile, Index first, Index count) {
    const Matrix<const std::byte> source{
        static_cast<const std::byte*>(from) + first * position_stride * scratch_size_,
        position_stride, channel_stride};
    // `TileCopy` is fast where the target's columns are contiguous.
    if (tile.row_stride == 1) {
      copy_(transposed(source), transposed(tile), patch.channels.count, count);
    } else {
      copy_(source, tile, count, patch.channels.count);
    }
  });
}

void Panel::prefetch(const Run& run, const Patch& patch) const {
  if (!buffer_) return;
  const Index size = size_of(buffer_.dtype());
  const auto lines = [&](const std::byte* data, Index count, Index stride, Index length) {
    for (Index line = 0; line < count; ++line) {
      for (Index byte = 0; byte < length * size; byte += kCacheLine) {
        __builtin_prefetch(data + line * stride * size + byte, 0, 2);
      }
    }
  };
  for_tiles(run, patch, [&](const Matrix<std::byte>& tile, Index, Index count) {
    const Index channels = patch.channels.count;
    if (tile.row_stride == 1) {
      lines(tile.data, channels, tile.column_stride, count);
    } else if (tile.column_stride == 1) {
      lines(tile.data, count, tile.row_stride, channels);
    }
  });
}

}  // namespace gradine::roi
