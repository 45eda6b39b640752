#include "trace.h"

#include <algorithm>
#include <bit>
#include <span>
#include <unordered_map>
#include <vector>

#include "block.h"
#include "device.h"

namespace gradine::gpu::host_run {
namespace {

/// A GPU moves memory in sectors of this many bytes.
constexpr std::uintptr_t kSectorBytes = 32;

/// A place in the code, as the depth of calls above its address. Unoptimised code lies in the order
/// of its source, so the lane that is furthest behind is the one at the least place.
using Place = std::uint64_t;
constexpr Place kEnd = ~Place{0};

struct Lane {
  std::vector<Place> places;
  Place depth = 0;
  /// The stack's height at the last exit, until the next entry. A function may report its last
  /// basic block after its exit, and that block must not pass for its caller's.
  const void* left_frame = nullptr;
};

/// For each sector, a bit for each byte. A block's accesses count together, since L1 serves those
/// of a sector after the first, and L2 gathers its stores.
using Sectors = std::unordered_map<std::uintptr_t, std::uint32_t>;

struct Trace {
  std::array<Lane, kThreads> lanes;
  Sectors loaded;
  Sectors stored;
};

Trace* active_trace = nullptr;
std::span<const std::byte> traced_memory;

/// Null outside a kernel's own code.
Lane* running_lane() {
  const int thread = current_thread();
  return active_trace != nullptr && thread >= 0 ? &active_trace->lanes[thread] : nullptr;
}

void add_place(Lane& lane, const void* address) {
  lane.places.push_back((0xff - lane.depth) << 56 | reinterpret_cast<std::uintptr_t>(address));
}

void note_access(Sectors Trace::* kind, const void* memory, std::size_t bytes) {
  const auto first = reinterpret_cast<std::uintptr_t>(memory);
  const auto offset = first - reinterpret_cast<std::uintptr_t>(traced_memory.data());
  if (offset >= traced_memory.size() || running_lane() == nullptr) return;
  for (std::uintptr_t at = first; at < first + bytes;) {
    std::uint32_t& used = (active_trace->*kind)[at / kSectorBytes];
    do {
      used |= 1U << at++ % kSectorBytes;
    } while (at < first + bytes && at % kSectorBytes != 0);
  }
}

void replay_warp(std::span<const Lane> warp, Usage& usage) {
  // Each lane's places end with one that is beyond all others.
  std::array<const Place*, kLanes> next{};
  std::ranges::transform(warp, next.begin(), [](const Lane& lane) { return lane.places.data(); });
  while (true) {
    Place least = kEnd;
    for (const Place* const place : next) least = std::min(least, *place);
    if (least == kEnd) return;
    usage.lanes_issued += kLanes;
    for (const Place*& place : next) {
      const int is_active = *place == least ? 1 : 0;
      place += is_active;
      usage.lanes_active += is_active;
    }
  }
}

}  // namespace

void trace_block(Usage& usage, const std::function<void()>& run_block) {
  static auto* const trace = new Trace;
  for (Lane& lane : trace->lanes) {
    lane.places.clear();
    lane.depth = 0;
  }
  trace->loaded.clear();
  trace->stored.clear();
  traced_memory = device_memory();
  active_trace = trace;
  run_block();
  active_trace = nullptr;

  for (Lane& lane : trace->lanes) lane.places.push_back(kEnd);
  for (int first = 0; first < kThreads; first += kLanes) {
    replay_warp(std::span(trace->lanes).subspan(first, kLanes), usage);
  }
  for (const Sectors* const sectors : {&trace->loaded, &trace->stored}) {
    for (const auto& [sector, bytes] : *sectors) {
      usage.bytes_moved += kSectorBytes;
      usage.bytes_used += std::popcount(bytes);
    }
  }
}

// What GCC calls under -fsanitize=thread and -fsanitize-coverage=trace-pc.
extern "C" {

void __tsan_init() {}

/// For the guard of a static variable.
char __tsan_atomic8_load(const volatile char* at, int /*order*/) {
  return __atomic_load_n(at, __ATOMIC_SEQ_CST);
}

void __sanitizer_cov_trace_pc() {
  Lane* const lane = running_lane();
  if (lane == nullptr || lane->left_frame == __builtin_frame_address(0)) return;
  add_place(*lane, __builtin_return_address(0));
}

void __tsan_func_entry(const void* caller) {
  Lane* const lane = running_lane();
  if (lane == nullptr) return;
  add_place(*lane, caller);
  ++lane->depth;
  lane->left_frame = nullptr;
}

void __tsan_func_exit() {
  Lane* const lane = running_lane();
  if (lane == nullptr) return;
  --lane->depth;
  lane->left_frame = __builtin_frame_address(0);
}

void __tsan_read_range(const void* at, std::size_t bytes) {
  note_access(&Trace::loaded, at, bytes);
}
void __tsan_write_range(const void* at, std::size_t bytes) {
  note_access(&Trace::stored, at, bytes);
}

#define GRADINE_ACCESS_HOOKS(bytes)                                         \
  void __tsan_read##bytes(const void* at) { __tsan_read_range(at, bytes); } \
  void __tsan_write##bytes(const void* at) { __tsan_write_range(at, bytes); }
GRADINE_ACCESS_HOOKS(1)
GRADINE_ACCESS_HOOKS(2)
GRADINE_ACCESS_HOOKS(4)
GRADINE_ACCESS_HOOKS(8)
GRADINE_ACCESS_HOOKS(16)
#undef GRADINE_ACCESS_HOOKS
}

}  // namespace gradine::gpu::host_run
