#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>

namespace gradine {

/// The size of the pooled block that holds `bytes`. There are eight classes to each power of two,
/// so near sizes share blocks and waste at most an eighth.
constexpr std::size_t size_class(std::size_t bytes, std::size_t alignment) {
  const std::size_t step = std::max(std::bit_floor(bytes) / 8, alignment);
  return (bytes + step - 1) / step * step;
}

}  // namespace gradine
