// What soften.py calls in place of each instruction and function on f64, under LLVM's names.
#include "soft_f64.h"

namespace soft = gradine::gpu::soft_f64;
using soft::Bits;

extern "C" {

__device__ Bits soft_fadd(Bits a, Bits b) { return soft::add(a, b); }
__device__ Bits soft_fsub(Bits a, Bits b) { return soft::subtract(a, b); }
__device__ Bits soft_fmul(Bits a, Bits b) { return soft::multiply(a, b); }
__device__ Bits soft_fdiv(Bits a, Bits b) { return soft::divide(a, b); }
__device__ Bits soft_fneg(Bits a) { return soft::negate(a); }
__device__ int soft_fcmp(int orders, Bits a, Bits b) { return soft::compare(a, b) & orders; }

__device__ Bits soft_fpext(float value) { return soft::from_f32(value); }
__device__ float soft_fptrunc(Bits a) { return soft::to_f32(a); }
__device__ Bits soft_sitofp(std::int64_t value) { return soft::from_signed(value); }
__device__ Bits soft_uitofp(std::uint64_t value) { return soft::from_unsigned(value); }
__device__ std::uint64_t soft_fptoi(Bits a) { return soft::to_integer(a); }

__device__ Bits soft_fabs(Bits a) { return soft::fabs(a); }
__device__ Bits soft_copysign(Bits a, Bits b) { return soft::copysign(a, b); }
__device__ Bits soft_sqrt(Bits a) { return soft::sqrt(a); }
__device__ Bits soft_floor(Bits a) { return soft::floor(a); }
__device__ Bits soft_ceil(Bits a) { return soft::ceil(a); }
__device__ Bits soft_trunc(Bits a) { return soft::trunc(a); }
__device__ Bits soft_round(Bits a) { return soft::round(a); }
/// It rounds twice. Our kernels fuse for speed, and never rely on the exact product.
__device__ Bits soft_fma(Bits a, Bits b, Bits c) { return soft::add(soft::multiply(a, b), c); }
}
