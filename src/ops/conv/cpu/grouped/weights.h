// Weights in the order in which the kernels of kernels.h meet them.
#pragma once

#include "cpu/engines/copy_kernels.h"
#include "ops/conv/cpu/grouped/lines.h"

namespace gradine {

/// They are packed as [lines, rotations, planes, taps, line].
class PackedWeights {
 public:
  /// Whether each filter's taps follow each other in `w`, as they must.
  static bool can_read(const Spec& w);

  PackedWeights() = default;
  /// `order` lists some taps of `w` as they are to be packed. The others follow them.
  PackedWeights(const Buffer& w, const std::vector<Index>& order, Index line, Isa isa);

  /// Copy the lines `[first, last)` from `w` to `packed`, and back.
  void pack(const Run& run, const ChannelLines& lines, Index first, Index last, void* packed) const;
  void unpack(const Run& run, const ChannelLines& lines, Index first, Index last,
              const void* packed) const;

 private:
  template <class Visit>
  void for_each_plane(const ChannelLines& lines, Index first, Index last, const Visit& visit) const;

  Buffer w_;
  Index cell_ = 0;
  Index line_ = 0;
  /// The bytes from the start of a plane to each tap of `w`.
  std::vector<Index> places_;
  decltype(CopyKernels::transpose) transpose_ = nullptr;
};

}  // namespace gradine
