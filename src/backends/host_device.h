#pragma once

/// Marks a function that kernels call, and one that the host calls too. `constexpr` functions
/// need no mark.
#if defined(__CUDACC__) || defined(__HIP__)
#define GRADINE_DEVICE __device__
#define GRADINE_HOST_DEVICE __host__ __device__
#else
#define GRADINE_DEVICE
#define GRADINE_HOST_DEVICE
#endif
