// What the library is made of. The runtime reaches the layers above it through these alone.
#include "runtime/registry.h"

#include "compiler/fused/fused.h"
#include "cpu/engines/copy.h"
#include "cpu/engines/reduction.h"
#include "gpu/engines/copy.h"
#include "gpu/engines/reduction.h"
#include "ops/families.h"

namespace gradine {
namespace families {

template <const Family&... kUsed>
constexpr std::array<const Family*, sizeof...(kUsed)> kUses{&kUsed...};

#define GRADINE_FAMILY(family, ...) \
  constinit const Family family(family##_operators, gpu::family##_entries, kUses<__VA_ARGS__>);
#include "ops/families.def"
#undef GRADINE_FAMILY

constexpr std::array kAll{
#define GRADINE_FAMILY(family, ...) &family,
#include "ops/families.def"
#undef GRADINE_FAMILY
};

}  // namespace families

constinit const std::span<const Family* const> kFamilies = families::kAll;
constinit const Family kFusedFamily(fused::operators, fused::gpu_entries, families::kAll);

constinit const Engines kCpuEngines{add_cpu_copy, add_cpu_constant, add_cpu_reduction<float>,
                                    add_cpu_reduction<double>};
constinit const Engines kGpuEngines{gpu::add_copy, gpu::add_constant, gpu::add_reduction<float>,
                                    gpu::add_reduction<double>};

}  // namespace gradine
