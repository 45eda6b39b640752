// OpenCL's built-in functions, as the SPIR-V translator knows them by their mangled names.
//
// Clang compiles the kernels in its HIP mode, which makes pointers generic and lets device code
// call `constexpr` functions. No HIP runtime is involved. This file comes before all others: the
// standard library's <cmath> then keeps its own overloads to the host, and passes ours on.
#pragma once
#pragma clang system_header

#define __device__ __attribute__((device))
#define __global__ __attribute__((global))
#define __host__ __attribute__((host))
#define __shared__ __attribute__((shared))

__device__ __attribute__((const)) unsigned long get_group_id(unsigned axis);
__device__ __attribute__((const)) unsigned long get_local_id(unsigned axis);
__device__ void barrier(unsigned fences);
// The host is never compiled, but `constexpr` functions are checked for it too.
__host__ __device__ __attribute__((const)) unsigned long mul_hi(unsigned long a, unsigned long b);

// These are SPIR-V's own, since the translator would confine OpenCL's to one work-group.
#define GRADINE_GLOBAL __attribute__((address_space(1)))
__device__ int __spirv_AtomicIAdd(GRADINE_GLOBAL int* at, int scope, int order, int term);
__device__ long __spirv_AtomicIAdd(GRADINE_GLOBAL long* at, int scope, int order, long term);
__device__ long __spirv_AtomicSMax(GRADINE_GLOBAL long* at, int scope, int order, long value);
__device__ int __spirv_AtomicCompareExchange(GRADINE_GLOBAL int* at, int scope, int order,
                                             int order_otherwise, int value, int expected);

__device__ inline void* memcpy(void* to, const void* from, unsigned long bytes) {
  return __builtin_memcpy(to, from, bytes);
}

// libstdc++'s `constexpr` functions name this for their checks at compile time.
namespace std {
__device__ inline void __glibcxx_assert_fail() {}
}  // namespace std

#define GRADINE_BUILTIN(name, floats, doubles)           \
  __device__ __attribute__((const)) float name floats;   \
  __device__ __attribute__((const)) double name doubles; \
  namespace std {                                        \
  using ::name;                                          \
  }
#define GRADINE_UNARY(name) GRADINE_BUILTIN(name, (float), (double))
#define GRADINE_BINARY(name) GRADINE_BUILTIN(name, (float, float), (double, double))
GRADINE_UNARY(ceil)
GRADINE_UNARY(cos)
GRADINE_UNARY(erf)
GRADINE_UNARY(erfc)
GRADINE_UNARY(exp)
GRADINE_UNARY(fabs)
GRADINE_UNARY(floor)
GRADINE_UNARY(log)
GRADINE_UNARY(log1p)
GRADINE_UNARY(rint)
GRADINE_UNARY(round)
GRADINE_UNARY(sin)
GRADINE_UNARY(sqrt)
GRADINE_UNARY(tanh)
GRADINE_UNARY(trunc)
GRADINE_BINARY(copysign)
GRADINE_BINARY(fmod)
GRADINE_BINARY(pow)
GRADINE_BUILTIN(fma, (float, float, float), (double, double, double))
#undef GRADINE_BINARY
#undef GRADINE_UNARY
#undef GRADINE_BUILTIN
