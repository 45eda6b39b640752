// What all calls of OpenCL share.
#pragma once

// Every function that is called is in OpenCL 2.1. Later headers add the queries for what became
// optional.
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <fmt/format.h>
#include <gradine/error.h>

#include <memory>
#include <string>
#include <type_traits>

namespace gradine::gpu {

template <class Exception, class... Arguments>
[[noreturn]] void raise(fmt::format_string<Arguments...> pattern, Arguments&&... arguments) {
  throw Exception("opencl: " + fmt::format(pattern, std::forward<Arguments>(arguments)...));
}

inline void check(cl_int status, const char* call) {
  if (status == CL_MEM_OBJECT_ALLOCATION_FAILURE || status == CL_OUT_OF_HOST_MEMORY) {
    raise<OutOfMemory>("{}: out of memory", call);
  }
  if (status != CL_SUCCESS) raise<Error>("{} failed with status {}", call, status);
}

/// One reference to an OpenCL object.
template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, cl_int (*)(Handle)>;

/// What a function such as `clGetDeviceInfo` says of `subject`, or nothing if the driver does not
/// know the query.
template <class T, class Query, class... Subject>
T queried(Query query, Subject... subject) {
  T value{};
  if constexpr (std::is_same_v<T, std::string>) {
    std::size_t bytes = 0;
    query(subject..., 0, nullptr, &bytes);
    value.resize(bytes);
    query(subject..., bytes, value.data(), nullptr);
    return value.c_str();  // NOLINT(readability-redundant-string-cstr): this drops the final null.
  } else {
    // NOLINTNEXTLINE(bugprone-sizeof-expression)
    query(subject..., sizeof(T), static_cast<void*>(&value), nullptr);
    return value;
  }
}

}  // namespace gradine::gpu
