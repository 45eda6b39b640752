#include "backends/opencl/devices.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "backends/block.h"
#include "backends/known.h"
#include "core/devices.h"
#include "platform/environment.h"

namespace gradine::gpu {
namespace {

/// All that a function such as `clGetPlatformIDs` lists. An error means that there are none.
template <class Id, class List, class... Subject>
std::vector<Id> listed(List list, Subject... subject) {
  cl_uint count = 0;
  if (list(subject..., 0, nullptr, &count) != CL_SUCCESS) return {};
  std::vector<Id> ids(count);
  if (count > 0) check(list(subject..., count, ids.data(), nullptr), "listing devices");
  return ids;
}

std::optional<int> number_in_environment() {
  const char* const variable = known_back_end(Device::opencl).selection_variable;
  const std::string_view value = platform::environment(variable);
  if (value.empty()) return {};
  if (value.find_first_not_of("0123456789") != std::string_view::npos ||
      !platform::count_in(variable)) {
    raise<InvalidArgument>("{} is \"{}\", expected a number that `gradine info` lists", variable,
                           value);
  }
  return platform::count_in(variable);
}

}  // namespace

std::vector<OpenclDevice> OpenclDevice::all() {
  std::vector<OpenclDevice> devices;
  const auto platforms = listed<cl_platform_id>(clGetPlatformIDs);
  if (platforms.empty()) raise<Unsupported>("there is no driver");
  for (cl_platform_id platform : platforms) {
    for (cl_device_id id : listed<cl_device_id>(clGetDeviceIDs, platform, CL_DEVICE_TYPE_ALL)) {
      devices.emplace_back(id);
    }
  }
  if (devices.empty()) raise<Unsupported>("there is no device that a driver can see");
  return devices;
}

OpenclDevice OpenclDevice::chosen(std::optional<int> number) {
  if (!number) number = number_in_environment();
  const std::vector<OpenclDevice> devices = all();
  if (!number) {
    return std::ranges::max(devices, {}, [](const OpenclDevice& device) {
      return std::pair(device.lacks().empty(),
                       (device.info<cl_device_type>(CL_DEVICE_TYPE) & CL_DEVICE_TYPE_GPU) != 0);
    });
  }
  if (*number < 0 || *number >= std::ssize(devices)) {
    raise<Unsupported>("there is no device {}: the last is {}", *number, devices.size() - 1);
  }
  return devices[*number];
}

bool OpenclDevice::has_extension(std::string_view name) const {
  const std::string all = fmt::format(" {} ", info<std::string>(CL_DEVICE_EXTENSIONS));
  return all.find(fmt::format(" {} ", name)) != std::string::npos;
}

std::string OpenclDevice::platform_name() const {
  return queried<std::string>(clGetPlatformInfo, info<cl_platform_id>(CL_DEVICE_PLATFORM),
                              CL_PLATFORM_NAME);
}

std::string OpenclDevice::describe() const {
  const auto missing = lacks();
  return fmt::format("{} ({} MiB), {} {}{}{}", name(),
                     info<cl_ulong>(CL_DEVICE_GLOBAL_MEM_SIZE) >> 20, platform_name(),
                     info<std::string>(CL_DRIVER_VERSION), missing.empty() ? "" : ", lacks ",
                     fmt::join(missing, ", "));
}

std::vector<std::string_view> OpenclDevice::lacks() const {
  const auto version = info<std::string>(CL_DEVICE_VERSION);
  const bool is_full_profile = info<std::string>(CL_DEVICE_PROFILE) == "FULL_PROFILE";
  const auto f32 = info<cl_device_fp_config>(CL_DEVICE_SINGLE_FP_CONFIG);
  const auto memory = info<cl_device_svm_capabilities>(CL_DEVICE_SVM_CAPABILITIES);
  const std::pair<std::string_view, bool> needs[] = {
      {"OpenCL 2.1", version >= "OpenCL 2.1"},
      {"SPIR-V", info<std::string>(CL_DEVICE_IL_VERSION).find("SPIR-V") != std::string::npos},
      {"shared virtual memory", (memory & CL_DEVICE_SVM_COARSE_GRAIN_BUFFER) != 0},
      {"the generic address space",
       version.starts_with("OpenCL 2.") ||
           info<cl_bool>(CL_DEVICE_GENERIC_ADDRESS_SPACE_SUPPORT) != 0},
      {"atomics across work-groups",
       version.starts_with("OpenCL 2.") ||
           (info<cl_device_atomic_capabilities>(CL_DEVICE_ATOMIC_MEMORY_CAPABILITIES) &
            CL_DEVICE_ATOMIC_SCOPE_DEVICE) != 0},
      {"64-bit addresses", info<cl_uint>(CL_DEVICE_ADDRESS_BITS) == 64},
      {"64-bit integers", is_full_profile || has_extension("cles_khr_int64")},
      {"little-endian memory", info<cl_bool>(CL_DEVICE_ENDIAN_LITTLE) != 0},
      {"work-groups of 256", info<std::size_t>(CL_DEVICE_MAX_WORK_GROUP_SIZE) >= kThreads},
      {"infinities and NaN", (f32 & CL_FP_INF_NAN) != 0},
      {"rounding to nearest", (f32 & CL_FP_ROUND_TO_NEAREST) != 0},
  };
  std::vector<std::string_view> missing;
  for (const auto& [need, is_met] : needs) {
    if (!is_met) missing.push_back(need);
  }
  return missing;
}

}  // namespace gradine::gpu
