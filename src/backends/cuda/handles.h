// What calls of cuBLAS and of cuDNN share.
#pragma once

#include <gradine/dtype.h>

#include <map>
#include <mutex>
#include <vector>

#include "backends/cuda/capture.h"
#include "backends/cuda/runtime.h"

namespace gradine::gpu {

/// Alpha and beta, which both libraries take as `double` for f64 and as `float` otherwise.
struct Factors {
  explicit Factors(DType dtype) {
    static constexpr double kWide[] = {1, 0};
    static constexpr float kNarrow[] = {1, 0};
    one = dtype == DType::f64 ? static_cast<const void*>(kWide) : kNarrow;
    zero = dtype == DType::f64 ? static_cast<const void*>(kWide + 1) : kNarrow + 1;
  }

  const void* one;
  const void* zero;
};

/// A cuBLAS or cuDNN handle of the current GPU, borrowed from a pool for one call, which sets its
/// stream. So a stream's first call finds the handle that planning made, even during a capture.
/// Handles are slow to make, and the pool never frees them.
template <class Handle, Handle (*kCreate)()>
class Borrowed {
 public:
  Borrowed() : device_(current_device()) {
    const std::lock_guard lock(shelf().mutex);
    std::vector<Handle>& idle = shelf().idle[device_];
    if (idle.empty()) {
      const RelaxedCapture relaxed;
      idle.push_back(kCreate());
    }
    handle_ = idle.back();
    idle.pop_back();
  }
  Borrowed(const Borrowed&) = delete;
  Borrowed& operator=(const Borrowed&) = delete;
  ~Borrowed() {
    const std::lock_guard lock(shelf().mutex);
    shelf().idle[device_].push_back(handle_);
  }

  operator Handle() const { return handle_; }

 private:
  struct Shelf {
    std::mutex mutex;
    std::map<int, std::vector<Handle>> idle;
  };

  static Shelf& shelf() {
    static auto* const instance = new Shelf;
    return *instance;
  }

  int device_;
  Handle handle_;
};

}  // namespace gradine::gpu
