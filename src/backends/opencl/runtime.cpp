#include "backends/opencl/runtime.h"

#include <cstdlib>

#include "backends/block.h"

namespace gradine::gpu {
namespace {

template <class T>
T queue_info(cl_command_queue queue, cl_command_queue_info what) {
  return queried<T>(clGetCommandQueueInfo, queue, what);
}

Owned<cl_command_queue> retained(cl_command_queue queue) {
  check(clRetainCommandQueue(queue), "clRetainCommandQueue");
  return {queue, clReleaseCommandQueue};
}

void require_in_order(cl_command_queue queue) {
  const auto properties = queue_info<cl_command_queue_properties>(queue, CL_QUEUE_PROPERTIES);
  if ((properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE) != 0) {
    raise<InvalidArgument>("the queue runs its commands out of order");
  }
}

void prepare(const OpenclDevice& device) {
  if (!device.lacks().empty()) raise<Unsupported>("{}", device.describe());
  // By default PoCL miscompiles a loop that skips a barrier in some rounds, without a word. Only
  // this variable chooses its other method, continuation-based synchronisation.
  if (device.platform_name() == "Portable Computing Language")
    setenv("POCL_WORK_GROUP_METHOD", "cbs", 1);
}

}  // namespace

/// Command buffers are an extension, so a graph is the list of its commands. A replay saves their
/// planning and the upload of their arguments.
class OpenclRuntime::Recording final : public Graph {
 public:
  explicit Recording(OpenclRuntime& runtime) : runtime_(runtime) {}

  static void refuse(const char* what) {
    if (active != nullptr) raise<Unsupported>("a graph cannot {}", what);
  }

  bool replay(Stream stream) override {
    runtime_.submit(commands, stream);
    return true;
  }

  inline static thread_local Recording* active = nullptr;
  std::vector<Command> commands;

 private:
  OpenclRuntime& runtime_;
};

// A runtime is never destroyed, since tensors with static lifetime may outlive any destructor.
OpenclRuntime* OpenclRuntime::on_device(const OpenclDevice& device) {
  prepare(device);
  cl_device_id id = device.id();
  const cl_context_properties properties[] = {
      CL_CONTEXT_PLATFORM,
      reinterpret_cast<cl_context_properties>(device.info<cl_platform_id>(CL_DEVICE_PLATFORM)), 0};
  cl_int status = CL_SUCCESS;
  cl_context context = clCreateContext(properties, 1, &id, nullptr, nullptr, &status);
  check(status, "clCreateContext");
  cl_command_queue queue = clCreateCommandQueueWithProperties(context, id, nullptr, &status);
  check(status, "clCreateCommandQueueWithProperties");
  return new OpenclRuntime(device, context, queue);
}

OpenclRuntime* OpenclRuntime::on_queue(cl_command_queue queue) {
  if (queue == nullptr) raise<InvalidArgument>("the queue is null");
  require_in_order(queue);
  const OpenclDevice device(queue_info<cl_device_id>(queue, CL_QUEUE_DEVICE));
  prepare(device);
  return new OpenclRuntime(device, queue_info<cl_context>(queue, CL_QUEUE_CONTEXT),
                           retained(queue).release());
}

const void* OpenclRuntime::find_kernel(const char* type, std::size_t size) {
  const std::lock_guard lock(mutex_);
  if (const auto known = kernels_.find(type); known != kernels_.end()) return &known->second;
  const KernelModules* const modules = find_modules(type, size);
  if (modules == nullptr) return nullptr;
  module_for(device_, *modules);
  Kernel& kernel = kernels_[type];
  kernel.modules = modules;
  return &kernel;
}

cl_command_queue OpenclRuntime::queue_of(Stream stream) {
  cl_command_queue queue =
      stream != nullptr ? static_cast<cl_command_queue>(stream) : default_queue_;
  if (queues_.contains(queue)) return queue;
  if (queue_info<cl_context>(queue, CL_QUEUE_CONTEXT) != context_ ||
      queue_info<cl_device_id>(queue, CL_QUEUE_DEVICE) != device_.id()) {
    raise<InvalidArgument>(
        "the queue is not of the context and the device in use; see opencl::use_queue");
  }
  require_in_order(queue);
  queues_.emplace(queue, retained(queue));
  return queue;
}

void* OpenclRuntime::allocate(std::size_t bytes, Stream stream) {
  Recording::refuse("allocate");
  const std::lock_guard lock(mutex_);
  cl_command_queue queue = queue_of(stream);
  if (void* const block = pool_.reuse(bytes, queue)) return block;
  if (void* const block = pool_.is_bloated() ? nullptr : pool_.grow(bytes)) return block;
  finish_and_trim();
  void* const block = pool_.reuse(bytes, queue);
  return block != nullptr ? block : pool_.grow(bytes);
}

// NOLINTNEXTLINE(bugprone-exception-escape): the queue passed its checks when it allocated.
void OpenclRuntime::deallocate(void* memory, Stream stream) noexcept {
  const std::lock_guard lock(mutex_);
  pool_.deallocate(memory, queue_of(stream));
}

void OpenclRuntime::trim() {
  const std::lock_guard lock(mutex_);
  finish_and_trim();
}

void OpenclRuntime::finish_and_trim() {
  for (const auto& queue : queues_) check(clFinish(queue.first), "clFinish");
  pool_.trim();
  queues_.clear();
}

void* OpenclRuntime::allocate_pinned(std::size_t bytes) {
  return ::operator new(bytes, std::align_val_t{256});
}

std::shared_ptr<const void> OpenclRuntime::borrow(const void* memory) {
  std::unique_lock lock(mutex_);
  if (pool_.owns(memory)) return nullptr;
  pool_.borrow(memory);
  lock.unlock();
  return {memory, [this](const void* borrowed) {
            const std::lock_guard at_return(mutex_);
            pool_.give_back(borrowed);
          }};
}

void OpenclRuntime::submit(std::span<const Command> commands, Stream stream) {
  if (Recording* const graph = Recording::active) {
    graph->commands.insert(graph->commands.end(), commands.begin(), commands.end());
    return;
  }
  const std::lock_guard lock(mutex_);
  cl_command_queue queue = queue_of(stream);
  for (const Command& command : commands) command(queue);
  check(clFlush(queue), "clFlush");
}

void OpenclRuntime::copy(void* to, const void* from, std::size_t bytes, Stream stream) {
  const Command command = [=](cl_command_queue queue) {
    check(clEnqueueSVMMemcpy(queue, CL_FALSE, to, from, bytes, 0, nullptr, nullptr),
          "clEnqueueSVMMemcpy");
  };
  if (bytes > 0) submit({&command, 1}, stream);
}

void OpenclRuntime::zero(void* to, std::size_t bytes, Stream stream) {
  const Command command = [=](cl_command_queue queue) {
    const cl_uchar pattern = 0;
    check(clEnqueueSVMMemFill(queue, to, &pattern, 1, bytes, 0, nullptr, nullptr),
          "clEnqueueSVMMemFill");
  };
  if (bytes > 0) submit({&command, 1}, stream);
}

void* OpenclRuntime::mark(Stream stream) {
  Recording::refuse("be waited for");
  cl_event event = nullptr;
  const Command command = [&](cl_command_queue queue) {
    check(clEnqueueMarkerWithWaitList(queue, 0, nullptr, &event), "clEnqueueMarkerWithWaitList");
  };
  submit({&command, 1}, stream);
  return event;
}

void OpenclRuntime::wait(void* mark) {
  auto* const event = static_cast<cl_event>(mark);
  const Owned<cl_event> own(event, clReleaseEvent);
  check(clWaitForEvents(1, &event), "clWaitForEvents");
}

void OpenclRuntime::wait_for_all_streams() {
  std::vector<Owned<cl_command_queue>> queues;
  {
    const std::lock_guard lock(mutex_);
    for (const auto& queue : queues_) queues.push_back(retained(queue.first));
  }
  for (const auto& queue : queues) check(clFinish(queue.get()), "clFinish");
}

// The arguments go in a buffer, since a device need take only 1 KB of them by value.
void OpenclRuntime::launch(const void* kernel, const void* arguments, std::int64_t first,
                           std::int64_t blocks, Stream stream) {
  auto* const own = static_cast<Kernel*>(const_cast<void*>(kernel));
  std::call_once(own->is_built,
                 [&] { own->handle = build_kernel(context_, device_, *own->modules); });
  cl_int status = CL_SUCCESS;
  const std::shared_ptr buffer =
      Owned<cl_mem>(clCreateBuffer(context_, CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR,
                                   own->modules->size, const_cast<void*>(arguments), &status),
                    clReleaseMemObject);
  check(status, "clCreateBuffer");
  const Command command = [=, this](cl_command_queue queue) {
    enqueue_kernel(*own, buffer.get(), first, blocks, queue);
  };
  submit({&command, 1}, stream);
}

void OpenclRuntime::enqueue_kernel(Kernel& kernel, cl_mem arguments, cl_long first,
                                   std::size_t blocks, cl_command_queue queue) {
  cl_kernel handle = kernel.handle.get();
  if (kernel.pool_version != pool_.version()) {
    const std::vector<const void*> memory = pool_.reachable();
    if (!memory.empty()) {
      check(
          clSetKernelExecInfo(handle, CL_KERNEL_EXEC_INFO_SVM_PTRS, std::span(memory).size_bytes(),
                              static_cast<const void*>(memory.data())),
          "clSetKernelExecInfo");
    }
    kernel.pool_version = pool_.version();
  }
  check(clSetKernelArg(handle, 0, sizeof(cl_mem), static_cast<void*>(&arguments)),
        "clSetKernelArg");
  check(clSetKernelArg(handle, 1, sizeof(first), &first), "clSetKernelArg");
  const std::size_t items = blocks * kThreads;
  check(clEnqueueNDRangeKernel(queue, handle, 1, nullptr, &items, &kernel.modules->group_size, 0,
                               nullptr, nullptr),
        "clEnqueueNDRangeKernel");
}

std::unique_ptr<Graph> OpenclRuntime::capture(const std::function<void()>& enqueue) {
  auto graph = std::make_unique<Recording>(*this);
  const std::unique_ptr<Recording, void (*)(Recording*)> stop(
      graph.get(), [](Recording*) { Recording::active = nullptr; });
  Recording::active = graph.get();
  enqueue();
  return graph;
}

}  // namespace gradine::gpu
