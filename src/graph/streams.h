#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <set>

namespace gradine::graph {

/// The streams of random numbers that the dropouts on one state hold, so that no two share a mask.
class Streams : public std::enable_shared_from_this<Streams> {
 public:
  /// The lowest number that nobody holds. It is free again when the last copy of the result goes.
  std::shared_ptr<const std::int64_t> take() {
    auto number = std::make_unique<std::int64_t>(lowest_free());
    return {number.release(), [streams = shared_from_this()](const std::int64_t* held) {
              const std::unique_ptr<const std::int64_t> owned(held);
              const std::lock_guard lock(streams->mutex_);
              streams->returned_.insert(*held);
            }};
  }

 private:
  std::int64_t lowest_free() {
    const std::lock_guard lock(mutex_);
    return returned_.empty() ? next_++ : returned_.extract(returned_.begin()).value();
  }

  std::mutex mutex_;
  std::int64_t next_ = 0;
  std::set<std::int64_t> returned_;
};

}  // namespace gradine::graph
