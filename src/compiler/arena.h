// Places a program's values and scratch in one block of memory for each device.
#pragma once

#include "compiler/ir.h"
#include "core/devices.h"

namespace gradine::graph {

struct Scratch {
  Index bytes = 0;
  Device device = Device::cpu;
};

struct ArenaPlan {
  /// `scratch` has an entry for each call.
  ArenaPlan(const Code& code, const std::vector<Scratch>& scratch);

  /// In bytes, for each owner that is in the arena, and for each call.
  std::vector<Index> value_offsets;
  std::vector<Index> scratch_offsets;
  PerDevice<Index> bytes{};
};

}  // namespace gradine::graph
