// The devices of all platforms, what each lacks, and the choice of one.
#pragma once

#include <optional>
#include <vector>

#include "backends/opencl/api.h"

namespace gradine::gpu {

class OpenclDevice {
 public:
  explicit OpenclDevice(cl_device_id id) : id_(id) {}

  /// Throws `Unsupported` if there is none.
  static std::vector<OpenclDevice> all();
  /// That one of `all()`, or else the one that the environment names, or else the first GPU that
  /// lacks nothing, or any other such device.
  static OpenclDevice chosen(std::optional<int> number);

  cl_device_id id() const { return id_; }

  template <class T>
  T info(cl_device_info what) const {
    return queried<T>(clGetDeviceInfo, id_, what);
  }
  bool has_extension(std::string_view name) const;
  bool has_f64() const { return info<cl_device_fp_config>(CL_DEVICE_DOUBLE_FP_CONFIG) != 0; }

  std::string name() const { return info<std::string>(CL_DEVICE_NAME); }
  std::string platform_name() const;
  /// Its name and its driver, and what it lacks.
  std::string describe() const;
  /// Of what all kernels need.
  std::vector<std::string_view> lacks() const;

 private:
  cl_device_id id_;
};

}  // namespace gradine::gpu
