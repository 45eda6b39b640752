#include "core/device.h"

#include <atomic>
#include <cstring>
#include <mutex>
#include <set>
#include <utility>

#include "core/geometry.h"
#include "core/one_per_device.h"
#include "core/text.h"

namespace gradine {
namespace gpu {
namespace {

/// A ring of pinned slots. A copy from pageable memory could wait for the stream; through the
/// ring, the host fills one slot while the device reads another.
class Staging {
 public:
  explicit Staging(Device device)
      : back_end_(back_end(device)),
        memory_(static_cast<std::byte*>(back_end_.allocate_pinned(kSlots * kSlotBytes))) {}

  void upload(std::byte* to, const std::byte* from, Index bytes, Stream stream) {
    const std::lock_guard lock(mutex_);
    for (Index done = 0; done < bytes; done += kSlotBytes) {
      const Index size = std::min(kSlotBytes, bytes - done);
      const Index slot = take();
      std::memcpy(memory_of(slot), from + done, size);
      copy(slot, to + done, memory_of(slot), size, stream);
    }
  }

  void download(std::byte* to, const std::byte* from, Index bytes, Stream stream) {
    const std::lock_guard lock(mutex_);
    for (Index round = 0; round < bytes; round += kSlots * kSlotBytes) {
      const Index end = std::min(bytes, round + kSlots * kSlotBytes);
      Index oldest = next_;
      for (Index done = round; done < end; done += kSlotBytes) {
        const Index slot = take();
        copy(slot, memory_of(slot), from + done, std::min(kSlotBytes, end - done), stream);
      }
      for (Index done = round; done < end; done += kSlotBytes, oldest = (oldest + 1) % kSlots) {
        finish(oldest);
        std::memcpy(to + done, memory_of(oldest), std::min(kSlotBytes, end - done));
      }
    }
  }

 private:
  /// A megabyte takes 40 microseconds over PCIe 4, several times the cost of asking for a copy.
  static constexpr Index kSlotBytes = 1 << 20;
  static constexpr Index kSlots = 16;

  std::byte* memory_of(Index slot) const { return memory_ + slot * kSlotBytes; }

  void finish(Index slot) {
    if (void* const mark = std::exchange(marks_[slot], nullptr)) back_end_.wait(mark);
  }

  Index take() {
    finish(next_);
    return std::exchange(next_, (next_ + 1) % kSlots);
  }

  void copy(Index slot, void* to, const void* from, Index bytes, Stream stream) {
    back_end_.copy(to, from, bytes, stream);
    marks_[slot] = back_end_.mark(stream);
  }

  BackEnd& back_end_;
  std::byte* memory_;
  std::mutex mutex_;
  /// Where the copy that last used each slot ends.
  std::array<void*, kSlots> marks_{};
  Index next_ = 0;
};

/// One record serves all of a device's streams, as a driver's own error state does.
class Faults {
 public:
  explicit Faults(Device device)
      : back_end_(back_end(device)),
        record_(new(back_end_.allocate_pinned(sizeof(FaultRecord))) FaultRecord) {}

  Fault make(const std::string& pattern) {
    const std::lock_guard lock(mutex_);
    if (on_device_ == nullptr && !back_end_.kernels_reach_pinned()) {
      on_device_ = static_cast<FaultRecord*>(back_end_.allocate(sizeof(FaultRecord), nullptr));
      require<OutOfMemory>(on_device_ != nullptr, "out of memory on the GPU");
      clear_on_device(nullptr);
    }
    return {on_device_ != nullptr ? on_device_ : record_, patterns_.insert(pattern).first->c_str()};
  }

  void throw_if_seen() {
    const std::lock_guard lock(mutex_);
    throw_if_written();
  }

  /// Call it after a wait for the stream.
  void throw_if_any(Stream stream) {
    const std::lock_guard lock(mutex_);
    if (on_device_ != nullptr) {
      back_end_.copy(record_, on_device_, sizeof(FaultRecord), stream);
      back_end_.wait(back_end_.mark(stream));
      if (record_->written != record_->taken) clear_on_device(stream);
    }
    throw_if_written();
  }

 private:
  void clear_on_device(Stream stream) {
    back_end_.zero(on_device_, sizeof(FaultRecord), stream);
    back_end_.wait(back_end_.mark(stream));
  }

  void throw_if_written() {
    const std::int32_t written = std::atomic_ref(record_->written);
    if (written == record_->taken) return;
    const char* const pattern = record_->pattern;
    const auto values = record_->values;
    std::atomic_ref(record_->taken).store(written);
    std::apply([&](auto... each) { fail(pattern, each...); }, values);
  }

  BackEnd& back_end_;
  FaultRecord* record_;
  /// What kernels write if they do not reach `record_`, which is then a copy of it.
  FaultRecord* on_device_ = nullptr;
  std::mutex mutex_;
  std::set<std::string> patterns_;
};

}  // namespace

void upload(Device device, void* to, const void* from, Index bytes, Stream stream) {
  OnePerDevice<Staging>::get(device).upload(static_cast<std::byte*>(to),
                                            static_cast<const std::byte*>(from), bytes, stream);
}

void download(Device device, void* to, const void* from, Index bytes, Stream stream) {
  OnePerDevice<Staging>::get(device).download(static_cast<std::byte*>(to),
                                              static_cast<const std::byte*>(from), bytes, stream);
  OnePerDevice<Faults>::get(device).throw_if_any(stream);
}

Fault make_fault(Device device, const std::string& pattern) {
  return OnePerDevice<Faults>::get(device).make(pattern);
}

void throw_if_faulted(Device device) { OnePerDevice<Faults>::get(device).throw_if_seen(); }

std::shared_ptr<const void> borrowed(Device device, const void* memory,
                                     std::shared_ptr<const void> owner) {
  // Wrapping starts no driver. Whoever has memory that must be lent has opened the back end for it.
  BackEnd* const opened = loaded_back_end(device);
  std::shared_ptr<const void> loan =
      opened != nullptr && memory != nullptr ? opened->borrow(memory) : nullptr;
  if (!loan) return owner;
  // The loan ends first.
  return std::make_shared<std::array<std::shared_ptr<const void>, 2>>(
      std::array{std::move(owner), std::move(loan)});
}

void synchronize(Device device, Stream stream) {
  BackEnd& own = back_end(device);
  own.wait(own.mark(stream));
  OnePerDevice<Faults>::get(device).throw_if_any(stream);
}

}  // namespace gpu

Tensor moved_to(Device device, const Tensor& tensor, const Context& context) {
  if (!tensor || tensor.device() == device) return tensor;
  const bool uploads = is_gpu(device);
  // Between two kinds of GPU, the bytes pass through the host.
  if (uploads && is_gpu(tensor.device())) {
    return moved_to(device, moved_to(Device::cpu, tensor), context);
  }
  Tensor copy = Tensor::empty(on_device(tensor, device), context);
  const Index lowest = lowest_offset(tensor) * size_of(tensor.dtype());
  (uploads ? gpu::upload : gpu::download)(
      uploads ? device : tensor.device(), static_cast<std::byte*>(copy.mutable_data()) + lowest,
      static_cast<const std::byte*>(tensor.data()) + lowest, tensor.size_bytes(), context.stream);
  return copy;
}

}  // namespace gradine
