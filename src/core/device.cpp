#include "core/device.h"

#include <gradine/cuda.h>

#include <atomic>
#include <cstring>
#include <mutex>
#include <set>
#include <utility>

#include "core/geometry.h"
#include "core/text.h"

namespace gradine {
namespace gpu {
namespace {

/// A ring of pinned slots. A copy from pageable memory could wait for the stream; through the
/// ring, the host fills one slot while the device reads another.
class Staging {
 public:
  static Staging& instance() {
    static auto* const staging = new Staging;
    return *staging;
  }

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
    if (void* const mark = std::exchange(marks_[slot], nullptr)) back_end().wait(mark);
  }

  Index take() {
    finish(next_);
    return std::exchange(next_, (next_ + 1) % kSlots);
  }

  void copy(Index slot, void* to, const void* from, Index bytes, Stream stream) {
    back_end().copy(to, from, bytes, stream);
    marks_[slot] = back_end().mark(stream);
  }

  std::mutex mutex_;
  std::byte* memory_ = static_cast<std::byte*>(back_end().allocate_pinned(kSlots * kSlotBytes));
  /// Where the copy that last used each slot ends.
  std::array<void*, kSlots> marks_{};
  Index next_ = 0;
};

/// One record serves the process, as CUDA has one error state for all of a device's streams.
struct Faults {
  static Faults& instance() {
    static auto* const faults = new Faults;
    return *faults;
  }

  FaultRecord* record = new (back_end().allocate_pinned(sizeof(FaultRecord))) FaultRecord;
  std::mutex mutex;
  std::set<std::string> patterns;
};

}  // namespace

void upload(void* to, const void* from, Index bytes, Stream stream) {
  Staging::instance().upload(static_cast<std::byte*>(to), static_cast<const std::byte*>(from),
                             bytes, stream);
}

void download(void* to, const void* from, Index bytes, Stream stream) {
  Staging::instance().download(static_cast<std::byte*>(to), static_cast<const std::byte*>(from),
                               bytes, stream);
  throw_if_faulted();
}

Fault make_fault(const std::string& pattern) {
  Faults& faults = Faults::instance();
  const std::lock_guard lock(faults.mutex);
  return {faults.record, faults.patterns.insert(pattern).first->c_str()};
}

void throw_if_faulted() {
  Faults& faults = Faults::instance();
  const std::lock_guard lock(faults.mutex);
  const std::atomic_ref state(faults.record->state);
  if (state != FaultRecord::kWritten) return;
  const FaultRecord fault = *faults.record;
  state = FaultRecord::kNone;
  std::apply([&](auto... values) { fail(fault.pattern, values...); }, fault.values);
}

}  // namespace gpu

Tensor moved_to(Device device, const Tensor& tensor, const Context& context) {
  if (!tensor || tensor.device() == device) return tensor;
  Tensor copy = Tensor::empty(on_device(tensor, device), context);
  const Index lowest = lowest_offset(tensor) * size_of(tensor.dtype());
  (device == Device::cpu ? gpu::download : gpu::upload)(
      static_cast<std::byte*>(copy.mutable_data()) + lowest,
      static_cast<const std::byte*>(tensor.data()) + lowest, tensor.size_bytes(), context.stream);
  return copy;
}

void cuda::synchronize(const Context& context) {
  gpu::BackEnd& back_end = gpu::back_end();
  back_end.wait(back_end.mark(context.stream));
  gpu::throw_if_faulted();
}

std::string cuda::describe() { return gpu::back_end().describe(); }

}  // namespace gradine
