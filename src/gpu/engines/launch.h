// How a plan for a GPU gets its buffers and launches its kernels.
#pragma once

#include <typeinfo>

#include "core/device.h"
#include "core/geometry.h"
#include "gpu/engines/launch_batch.h"
#include "gpu/kernels/batched.h"
#include "runtime/array_of.h"

namespace gradine::gpu {

template <class Kernel>
const void* code_of(Device device) {
  return find_kernel(device, typeid(Kernel).name(), sizeof(Kernel));
}

/// Launches any number of blocks, in as many grids as that takes.
void enqueue(BackEnd& back_end, const void* kernel, const void* arguments, Index blocks,
             Stream stream);

/// Enqueues the launch, unless a `LaunchBatch` is recording.
void submit(BackEnd& back_end, const Launch& launch, Stream stream);

/// Adds the step that runs the kernel `make(run)` on `blocks` blocks of `kThreads`.
template <class Make>
void launch(Planner& plan, Index blocks, const Make& make) {
  using Kernel = std::invoke_result_t<Make, const Run&>;
  static_assert(std::is_trivially_copyable_v<Kernel> && sizeof(Kernel) <= 4000,
                "a launch copies up to 4 KB of arguments as bytes");
  if (blocks == 0) return;
  const void* batched = nullptr;
  if constexpr (Batchable<Kernel>) {
    static_assert(sizeof(Batched<Kernel>) == sizeof(LaunchTable) &&
                  sizeof(Kernel) % alignof(Index) == 0);
    batched = code_of<Batched<Kernel>>(plan.device());
  }
  plan.step([gpu = &back_end(plan.device()), code = code_of<Kernel>(plan.device()), batched, blocks,
             make](const Run& run) {
    // Zeros in the padding let a batch see that a launch is the same as last time.
    alignas(Kernel) std::array<std::byte, sizeof(Kernel)> arguments{};
    new (arguments.data()) Kernel(make(run));
    submit(*gpu, {code, batched, arguments, blocks}, run.context().stream);
  });
}

/// A fault that a kernel of this plan may report. The pattern has a `{}` for each value.
Fault fault(const Planner& plan, std::string_view pattern);

/// The type in which a kernel that computes in `T` accesses the buffer: its own if `Reals<T>`
/// supports that, and otherwise `T`. A sum that is to be accumulated into the buffer stays in `T`.
template <class T>
DType stored_type(const Buffer& buffer) {
  const bool is_short = is_floating(buffer.dtype()) && size_of(buffer.dtype()) == 2;
  return std::is_same_v<T, float> && is_short && !buffer.accumulates() ? buffer.dtype()
                                                                       : dtype_of<T>();
}

/// The buffer's layout, without its blocks if it has any.
inline Layout plain_layout(const Spec& spec) {
  return is_blocked(spec) ? Layout::ordered(memory_order(spec)) : spec.layout();
}

/// The buffer or a copy, such that `Reals<T>` can read it: in this layout, or at any strides.
template <class T>
Buffer readable(Planner& plan, const Buffer& buffer, const std::optional<Layout>& layout = {}) {
  return plan.converted(buffer, stored_type<T>(buffer), layout.value_or(plain_layout(buffer)));
}

/// The same for an output, which is written back after the last step.
template <class T>
Buffer writable(Planner& plan, std::size_t position, const std::optional<Layout>& layout = {}) {
  const Buffer output = plan.output(position);
  return plan.output(position, stored_type<T>(output), layout.value_or(plain_layout(output)));
}

/// An output that can be viewed at other shapes: itself, or a staging buffer if it is blocked.
template <class T>
Buffer unblocked_output(Planner& plan, std::size_t position) {
  const Buffer output = plan.output(position);
  return is_blocked(output) ? plan.output(position, stored_type<T>(output)) : output;
}

/// The kernel's view of a buffer from `readable` or `writable`. Null if that is left out or empty.
template <class T>
Reals<T> reals(const Run& run, const Buffer& buffer) {
  return {run.data<void>(buffer), buffer.dtype()};
}

}  // namespace gradine::gpu
