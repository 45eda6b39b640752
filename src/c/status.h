// Where exceptions end and statuses begin. What this folder exports beyond gradine/c.h is for
// models/, which is in another library.
#pragma once

#include <gradine/c.h>

#include <span>

#include "core/text.h"

namespace gradine::c {

/// The status of the exception that is being handled. Its message becomes the thread's.
GRADINE_API gradine_status report_exception() noexcept;

/// The body of every function that returns a status.
template <class Body>
gradine_status guarded(const Body& body) noexcept {
  try {
    body();
    return GRADINE_OK;
  } catch (...) {
    return report_exception();
  }
}

/// What a pointer points at that must not be null.
template <class T>
T& pointee(T* pointer, std::string_view name) {
  if (pointer == nullptr) fail("{} is null", name);
  return *pointer;
}

template <class T>
std::span<T> list_of(T* items, std::size_t count, std::string_view name) {
  return {count > 0 ? &pointee(items, name) : items, count};
}

}  // namespace gradine::c
