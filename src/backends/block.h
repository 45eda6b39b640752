// The shape of a thread block, which is the same for every kernel and every back end.
#pragma once

namespace gradine::gpu {

/// Eight blocks of this many threads fill a multiprocessor.
inline constexpr int kThreads = 256;
/// The threads in a warp, and the warps in a block.
inline constexpr int kLanes = 32;
inline constexpr int kWarps = kThreads / kLanes;

/// The shared memory that a kernel's body takes, if any: the block's, or its warp's own.
template <class Kernel>
concept HasShared = requires { typename Kernel::Shared; };
template <class Kernel>
concept HasWarpShared = requires { typename Kernel::WarpShared; };

}  // namespace gradine::gpu
