#include "platform/cpu.h"

#include <gradine/error.h>
#include <hwy/detect_targets.h>

#include <algorithm>
#include <sstream>

#include "platform/environment.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace gradine::platform {
namespace {

std::size_t best_allowed_isa() {
  const std::string name(environment("GRADINE_MAX_ISA"));
  if (name.empty()) return 0;
  const auto* const found = std::ranges::find(kIsaNames, name);
  if (found != kIsaNames.end()) return found - kIsaNames.begin();
  throw InvalidArgument("GRADINE_MAX_ISA is '" + name +
                        "', expected one of avx512, avx2, neon, scalar");
}

/// Those of Highway's targets that this CPU and system can run. Highway's own function for this is
/// all that would need its library beside its headers.
std::int64_t supported_targets() {
  std::int64_t targets = HWY_STATIC_TARGET | HWY_SCALAR | HWY_EMU128;
#if defined(__x86_64__)
  __builtin_cpu_init();
  if (__builtin_cpu_supports("x86-64-v3")) targets |= HWY_AVX2;
  if (__builtin_cpu_supports("x86-64-v4")) targets |= HWY_AVX3;
#elif defined(__aarch64__)
  targets |= HWY_NEON;
#endif
  return targets;
}

std::vector<Isa> detect_isas() {
  constexpr std::array<std::int64_t, kIsaNames.size()> kTargets{HWY_AVX3, HWY_AVX2, HWY_NEON,
                                                                HWY_SCALAR | HWY_EMU128};
  const std::int64_t present = supported_targets() & HWY_TARGETS;
  std::vector<Isa> isas;
  for (std::size_t isa = best_allowed_isa(); isa < kTargets.size(); ++isa) {
    if ((present & kTargets[isa]) != 0) isas.push_back(static_cast<Isa>(isa));
  }
  if (isas.empty()) throw Unsupported("GRADINE_MAX_ISA allows no instruction set of this build");
  return isas;
}

Cpu detect() {
  Cpu found{.isas = detect_isas()};
#ifdef __x86_64__
  // CPUID tells of AMX even if the system has not enabled it. The compiler's builtin does not.
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx);
  const bool has_amx = (edx >> 22 & 1) != 0;
  found.bf16_dot = found.isas.front() == Isa::avx512 && __builtin_cpu_supports("avx512bf16");
  found.fast_bf16 = found.bf16_dot && !has_amx;
  found.avx512_vnni = __builtin_cpu_supports("avx512vnni");
  __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx);
  found.avx_vnni = (eax >> 4 & 1) != 0;
  found.fast_int16 = found.isas.front() <= Isa::avx2 && !__builtin_cpu_is("amdfam15h") &&
                     !__builtin_cpu_is("amdfam17h");
  found.few_line_buffers = __builtin_cpu_is("intel");
#endif
  return found;
}

/// Applies one setting of `GRADINE_CPU`. An instruction can be taken away, but not given.
void override_trait(Cpu& described, const std::string& setting) {
  if (setting == "bf16_dot=0") {
    described.bf16_dot = false;
  } else if (setting == "fast_bf16=0" || setting == "fast_bf16=1") {
    described.fast_bf16 = setting.ends_with('1');
  } else if (setting == "vnni=0") {
    described.avx512_vnni = described.avx_vnni = false;
  } else if (setting == "fast_int16=0" || setting == "fast_int16=1") {
    described.fast_int16 = setting.ends_with('1');
  } else if (setting == "few_line_buffers=0" || setting == "few_line_buffers=1") {
    described.few_line_buffers = setting.ends_with('1');
  } else {
    throw InvalidArgument("GRADINE_CPU has '" + setting +
                          "', expected bf16_dot=0, vnni=0, fast_bf16=0|1, fast_int16=0|1 or "
                          "few_line_buffers=0|1");
  }
}

Cpu describe() {
  Cpu described = detect();
  std::istringstream settings{std::string(environment("GRADINE_CPU"))};
  for (std::string setting; std::getline(settings, setting, ',');) {
    override_trait(described, setting);
  }
  return described;
}

}  // namespace

const Cpu& cpu() {
  // Never destroyed, since the destructor of a static object may still call a kernel.
  static const Cpu& described = *new Cpu(describe());
  return described;
}

}  // namespace gradine::platform
