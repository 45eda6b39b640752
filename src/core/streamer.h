// Streams the results of kernels that know nothing of streaming.
#pragma once

#include <array>
#include <span>

#include "core/cache.h"

namespace gradine {

/// Memory that is about to be read. Null ones are skipped.
using NextInputs = std::span<const void* const>;

/// Streams `bytes`, and fetches as many of each upcoming input in step with them. Memory is
/// fastest when it is read and written at once.
inline void stream(const std::byte* from, std::byte* to, Index bytes, NextInputs upcoming) {
  constexpr Index kStep = 4 * kCacheLine;
  for (Index first = 0, end = kStep - past_line(to); first < bytes; first = end, end += kStep) {
    const Index size = std::min(end, bytes) - first;
    for (const void* const input : upcoming) {
      if (input != nullptr) prefetch(static_cast<const std::byte*>(input) + first, size);
    }
    stream(from + first, to + first, size);
  }
}

/// Collects pieces of an output in L1. Where they follow one another, even the lines that they
/// share are streamed. All has been written when it is destroyed.
class Streamer {
 public:
  static constexpr Index kMostBytes = 8 << 10;

  /// One that does not stream lets the pieces be written in place.
  explicit Streamer(bool streams) : streams_(streams) {}
  Streamer(const Streamer&) = delete;
  ~Streamer() { flush(size_, {}); }

  /// Where to put the `count` elements that belong at `to`, before the next call. `upcoming` are
  /// the inputs of this piece and of those that follow it.
  template <class T>
  T* room(T* to, Index count, NextInputs upcoming = {}) {
    auto* const target = reinterpret_cast<std::byte*>(to);
    const auto bytes = static_cast<Index>(count * sizeof(T));
    if (!streams_ || bytes > kMostBytes) return to;
    if (target != to_ + size_) {
      flush(size_, upcoming);
      to_ = target;
    } else if (size_ >= kDueBytes) {
      flush(size_ - past_line(target), upcoming);
    }
    size_ += bytes;
    return reinterpret_cast<T*>(&buffer_[size_ - bytes]);
  }

 private:
  static constexpr Index kDueBytes = 2 << 10;

  void flush(Index bytes, NextInputs upcoming) {
    stream(buffer_.data(), to_, bytes, upcoming);
    to_ += bytes;
    size_ -= bytes;
    if (size_ > 0) std::memcpy(buffer_.data(), &buffer_[bytes], kCacheLine);
  }

  bool streams_;
  /// The buffer holds `size_` bytes that belong at `to_`.
  std::byte* to_ = nullptr;
  Index size_ = 0;
  alignas(kCacheLine) std::array<std::byte, kDueBytes + kMostBytes + kCacheLine> buffer_;
};

}  // namespace gradine
