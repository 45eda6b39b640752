// The back end on one OpenCL device.
#pragma once

#include <mutex>

#include "backends/opencl/programs.h"
#include "backends/opencl/svm_pool.h"
#include "core/back_end.h"

namespace gradine::gpu {

class OpenclRuntime final : public BackEnd {
 public:
  /// With a context and a default queue of its own, or with the caller's.
  static OpenclRuntime* on_device(const OpenclDevice& device);
  static OpenclRuntime* on_queue(cl_command_queue queue);

  cl_command_queue default_queue() const { return default_queue_; }
  /// As `Module::find_kernel`. The driver builds it at its first launch.
  const void* find_kernel(const char* type, std::size_t size);

  std::string_view name() const override { return "opencl"; }
  std::string describe() const override { return device_.describe(); }

  void* allocate(std::size_t bytes, Stream stream) override;
  void deallocate(void* memory, Stream stream) noexcept override;
  void trim() override;
  void* allocate_pinned(std::size_t bytes) override;
  /// That would take fine-grained shared memory, which many devices lack.
  bool kernels_reach_pinned() const override { return false; }
  std::shared_ptr<const void> borrow(const void* memory) override;

  void copy(void* to, const void* from, std::size_t bytes, Stream stream) override;
  void zero(void* to, std::size_t bytes, Stream stream) override;

  void* mark(Stream stream) override;
  void wait(void* mark) override;
  void wait_for_all_streams() override;

  /// Some drivers count work-items in 32 bits.
  std::int64_t max_blocks() const override { return 1 << 22; }
  void launch(const void* kernel, const void* arguments, std::int64_t first, std::int64_t blocks,
              Stream stream) override;
  std::unique_ptr<Graph> capture(const std::function<void()>& enqueue) override;

  Libraries* libraries() override { return nullptr; }

 private:
  using Command = std::function<void(cl_command_queue)>;
  class Recording;

  struct Kernel {
    const KernelModules* modules;
    std::once_flag is_built{};
    Owned<cl_kernel> handle{nullptr, clReleaseKernel};
    /// That of the pool, when the driver was last told what this kernel may reach.
    std::uint64_t pool_version = 0;
  };

  OpenclRuntime(const OpenclDevice& device, cl_context context, cl_command_queue queue)
      : device_(device), context_(context), default_queue_(queue), pool_(context) {}

  /// The stream's queue, which is checked and retained at its first use. It needs the lock.
  cl_command_queue queue_of(Stream stream);
  /// Enqueues the commands, or adds them to the graph that this thread is capturing.
  void submit(std::span<const Command> commands, Stream stream);
  void enqueue_kernel(Kernel& kernel, cl_mem arguments, cl_long first, std::size_t blocks,
                      cl_command_queue queue);
  void finish_and_trim();

  OpenclDevice device_;
  cl_context context_;
  cl_command_queue default_queue_;

  /// It guards what follows, and each kernel from the setting of its arguments to its launch.
  std::mutex mutex_;
  SvmPool pool_;
  std::map<cl_command_queue, Owned<cl_command_queue>> queues_;
  std::map<std::string, Kernel> kernels_;
};

}  // namespace gradine::gpu
