#include "c/status.h"

#include <array>
#include <cstdio>
#include <new>

namespace gradine::c {
namespace {

/// Not a string: a want of memory must be reported without any.
thread_local std::array<char, 1024> last_error{};

gradine_status report(gradine_status status, const char* message) noexcept {
  std::snprintf(last_error.data(), last_error.size(), "%s", message);
  return status;
}

}  // namespace

gradine_status report_exception() noexcept {
  try {
    throw;
  } catch (const InvalidArgument& error) {
    return report(GRADINE_INVALID_ARGUMENT, error.what());
  } catch (const Unsupported& error) {
    return report(GRADINE_UNSUPPORTED, error.what());
  } catch (const OutOfMemory& error) {
    return report(GRADINE_OUT_OF_MEMORY, error.what());
  } catch (const std::bad_alloc&) {
    return report(GRADINE_OUT_OF_MEMORY, "out of memory");
  } catch (const std::exception& error) {
    return report(GRADINE_FAILED, error.what());
  } catch (...) {
    return report(GRADINE_FAILED, "a callback threw an exception of unknown type");
  }
}

}  // namespace gradine::c

const char* gradine_last_error() { return gradine::c::last_error.data(); }

const char* gradine_version() { return GRADINE_VERSION; }
