#include "backends/opencl/programs.h"

#include <cxxabi.h>

#include <cstdlib>

#include "backends/opencl/program_cache.h"

namespace gradine::gpu {
namespace {

std::string demangled(const char* name) {
  const std::unique_ptr<char, void (*)(void*)> plain(
      abi::__cxa_demangle(name, nullptr, nullptr, nullptr), std::free);
  return plain ? plain.get() : name;
}

/// SPIR-V's numbers for them.
enum class Capability : std::uint8_t { float64 = 10, int64_atomics = 12 };

/// A module's capabilities follow its header, in two words each.
bool needs(Spirv module, Capability capability) {
  constexpr std::size_t kHeaderWords = 5;
  constexpr std::uint32_t kOpCapability = 2 << 16 | 17;
  for (std::size_t at = kHeaderWords; module[at] == kOpCapability; at += 2) {
    if (module[at + 1] == static_cast<std::uint32_t>(capability)) return true;
  }
  return false;
}

/// By default OpenCL lets an f32 quotient err by 2.5 units in the last place, and a root by 3.
const char* build_options(const OpenclDevice& device) {
  const auto f32 = device.info<cl_device_fp_config>(CL_DEVICE_SINGLE_FP_CONFIG);
  return (f32 & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0 ? "-cl-fp32-correctly-rounded-divide-sqrt"
                                                          : "";
}

bool builds(cl_program program, const OpenclDevice& device) {
  cl_device_id id = device.id();
  return program != nullptr &&
         clBuildProgram(program, 1, &id, build_options(device), nullptr, nullptr) == CL_SUCCESS;
}

Owned<cl_program> from_binary(cl_context context, cl_device_id device, const std::string& binary) {
  const std::size_t bytes = binary.size();
  const auto* data = reinterpret_cast<const unsigned char*>(binary.data());
  return {bytes > 0
              ? clCreateProgramWithBinary(context, 1, &device, &bytes, &data, nullptr, nullptr)
              : nullptr,
          clReleaseProgram};
}

/// Empty if the program is also for other devices, as in a caller's context.
std::string binary_of(cl_program program) {
  std::string binary(queried<std::size_t>(clGetProgramInfo, program, CL_PROGRAM_BINARY_SIZES),
                     '\0');
  char* data = binary.data();
  const bool is_given =
      !binary.empty() && clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof(data),
                                          static_cast<void*>(&data), nullptr) == CL_SUCCESS;
  return is_given ? binary : "";
}

Owned<cl_program> build_program(cl_context context, const OpenclDevice& device,
                                const KernelModules& modules) {
  const Spirv module = module_for(device, modules);
  const CachedProgram cached(
      device.describe() + device.info<std::string>(CL_DEVICE_VERSION) + build_options(device),
      modules.name, module);
  if (auto program = from_binary(context, device.id(), cached.read());
      builds(program.get(), device)) {
    return program;
  }
  cl_int status = CL_SUCCESS;
  Owned<cl_program> program(
      clCreateProgramWithIL(context, module.data(), module.size_bytes(), &status),
      clReleaseProgram);
  check(status, "clCreateProgramWithIL");
  if (!builds(program.get(), device)) {
    raise<Unsupported>("the driver cannot build the kernel {}: {}", modules.name,
                       queried<std::string>(clGetProgramBuildInfo, program.get(), device.id(),
                                            CL_PROGRAM_BUILD_LOG));
  }
  cached.write(binary_of(program.get()));
  return program;
}

}  // namespace

// A type mangles differently as a template's argument, so the plain names are compared.
const KernelModules* find_modules(const char* type, std::size_t size) {
  const std::string wanted = fmt::format("run_kernel<{},", demangled(type));
  for (const KernelModules& each : all_modules()) {
    if (each.size == size && demangled(each.symbol).find(wanted) != std::string::npos) return &each;
  }
  return nullptr;
}

Spirv module_for(const OpenclDevice& device, const KernelModules& modules) {
  const auto refuse = [&](std::string_view need) {
    raise<Unsupported>("{} lacks {}, which the kernel {} needs", device.name(), need, modules.name);
  };
  if (needs(modules.module, Capability::int64_atomics)) {
    for (const char* name : {"cl_khr_int64_base_atomics", "cl_khr_int64_extended_atomics"}) {
      if (!device.has_extension(name)) refuse(name);
    }
  }
  if (device.has_f64() || !needs(modules.module, Capability::float64)) return modules.module;
  if (modules.module_without_f64.empty()) refuse("f64");
  return modules.module_without_f64;
}

Owned<cl_kernel> build_kernel(cl_context context, const OpenclDevice& device,
                              const KernelModules& modules) {
  const Owned<cl_program> program = build_program(context, device, modules);
  cl_int status = CL_SUCCESS;
  Owned<cl_kernel> kernel(clCreateKernel(program.get(), modules.name, &status), clReleaseKernel);
  check(status, "clCreateKernel");

  const auto bytes = queried<cl_ulong>(clGetKernelWorkGroupInfo, kernel.get(), device.id(),
                                       CL_KERNEL_LOCAL_MEM_SIZE);
  if (bytes > device.info<cl_ulong>(CL_DEVICE_LOCAL_MEM_SIZE)) {
    raise<Unsupported>("{} lacks {} bytes of local memory, which the kernel {} needs",
                       device.name(), bytes, modules.name);
  }
  if (queried<std::size_t>(clGetKernelWorkGroupInfo, kernel.get(), device.id(),
                           CL_KERNEL_WORK_GROUP_SIZE) < modules.group_size) {
    raise<Unsupported>("{} lacks work-groups of {} for the kernel {}", device.name(),
                       modules.group_size, modules.name);
  }
  return kernel;
}

}  // namespace gradine::gpu
