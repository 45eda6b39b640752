// How a kernel on a GPU reports a fault in its data, such as a label out of range.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace gradine::gpu {

/// It lies in pinned memory, so the host sees a fault without waiting for the stream.
///
/// A GPU's atomics on such memory are not atomic for the host, so no word has two writers. Faults
/// are counted instead: one is waiting while `written` differs from `taken`.
struct FaultRecord {
  /// The largest cache line of a GPU. The host's word shares none with the kernels' words.
  static constexpr std::size_t kLine = 128;

  /// Kernels raise it from `taken` by an atomic, and the one thread that succeeds writes the rest.
  std::int32_t claimed = 0;
  std::int32_t written = 0;
  const char* pattern = nullptr;
  std::array<double, 5> values{};
  /// Only the host writes it.
  alignas(kLine) std::int32_t taken = 0;

  /// The count after `count`. It wraps round.
  static constexpr std::int32_t next(std::int32_t count) {
    return count == INT32_MAX ? 0 : count + 1;
  }
};

/// One kind of fault. The pattern is in host memory, and has a `{}` for each value.
struct Fault {
  FaultRecord* record = nullptr;
  const char* pattern = nullptr;
};

}  // namespace gradine::gpu
