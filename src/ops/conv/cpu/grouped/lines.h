// How the channels of small groups lie in the lanes of the kernels in kernels.h.
#pragma once

#include "runtime/planner.h"

namespace gradine {

/// The channels of y are cut into lines, and these into rings. A ring is the most lanes that
/// divide a vector, a group's inputs and its outputs. A group's inputs are taken a ring at a time,
/// and each such part is a plane. Copies are in the type of the weights.
class ChannelLines {
 public:
  /// `w` is [G, O/G, I/G, taps...]. A line has `line` channels, and a vector `lanes`.
  ChannelLines(const Spec& w, Index line, Index lanes);

  Index line() const { return line_; }
  Index ring() const { return ring_; }
  Index planes() const { return inputs_ / ring_; }
  /// Each line's first channel. If the channels are ragged, the last line overlaps the one before.
  std::span<const Index> starts() const { return starts_; }
  Index count() const { return std::ssize(starts_); }
  /// The lines that may go to different tasks: all but one that overlaps.
  Index separate() const { return width_ / line_; }

  /// From one plane to the next in a pixel of `aligned(x)`.
  Index plane_stride() const { return channels_; }

  /// x, or a copy in which the lanes of each plane lie as they do in y.
  Buffer aligned(Planner& plan, const Buffer& x) const;
  /// A dense buffer whose pixels can be read a whole line at a time.
  Buffer readable(Planner& plan, const Buffer& data) const;
  /// y, or a staging buffer whose pixels can be written a whole line at a time.
  Buffer writable(Planner& plan, const Buffer& y) const;

  /// For each lane of a line, the bytes in `w` to the first weight that it meets in this rotation
  /// and plane.
  void list_weights(Index line, Index rotation, Index plane, Index* offsets) const;
  /// The lanes `[first, last)` of a line whose channels exist and are in no earlier line.
  std::pair<Index, Index> own_lanes(Index line) const;

 private:
  Buffer with_slack(Planner& plan, const Shape& shape) const;

  DType dtype_;
  Index line_;
  Index outputs_;
  Index inputs_;
  Index input_bytes_;
  Index channels_;
  /// The channels, or a line if they are fewer.
  Index width_;
  Index ring_;
  std::vector<Index> starts_;
  /// The bytes in `w` to each channel's filter.
  std::vector<Index> filters_;
};

}  // namespace gradine
