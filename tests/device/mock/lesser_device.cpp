// Preloaded, this makes an OpenCL device as strict as a GPU with memory of its own, and as poor as
// LESSER_DEVICE says. PoCL alone would forgive what this refuses. With LESSER_DEVICE_LOG it tells
// of each build.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <set>
#include <span>
#include <string_view>
#include <vector>

#include "../opencl_loader.h"

namespace {

bool lacks(std::string_view feature) {
  const char* const list = std::getenv("LESSER_DEVICE");
  return list != nullptr && std::string_view(list).find(feature) != std::string_view::npos;
}

struct Memory {
  /// The start of the allocation that holds an address, or 0.
  cl_ulong allocation_of(cl_ulong address) const {
    const auto next = ends.upper_bound(address);
    return next != ends.begin() && address < std::prev(next)->second ? std::prev(next)->first : 0;
  }

  std::mutex mutex;
  /// Of each allocation, by its start.
  std::map<cl_ulong, cl_ulong> ends;
  /// The allocations that a buffer of arguments points into, and those that a kernel may reach.
  std::map<cl_mem, std::set<cl_ulong>> needed;
  std::map<cl_kernel, std::set<cl_ulong>> declared;
};

Memory& memory() {
  static auto* const all = new Memory;
  return *all;
}

std::set<cl_ulong> allocations_in(const void* data, std::size_t bytes) {
  std::vector<cl_ulong> words(bytes / sizeof(cl_ulong));
  std::memcpy(words.data(), data, std::span(words).size_bytes());
  std::set<cl_ulong> all;
  for (const cl_ulong word : words) all.insert(memory().allocation_of(word));
  all.erase(0);
  return all;
}

}  // namespace

#pragma GCC visibility push(default)
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info what, size_t bytes, void* value,
                       size_t* size) {
  const cl_int status = LOADERS(clGetDeviceInfo)(device, what, bytes, value, size);
  const bool is_hidden = (what == CL_DEVICE_DOUBLE_FP_CONFIG && lacks("f64")) ||
                         (what == CL_DEVICE_SVM_CAPABILITIES && lacks("svm")) ||
                         (what == CL_DEVICE_IL_VERSION && lacks("spirv")) ||
                         (what == CL_DEVICE_EXTENSIONS && lacks("extensions"));
  if (is_hidden && value != nullptr) std::memset(value, 0, bytes);
  return status;
}

cl_program clCreateProgramWithIL(cl_context context, const void* il, size_t bytes, cl_int* status) {
  if (std::getenv("LESSER_DEVICE_LOG") != nullptr)
    std::fputs("lesser device: a program from SPIR-V\n", stderr);
  const std::span words(static_cast<const cl_uint*>(il), bytes / sizeof(cl_uint));
  // OpTypeFloat, its name, and its width.
  const auto declares_f64 = [&](const cl_uint& word) {
    return word == (3 << 16 | 22) && (&word)[2] == 64;
  };
  if (lacks("f64") && std::ranges::any_of(words, declares_f64)) {
    *status = CL_INVALID_VALUE;
    return nullptr;
  }
  return LOADERS(clCreateProgramWithIL)(context, il, bytes, status);
}

void* clSVMAlloc(cl_context context, cl_svm_mem_flags flags, size_t bytes, cl_uint alignment) {
  if ((flags & CL_MEM_SVM_FINE_GRAIN_BUFFER) != 0) return nullptr;
  void* const start = LOADERS(clSVMAlloc)(context, flags, bytes, alignment);
  const std::lock_guard lock(memory().mutex);
  const auto address = reinterpret_cast<cl_ulong>(start);
  if (start != nullptr) memory().ends[address] = address + bytes;
  return start;
}

void clSVMFree(cl_context context, void* start) {
  const std::lock_guard lock(memory().mutex);
  memory().ends.erase(reinterpret_cast<cl_ulong>(start));
  LOADERS(clSVMFree)(context, start);
}

cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t bytes, void* data,
                      cl_int* status) {
  cl_mem buffer = LOADERS(clCreateBuffer)(context, flags, bytes, data, status);
  const std::lock_guard lock(memory().mutex);
  memory().needed[buffer] = allocations_in(data, bytes);
  return buffer;
}

cl_int clSetKernelExecInfo(cl_kernel kernel, cl_kernel_exec_info what, size_t bytes,
                           const void* value) {
  const std::lock_guard lock(memory().mutex);
  memory().declared[kernel] = allocations_in(value, bytes);
  return LOADERS(clSetKernelExecInfo)(kernel, what, bytes, value);
}

cl_int clSetKernelArg(cl_kernel kernel, cl_uint position, size_t bytes, const void* value) {
  const std::lock_guard lock(memory().mutex);
  if (position == 0 &&
      !std::ranges::includes(memory().declared[kernel],
                             memory().needed[*static_cast<const cl_mem*>(value)])) {
    return CL_INVALID_ARG_VALUE;
  }
  return LOADERS(clSetKernelArg)(kernel, position, bytes, value);
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
#pragma GCC visibility pop
