#pragma once

#include <cerrno>
#include <system_error>

namespace gradine::platform {

/// The result of a call of the C library. If it is negative, throws what `errno` says.
template <class Result>
Result checked(Result result) {
  if (result < 0) throw std::system_error(errno, std::generic_category());
  return result;
}

}  // namespace gradine::platform
