// Moves pieces of the caller's tensors in and out of channels-last scratch, while they are in
// cache.
#pragma once

#include "cpu/engines/tile_copy.h"
#include "ops/roi/bins.h"
#include "ops/roi/cpu/prefetch.h"
#include "runtime/planner.h"

namespace gradine::roi {

/// `count` channels that lie `step` apart.
struct Channels {
  Index first;
  Index step;
  Index count;
};

/// A rectangle of an image or of a box's bins, in some of its channels.
struct Patch {
  Index item;  ///< The image or the box.
  Channels channels;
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

  /// The patch from its first position on.
  Matrix<std::byte> matrix(const Run& run, const Patch& patch) const;
  void read(Matrix<std::byte> from, const Patch& patch, void* to, Index width) const;
  template <class Body>
  void for_tiles(Matrix<std::byte> whole, const Patch& patch, const Body& body) const;

  Buffer buffer_;
  Index position_stride_ = 0;
  DType dtype_;
  TileCopy copy_;
};

/// The input of this name, row-major in `dtype`, or `Buffer()`.
Buffer row_major_input(Planner& plan, std::string_view name, DType dtype);

}  // namespace gradine::roi
