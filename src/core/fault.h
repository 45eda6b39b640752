// How a kernel on a GPU reports a fault in its data, such as a label out of range.
#pragma once

#include <array>
#include <cstdint>

namespace gradine::gpu {

/// It lies in pinned memory, so the host sees a fault without waiting for the stream.
struct FaultRecord {
  enum State : std::uint8_t { kNone, kClaimed, kWritten };

  std::int32_t state = kNone;
  const char* pattern = nullptr;
  std::array<double, 5> values{};
};

/// One kind of fault. The pattern is in host memory, and has a `{}` for each value.
struct Fault {
  FaultRecord* record = nullptr;
  const char* pattern = nullptr;
};

}  // namespace gradine::gpu
