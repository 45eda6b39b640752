#include "compiler/replay.h"

#include <utility>

#include "core/device.h"

namespace gradine::graph {

Replay::Replay(const Ir& ir, const std::vector<Device>& devices)
    : stream_(ir.calls.front().run_context().stream) {
  const auto is_plain = [&](const Call& call) {
    const Context& context = call.run_context();
    return context.stream == stream_ && !context.observer && !context.allocator;
  };
  if (std::ranges::count(devices, devices.front()) == std::ssize(devices) &&
      std::ranges::all_of(ir.calls, is_plain)) {
    device_ = devices.front();
  }
}

bool Replay::run(const std::function<void()>& enqueue) {
  if (!is_gpu(device_) || !std::exchange(has_run_, true)) return false;
  if (!graph_) {
    try {
      graph_ = gpu::back_end(device_).capture(enqueue);
    } catch (const InvalidArgument&) {
      throw;  // An earlier kernel's fault, which is thrown only once.
    } catch (const Error&) {
      // A call transfers or allocates, or the driver refuses. Nothing has run, and a failure that
      // is not the capture's own comes again when the caller runs the calls.
      device_ = Device::cpu;
      return false;
    }
  }
  gpu::throw_if_faulted(device_);
  return graph_->replay(stream_);
}

void Replay::forget() {
  has_run_ = false;
  graph_.reset();
}

}  // namespace gradine::graph
