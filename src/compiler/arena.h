// Places a program's values and scratch in one block of memory for each device.
#pragma once

#include <map>

#include "compiler/ir.h"

namespace gradine::graph {

struct Scratch {
  Index bytes = 0;
  Device device = Device::cpu;
};

struct ArenaPlan {
  /// `scratch` has an entry for each call. `is_outside` has one for each value, true for an owner
  /// that is written straight into the caller's memory.
  ArenaPlan(const Ir& ir, const std::vector<Scratch>& scratch, const std::vector<bool>& is_outside);

  /// In bytes, for each owner that is in the arena, and for each call.
  std::vector<Index> value_offsets;
  std::vector<Index> scratch_offsets;
  std::map<Device, Index> bytes;
};

/// The memory itself. It only grows, so one arena serves a program at all of its shapes.
class Arena {
 public:
  /// Replaces each block that is too small for the plan. Tensors in the old one keep it alive.
  void reserve(const ArenaPlan& plan, const Context& context);
  /// Leaves the present blocks as they are, until the next call. `reserve` will take new ones.
  void set_aside() { aside_ = std::exchange(blocks_, {}); }
  void release() { *this = {}; }

  const std::shared_ptr<std::byte>& memory(Device device) const {
    return blocks_.at(device).memory;
  }
  bool holds(const Tensor& tensor) const;

 private:
  struct Block {
    std::shared_ptr<std::byte> memory;
    Index bytes = 0;
  };

  std::map<Device, Block> blocks_;
  std::map<Device, Block> aside_;
};

}  // namespace gradine::graph
