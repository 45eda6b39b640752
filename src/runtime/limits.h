// The operators' limits, as docs/limits.md states them. Within them a kernel's arithmetic on sizes
// cannot overflow, and a plan's tables take less than a second and a gigabyte.
#pragma once

#include <gradine/spec.h>

#include "core/index.h"

namespace gradine {

// All of these throw `Unsupported`.

/// The tensor lies within 2⁴⁸ bytes, as all addresses do, even if its empty axes were not.
void require_addressable(std::string_view name, const Spec& spec);

inline constexpr Index kLongestWindowSide = Index{1} << 26;
/// A plan lists the sources of each target along an axis.
inline constexpr Index kLongestResizedSide = Index{1} << 24;
void require_sides(const Shape& spatial, Index longest);

/// Operators that sample an image number its pixels in 32 bits.
void require_numbered_pixels(std::string_view name, Index pixels);

/// Of a convolution's input or output. A plan lists the channels, and each tap of those of a group.
void require_filters(Index groups, Index group_channels, Index taps);

}  // namespace gradine
