// What the library is made of. The runtime reaches the layers above it through this table alone.
#include "runtime/registry.h"

#include "compiler/fused/fused.h"
#include "cpu/engines/copy.h"
#include "cpu/engines/reduction.h"
#include "gpu/engines/copy.h"
#include "gpu/engines/reduction.h"
#include "ops/families.h"

namespace gradine {
namespace {

constexpr std::array kFamilies{
#define GRADINE_FAMILY(family) Family{family##_operators, gpu::family##_entries},
#include "ops/families.def"
#undef GRADINE_FAMILY
};

}  // namespace

constinit const Registry kRegistry{
    .families = kFamilies,
    .fused_operators = fused::operators,
    .fused_gpu_entries = fused::gpu_entries,
    .cpu_engines = {add_cpu_copy, add_cpu_constant, add_cpu_reduction<float>,
                    add_cpu_reduction<double>},
    .gpu_engines = {gpu::add_copy, gpu::add_constant, gpu::add_reduction<float>,
                    gpu::add_reduction<double>},
};

}  // namespace gradine
