#include "runtime/isa.h"

#include <hwy/targets.h>

#include <cstdlib>

namespace gradine {
namespace {

Isa best_allowed() {
  const char* const name = std::getenv("GRADINE_MAX_ISA");
  if (name == nullptr || *name == '\0') return Isa::avx512;
  if (const auto isa = find_name<Isa>(name)) return *isa;
  fail("GRADINE_MAX_ISA is '{}', expected one of {}", name, join(kNames<Isa>, ", "));
}

std::vector<Isa> find_usable() {
  constexpr std::array<std::int64_t, 4> kTargets{HWY_AVX3, HWY_AVX2, HWY_NEON,
                                                 HWY_SCALAR | HWY_EMU128};
  const std::int64_t present = (hwy::SupportedTargets() | HWY_STATIC_TARGET) & HWY_TARGETS;
  std::vector<Isa> usable;
  for (auto isa = static_cast<std::size_t>(best_allowed()); isa < kTargets.size(); ++isa) {
    if ((present & kTargets[isa]) != 0) usable.push_back(static_cast<Isa>(isa));
  }
  require<Unsupported>(!usable.empty(), "GRADINE_MAX_ISA allows no instruction set of this build");
  return usable;
}

}  // namespace

std::span<const Isa> usable_isas() {
  static const std::vector<Isa> usable = find_usable();
  return usable;
}

}  // namespace gradine
