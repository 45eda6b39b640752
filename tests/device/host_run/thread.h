// The twin of src/backends/cuda/thread.h, which has the contracts: a GPU's thread as a fiber on the
// host.
#pragma once

#include <bit>
#include <cstring>
#include <utility>

#include "backends/kernel_table.h"
#include "block.h"

namespace gradine::gpu {

class Thread {
 public:
  Thread(Index block, int index) : block_(block), index_(index) {}

  Index block() const { return block_; }
  int index() const { return index_; }
  int lane() const { return index_ % kLanes; }
  int warp() const { return index_ / kLanes; }
  Index global() const { return block_ * kThreads + index_; }
  Index global_warp() const { return block_ * kWarps + warp(); }

  Thread without_blocks(Index blocks) const { return {block_ - blocks, index_}; }

  void barrier(Site site = Site::current()) const { host_run::meet_block(index_, site); }

  template <class T>
  T shuffle(T value, int source, Site site = Site::current()) const {
    static_assert(sizeof(T) % sizeof(int) == 0 && sizeof(T) <= sizeof(host_run::Offer));
    host_run::Offer offer;
    std::memcpy(&offer, &value, sizeof(T));
    const host_run::Offers& offers = host_run::meet_warp(index_, site, offer);
    std::memcpy(static_cast<void*>(&value), &offers[source & (kLanes - 1)], sizeof(T));
    return value;
  }

  std::uint32_t ballot(bool condition, Site site = Site::current()) const {
    return host_run::vote(index_, site, condition);
  }

  std::uint32_t match(int key, Site site = Site::current()) const {
    return host_run::match(index_, site, key);
  }

  void warp_barrier(Site site = Site::current()) const { host_run::vote(index_, site, false); }

  std::int32_t atomic_add(std::int32_t* at, std::int32_t term) const {
    return std::exchange(*at, *at + term);
  }
  Index atomic_add(Index* at, Index term) const {
    return std::exchange(*at, static_cast<Index>(static_cast<std::uint64_t>(*at) + term));
  }
  Index atomic_max(Index* at, Index value) const {
    return std::exchange(*at, Index{std::max(*at, value)});
  }
  bool atomic_replace(std::int32_t* at, std::int32_t expected, std::int32_t value) const {
    return std::exchange(*at, *at == expected ? value : std::int32_t{*at}) == expected;
  }
  void publish(volatile std::int32_t* at, std::int32_t value) const { *at = value; }

 private:
  Index block_;
  int index_;
};

using Bits128 = __uint128_t;

inline int lowest_bit(std::uint32_t bits) { return std::countr_zero(bits); }
inline int count_bits(std::uint32_t bits) { return std::popcount(bits); }

enum class F16 : std::uint16_t {};
enum class Bf16 : std::uint16_t {};

inline float widen(F16 value) { return static_cast<float>(std::bit_cast<Half>(value)); }
inline float widen(Bf16 value) { return static_cast<float>(std::bit_cast<BFloat16>(value)); }
inline F16 to_f16(float value) { return std::bit_cast<F16>(Half(value)); }
inline Bf16 to_bf16(float value) { return std::bit_cast<Bf16>(BFloat16(value)); }

template <class Kernel>
const void* function_of() {
  static constexpr host_run::Program kProgram = [] {
    if constexpr (HasShared<Kernel>) {
      using Shared = Kernel::Shared;
      static_assert(sizeof(Shared) <= host_run::kMostShared);
      return host_run::Program{[](const void* kernel, Index block, int index, void* shared) {
                                 (*static_cast<const Kernel*>(kernel))(
                                     Thread(block, index), *static_cast<Shared*>(shared));
                               },
                               sizeof(Kernel), sizeof(Shared)};
    } else if constexpr (HasWarpShared<Kernel>) {
      using Own = Kernel::WarpShared;
      static_assert(kWarps * sizeof(Own) <= host_run::kMostShared);
      return host_run::Program{[](const void* kernel, Index block, int index, void* shared) {
                                 (*static_cast<const Kernel*>(kernel))(
                                     Thread(block, index),
                                     static_cast<Own*>(shared)[index / kLanes]);
                               },
                               sizeof(Kernel), kWarps * sizeof(Own)};
    } else {
      return host_run::Program{[](const void* kernel, Index block, int index, void*) {
                                 (*static_cast<const Kernel*>(kernel))(Thread(block, index));
                               },
                               sizeof(Kernel), 0};
    }
  }();
  return &kProgram;
}

}  // namespace gradine::gpu
