// The list of devices, which follows from the table of back ends.
#pragma once

#include <cstddef>

#include "backends/known.h"

namespace gradine {

/// Every enumerator, in order.
inline constexpr auto kAllDevices = [] {
  std::array<Device, 1 + gpu::kKnownBackEnds.size()> all{Device::cpu};
  for (const gpu::KnownBackEnd& known : gpu::kKnownBackEnds) {
    all.at(static_cast<std::size_t>(known.device)) = known.device;
  }
  return all;
}();

/// Indexed by the enumerators' values.
template <class T>
using PerDevice = std::array<T, kAllDevices.size()>;

constexpr bool is_gpu(Device device) { return device != Device::cpu; }

/// The table's row for a GPU.
constexpr const gpu::KnownBackEnd& known_back_end(Device device) {
  return gpu::kKnownBackEnds.at(static_cast<std::size_t>(device) - 1);
}

}  // namespace gradine
