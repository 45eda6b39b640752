// What the layers above give the runtime. src/registry.cpp defines these constants.
#pragma once

#include "runtime/family.h"
#include "runtime/planner.h"

namespace gradine {

/// Those whose operators are listed.
extern const std::span<const Family* const> kFamilies;
/// The compiler's own operators, which are found by name but never listed.
extern const Family kFusedFamily;

extern const Engines kCpuEngines;
extern const Engines kGpuEngines;

}  // namespace gradine
