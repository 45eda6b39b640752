#include "runtime/limits.h"

#include <cmath>

#include "core/text.h"

namespace gradine {

void require_addressable(std::string_view name, const Spec& spec) {
  constexpr double kMostBytes = 0x1p48;
  double elements = 1;
  double span = 0;
  for (int axis = 0; const Index extent : spec.shape()) {
    elements *= std::max<Index>(extent, 1);
    span += std::abs(1.0 * spec.strides()[axis++]) * std::max<Index>(extent - 1, 1);
  }
  const double bytes =
      std::max(elements, spec.layout().strides() ? span : 0) * size_of(spec.dtype());
  require<Unsupported>(std::max<double>(bytes, spec.size_bytes()) <= kMostBytes,
                       "{} is {}, which reaches past the limit of 2^48 bytes", name, spec);
}

void require_sides(const Shape& spatial, Index longest) {
  require<Unsupported>(std::ranges::max(spatial) <= longest,
                       "the spatial extents are {}, and the limit for each is {}", spatial,
                       longest);
}

void require_numbered_pixels(std::string_view name, Index pixels) {
  require<Unsupported>(pixels <= INT32_MAX,
                       "{} has {} pixels in an image, and the limit is 2^31 - 1", name, pixels);
}

void require_filters(Index groups, Index group_channels, Index taps) {
  constexpr Index kMostChannels = Index{1} << 22;
  constexpr Index kMostWeights = Index{1} << 24;
  require<Unsupported>(groups * group_channels <= kMostChannels,
                       "there are {} channels, and the limit is {}", groups * group_channels,
                       kMostChannels);
  require<Unsupported>(group_channels * taps <= kMostWeights,
                       "a group has {} channels of {} taps, and the limit is {} in all",
                       group_channels, taps, kMostWeights);
}

}  // namespace gradine
