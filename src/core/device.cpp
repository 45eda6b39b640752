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
struct Faults {
  explicit Faults(Device device)
      : record(new(back_end(device).allocate_pinned(sizeof(FaultRecord))) FaultRecord) {}

  FaultRecord* record;
  std::mutex mutex;
  std::set<std::string> patterns;
};

}  // namespace

void upload(Device device, void* to, const void* from, Index bytes, Stream stream) {
  OnePerDevice<Staging>::get(device).upload(static_cast<std::byte*>(to),
                                            static_cast<const std::byte*>(from), bytes, stream);
}

void download(Device device, void* to, const void* from, Index bytes, Stream stream) {
  OnePerDevice<Staging>::get(device).download(static_cast<std::byte*>(to),
                                              static_cast<const std::byte*>(from), bytes, stream);
  throw_if_faulted(device);
}

Fault make_fault(Device device, const std::string& pattern) {
  Faults& faults = OnePerDevice<Faults>::get(device);
  const std::lock_guard lock(faults.mutex);
  return {faults.record, faults.patterns.insert(pattern).first->c_str()};
}

void throw_if_faulted(Device device) {
  Faults& faults = OnePerDevice<Faults>::get(device);
  const std::lock_guard lock(faults.mutex);
  FaultRecord& record = *faults.record;
  const std::int32_t written = std::atomic_ref(record.written);
  if (written == record.taken) return;
  const char* const pattern = record.pattern;
  const auto values = record.values;
  std::atomic_ref(record.taken).store(written);
  std::apply([&](auto... each) { fail(pattern, each...); }, values);
}

void synchronize(Device device, Stream stream) {
  BackEnd& own = back_end(device);
  own.wait(own.mark(stream));
  throw_if_faulted(device);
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
