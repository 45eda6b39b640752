#include "gpu/engines/library.h"

#include "core/memory.h"

namespace gradine::gpu {

Aligned::Aligned(Device device, const Run& run, const Buffer& buffer, bool is_output)
    : back_end_(back_end(device)),
      own_(run.data<std::byte>(buffer)),
      bytes_(buffer.size_bytes()),
      stream_(run.context().stream) {
  if (reinterpret_cast<std::uintptr_t>(own_) % kLibraryAlignment == 0) return;
  copy_ = allocate(bytes_, run.context(), device);
  if (!is_output) back_end_.copy(copy_.get(), own_, bytes_, stream_);
}

void Aligned::write_back() const {
  if (copy_) back_end_.copy(own_, copy_.get(), bytes_, stream_);
}

Workspace PlannedWorkspace::in(const Run& run) const {
  void* start = run.data<void>(scratch_);
  auto available = static_cast<std::size_t>(scratch_.count());
  return {std::align(kWorkspaceAlignment, bytes_, start, available), bytes_};
}

}  // namespace gradine::gpu
