// What calls of cuBLAS and of cuDNN share.
#pragma once

#include <gradine/dtype.h>

#include <map>
#include <mutex>
#include <vector>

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

/// A cuBLAS or cuDNN handle for one stream of the current GPU, borrowed from a pool for one call.
/// cuBLAS is deterministic only if no handle serves two streams. Handles are slow to make, so the
/// pool never frees them.
template <class Handle, Handle (*kCreate)(Stream)>
class Borrowed {
 public:
  explicit Borrowed(Stream stream) : place_(current_device(), stream) {
    const std::lock_guard lock(shelf().mutex);
    std::vector<Handle>& idle = shelf().idle[place_];
    if (idle.empty()) idle.push_back(kCreate(stream));
    handle_ = idle.back();
    idle.pop_back();
  }
  Borrowed(const Borrowed&) = delete;
  Borrowed& operator=(const Borrowed&) = delete;
  ~Borrowed() {
    const std::lock_guard lock(shelf().mutex);
    shelf().idle[place_].push_back(handle_);
  }

  operator Handle() const { return handle_; }

 private:
  using Place = std::pair<int, Stream>;

  struct Shelf {
    std::mutex mutex;
    std::map<Place, std::vector<Handle>> idle;
  };

  static Shelf& shelf() {
    static auto* const instance = new Shelf;
    return *instance;
  }

  Place place_;
  Handle handle_;
};

}  // namespace gradine::gpu
