// Moves pieces of the caller's tensors in and out of channels-last scratch, while they are in
// cache.
#pragma once

#include "core/range.h"
#include "cpu/engines/tile_copy.h"
#include "runtime/planner.h"

namespace gradine::ordered_scatter {

/// Memory to prefetch a piece at a time, so that waiting for it overlaps with arithmetic.
struct Lookahead {
  const std::byte* data = nullptr;
  Index stride = 0;
  Index bytes = 0;

  void next() {
    prefetch(data, bytes);
    data += stride;
  }
};

/// `count` channels that lie `step` apart.
struct StridedChannels {
  Index first;
  Index step;
  Index count;
};

/// A rectangle of an image or of a box's bins, in some of its channels.
struct Patch {
  Index item;  ///< The image or the box.
  StridedChannels channels;
  Range rows;
  Range columns;

  Index positions() const { return rows.size() * columns.size(); }
};

/// A tensor of four axes whose patches are read or written in another type. Scratch holds a patch
/// as a matrix of positions by channels.
class Panel {
 public:
  /// The input or the output of this name, which is false if there is none. It is used where it
  /// lies if it can be and no `layout` is demanded, and otherwise through a copy.
  static Panel input(Planner& plan, std::string_view name, DType dtype,
                     const std::optional<Layout>& layout = {});
  static Panel output(Planner& plan, std::string_view name, DType dtype,
                      const std::optional<Layout>& layout = {});

  explicit operator bool() const { return static_cast<bool>(buffer_); }

  /// The same tensor with all its positions in one row.
  Panel flattened() const;
  /// A row-major [N, positions, channels...], as [N, channels, 1, positions].
  Panel as_tokens() const;

  /// The distance between positions, if patches of `width` neighbouring channels can be used where
  /// they lie. Otherwise nothing.
  std::optional<Index> stride_in_place(Index width) const;
  /// The patch from its first position on.
  Matrix<std::byte> matrix(const Run& run, const Patch& patch) const;

  /// Gives each position `width` channels, of which those beyond the patch's are zero.
  void read(const Run& run, const Patch& patch, void* to, Index width) const;
  /// The same from `values`, which stand in for those of a patch that is `dense`.
  void read_dense(void* values, const Patch& patch, void* to, Index width) const;
  void write(const Run& run, const Patch& patch, const void* from, Index position_stride,
             Index channel_stride = 1) const;

  /// The patch where it lies, if it is a dense matrix of channels by positions in the type of the
  /// scratch. Otherwise null.
  const void* dense(const Run& run, const Patch& patch) const;
  /// A piece for each of the patch's positions, or nothing if it is scattered.
  Lookahead lookahead(const Run& run, const Patch& patch) const;

 private:
  Panel(const Buffer& buffer, DType dtype, const TileCopy& copy);

  void read(Matrix<std::byte> from, const Patch& patch, void* to, Index width) const;
  template <class Body>
  void for_tiles(Matrix<std::byte> whole, const Patch& patch, bool is_narrow,
                 const Body& body) const;

  Buffer buffer_;
  Index position_stride_ = 0;
  DType dtype_;
  TileCopy copy_;
};

}  // namespace gradine::ordered_scatter
