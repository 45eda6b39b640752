// How the channels of small groups lie in the lanes of the kernels in grouped_kernels.h.
#pragma once

#include "ops/conv/algorithm.h"
#include "ops/conv/grouped_kernels.h"

namespace gradine {

/// The channels of y are cut into cache lines, and these into rings. A ring is the most lanes that
/// divide a vector, a group's inputs and its outputs. A group's inputs are taken a ring at a time,
/// and each such part is a plane.
class ChannelLines {
 public:
  /// `w` is [G, O/G, I/G, taps...]. A line has `line` channels, and a vector `lanes`.
  ChannelLines(const Spec& w, Index line, Index lanes);

  Index ring() const { return ring_; }
  Index planes() const { return inputs_ / ring_; }
  /// If the channels are ragged, the last line overlaps the one before.
  std::span<const Line> all() const { return lines_; }
  Index count() const { return std::ssize(lines_); }
  /// The lines that may go to different tasks: all but one that overlaps.
  Index separate() const { return width_ / line_; }

  /// In `aligned(x)`, the distances between the vectors of a line, and between planes.
  Index vector_stride() const { return outputs_ % line_ == 0 && !spreads_ ? 0 : lanes_; }
  Index plane_stride() const { return spreads_ ? channels_ : ring_; }

  /// x, or a copy in which the lanes of each plane lie as they do in y.
  Buffer aligned(Planner& plan, const Buffer& x) const;
  /// A dense buffer whose pixels can be read a whole line at a time.
  Buffer readable(Planner& plan, const Buffer& data) const;
  /// y, or a stand-in whose pixels can be written a whole line at a time.
  Buffer writable(Planner& plan, const Buffer& y) const;

  /// For each lane of a line, the offset in `w` of the first weight that it meets in this turn and
  /// plane.
  void list_weights(Index line, Index turn, Index plane, Index* offsets) const;
  /// The lanes `[first, last)` of a line whose channels exist and are in no earlier line.
  std::pair<Index, Index> own_lanes(Index line) const;

 private:
  Buffer with_slack(Planner& plan, const Spec& spec) const;

  Index line_;
  Index lanes_;
  Index outputs_;
  Index inputs_;
  Index input_stride_;
  Index channels_;
  /// The channels, or a line if they are fewer.
  Index width_;
  Index ring_;
  /// A vector's inputs are not neighbours in x.
  bool spreads_;
  std::vector<Line> lines_;
  /// The offset in `w` of each channel's filter.
  std::vector<Index> filters_;
};

}  // namespace gradine
