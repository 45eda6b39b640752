// Where exceptions end and statuses begin.
#pragma once

#include <gradine/c.h>

#include "core/text.h"

namespace gradine::c {

/// The status of the exception that is being handled. Its message becomes the thread's.
gradine_status report_exception() noexcept;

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

}  // namespace gradine::c
