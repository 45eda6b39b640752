// What the arguments of GPU kernels are made of.
//
// A kernel is a struct of its arguments, which the core fills. Its body is its
// `GRADINE_DEVICE void operator()(const Thread&) const`, defined in a .cu file that only the back
// end compiles. If it has a member type `Shared`, the body takes a `Shared&` too: the block's
// shared memory, which starts uninitialised. With `WarpShared` in its place, each warp has its own.
//
// The warps of a kernel without `Shared` never meet, so a back end may run each as a block of its
// own. In one with `Shared`, the whole block must come to each shuffle and vote, so a back end may
// make them of barriers.
#pragma once

#include <gradine/dtype.h>

#include "backends/block.h"
#include "backends/high_product.h"
#include "backends/host_device.h"
#include "core/fault.h"
#include "core/index.h"

namespace gradine::gpu {

class Thread;

/// Enough blocks to fill the largest GPUs. Sums are split by this constant and never by the GPU at
/// hand, so their order is the same on every GPU.
inline constexpr Index kBusyBlocks = 1024;

/// The blocks that hold this many threads, or warps.
constexpr Index blocks_for(Index threads) { return ceil_div(threads, kThreads); }
constexpr Index blocks_for_warps(Index warps) { return ceil_div(warps, kWarps); }

/// Four elements of any type, which one vector instruction loads or stores in f32.
inline constexpr int kFloat4Size = 4;
template <class T>
using Float4 = std::array<T, kFloat4Size>;

/// How many of the elements from `first` to `end` fit in a float4.
constexpr int float4_count(Index first, Index end) {
  return static_cast<int>(std::clamp<Index>(end - first, 0, Index{kFloat4Size}));
}

/// log2 of the lanes that should share `items`, each of which takes every so many: the most, up to
/// a warp, of which no more than an eighth would idle.
constexpr int lane_bits_for(Index items) {
  int bits = 5;
  while (bits > 0 && 8 * items < 7 * round_up(items, Index{1} << bits)) --bits;
  return bits;
}

/// Floating elements that a kernel computes with as `T`. For `double` they are f64. For `float`
/// they are f32, f16 or bf16, which all threads branch on alike, so types do not multiply kernels.
template <class T>
struct Reals {
  void* data = nullptr;
  DType dtype = DType::f32;

  constexpr explicit operator bool() const { return data != nullptr; }
};

/// Divides any index by a constant with one multiplication, since a GPU has no integer divider
/// (Granlund and Montgomery, 1994).
class Divisor {
 public:
  Divisor() = default;
  /// 0 is taken as 1: there is then no index to divide.
  Divisor(Index value) : value_(std::max<Index>(value, 1)) {
    while ((std::uint64_t{1} << shift_) < static_cast<std::uint64_t>(value_)) ++shift_;
    const __uint128_t excess = (std::uint64_t{1} << shift_) - value_;
    magic_ = static_cast<std::uint64_t>((excess << 64) / value_) + 1;
    magic32_ = static_cast<std::uint32_t>((magic_ - 1) >> 32) + 1;
  }

  constexpr Index value() const { return value_; }

  constexpr Index quotient(Index index) const {
    const auto bits = static_cast<std::uint64_t>(index);
    return static_cast<Index>((high_product(bits, magic_) + bits) >> shift_);
  }

  /// Divides `index`, and returns the remainder: its innermost coordinate.
  constexpr Index peel(Index& index) const {
    const Index whole = index;
    index = quotient(whole);
    return whole - index * value_;
  }

  /// The same in a third of the instructions, for an index and a constant below 2³¹.
  constexpr int quotient32(int index) const {
    const auto bits = static_cast<std::uint32_t>(index);
    const auto high = static_cast<std::uint32_t>((std::uint64_t{bits} * magic32_) >> 32);
    return static_cast<int>((high + bits) >> shift_);
  }
  constexpr int peel32(int& index) const {
    const int whole = index;
    index = quotient32(whole);
    return whole - index * static_cast<int>(value_);
  }

 private:
  Index value_ = 1;
  std::uint64_t magic_ = 1;
  std::uint32_t magic32_ = 1;
  int shift_ = 0;
};

/// Loops over `N` strided tensors at once, the innermost first.
template <std::size_t N>
struct Nest {
  using Offsets = std::array<Index, N>;

  int loops = 0;
  Index count = 1;
  std::array<Divisor, kMaxRank> extents{};
  std::array<Offsets, kMaxRank> strides{};

  /// Each tensor's offset of the element at `position`, which is below `count`.
  constexpr Offsets offsets(Index position) const {
    Offsets sums{};
    for (int loop = 0; loop < loops; ++loop) {
      const Index index = loop + 1 < loops ? extents[loop].peel(position) : position;
      for (std::size_t i = 0; i < N; ++i) sums[i] += index * strides[loop][i];
    }
    return sums;
  }

  /// Adds an outer loop, or merges it with the outermost one if their strides are contiguous.
  void wrap(Index extent, const Offsets& steps) {
    count *= extent;
    if (extent == 1) return;
    bool continues = loops > 0;
    for (std::size_t i = 0; i < N && continues; ++i) {
      continues = steps[i] == strides[loops - 1][i] * extents[loops - 1].value();
    }
    if (continues) {
      extents[loops - 1] = extents[loops - 1].value() * extent;
    } else {
      extents[loops] = extent;
      strides[loops++] = steps;
    }
  }
};

}  // namespace gradine::gpu
