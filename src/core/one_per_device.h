#pragma once

#include <atomic>
#include <mutex>

#include "core/devices.h"

namespace gradine {

/// Holds one `T(device)` for each device, made on first use. If that throws, the next use tries
/// again. None is ever destroyed, since tensors and plans may outlive any static destructor.
template <class T>
class OnePerDevice {
 public:
  static T& get(Device device) {
    if (T* const made = find(device)) return *made;
    const std::lock_guard lock(mutex_);
    if (find(device) == nullptr) slot(device) = new T(device);
    return *find(device);
  }

  /// Null if it has not been made.
  static T* find(Device device) { return slot(device); }

 private:
  static std::atomic<T*>& slot(Device device) {
    return slots_.at(static_cast<std::size_t>(device));
  }

  inline static std::mutex mutex_;
  inline static PerDevice<std::atomic<T*>> slots_{};
};

}  // namespace gradine
