// The back end on the CUDA runtime. Without a GPU it runs only against the tests' mock of that
// runtime, so it does little but forward and check.
#include <array>
#include <atomic>
#include <map>
#include <mutex>

#include "backends/block.h"
#include "backends/cuda/capture.h"
#include "backends/cuda/runtime.h"
#include "backends/kernel_table.h"
#include "backends/libraries.h"

namespace gradine::gpu {
namespace {

/// "13.0"
std::string dotted(int version) {
  return std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10);
}

int driver_version() {
  int version = 0;
  check(cudaDriverGetVersion(&version), "cudaDriverGetVersion");
  return version;
}

void require_gpu() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaErrorStubLibrary || (status != cudaSuccess && driver_version() == 0)) {
    throw Unsupported("cuda: there is no NVIDIA driver");
  }
  if (status == cudaErrorInsufficientDriver) {
    throw Unsupported("cuda: the NVIDIA driver is for CUDA " + dotted(driver_version()) +
                      ", but the back end needs " + dotted(CUDART_VERSION));
  }
  if (status == cudaErrorNoDevice || (status == cudaSuccess && count == 0)) {
    throw Unsupported("cuda: there is no GPU that the driver can see");
  }
  check(status, "cudaGetDeviceCount");
}

/// A default stream is that of the current GPU, so the memory's own GPU is made current meanwhile.
cudaError_t free_on_owner(void* memory, cudaStream_t stream) {
  cudaPointerAttributes attributes{};
  int current = 0;
  cudaError_t status = cudaPointerGetAttributes(&attributes, memory);
  if (status == cudaSuccess) status = cudaGetDevice(&current);
  if (status != cudaSuccess) return status;
  const bool is_elsewhere = attributes.type == cudaMemoryTypeDevice && attributes.device != current;
  if (!is_elsewhere) return cudaFreeAsync(memory, stream);
  status = cudaSetDevice(attributes.device);
  if (status == cudaSuccess) status = cudaFreeAsync(memory, stream);
  const cudaError_t restored = cudaSetDevice(current);
  return status == cudaSuccess ? restored : status;
}

class Runtime final : public BackEnd {
 public:
  std::string_view name() const override { return "cuda"; }

  std::string describe() const override {
    cudaDeviceProp gpu{};
    check(cudaGetDeviceProperties(&gpu, current_device()), "cudaGetDeviceProperties");
    return std::string(gpu.name) + " (sm_" + std::to_string(gpu.major * 10 + gpu.minor) + ", " +
           std::to_string(gpu.totalGlobalMem >> 20) + " MiB), driver for CUDA " +
           dotted(driver_version());
  }

  void* allocate(std::size_t bytes, Stream stream) override {
    refuse_in_capture("allocate");
    check(failed_free_.exchange(cudaSuccess), "cudaFreeAsync");
    void* memory = nullptr;
    const cudaError_t status = cudaMallocFromPoolAsync(&memory, bytes, pool(), native(stream));
    if (status == cudaErrorMemoryAllocation) {
      static_cast<void>(cudaGetLastError());
      return nullptr;
    }
    check(status, "cudaMallocFromPoolAsync");
    return memory;
  }

  /// A destructor cannot throw, so the next allocation does.
  void deallocate(void* memory, Stream stream) noexcept override {
    if (free_on_owner(memory, static_cast<cudaStream_t>(stream)) != cudaSuccess)
      failed_free_ = cudaGetLastError();
  }

  void trim() override {
    // Only frees that the host knows to have happened count.
    wait_for_all_streams();
    check(cudaMemPoolTrimTo(pool(), 0), "cudaMemPoolTrimTo");
  }

  /// With unified addressing, which every supported GPU has, kernels use the host's pointer.
  void* allocate_pinned(std::size_t bytes) override {
    const RelaxedCapture relaxed;
    void* memory = nullptr;
    check(cudaHostAlloc(&memory, bytes, cudaHostAllocPortable | cudaHostAllocMapped),
          "cudaHostAlloc");
    return memory;
  }

  void copy(void* to, const void* from, std::size_t bytes, Stream stream) override {
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, native(stream)), "cudaMemcpyAsync");
  }

  void zero(void* to, std::size_t bytes, Stream stream) override {
    check(cudaMemsetAsync(to, 0, bytes, native(stream)), "cudaMemsetAsync");
  }

  void* mark(Stream stream) override {
    refuse_in_capture("be waited for");
    cudaEvent_t event = nullptr;
    check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "cudaEventCreateWithFlags");
    check(cudaEventRecord(event, native(stream)), "cudaEventRecord");
    return event;
  }

  void wait(void* mark) override {
    check(cudaEventSynchronize(static_cast<cudaEvent_t>(mark)), "cudaEventSynchronize");
    check(cudaEventDestroy(static_cast<cudaEvent_t>(mark)), "cudaEventDestroy");
  }

  void wait_for_all_streams() override { check(cudaDeviceSynchronize(), "cudaDeviceSynchronize"); }

  std::int64_t max_blocks() const override { return INT32_MAX; }

  void launch(const void* kernel, const void* arguments, std::int64_t first, std::int64_t blocks,
              Stream stream) override {
    std::array<void*, 2> parameters{const_cast<void*>(arguments), &first};
    check(cudaLaunchKernel(kernel, dim3(static_cast<unsigned>(blocks)), dim3(kThreads),
                           parameters.data(), 0, native(stream)),
          "cudaLaunchKernel");
  }

  std::unique_ptr<Graph> capture(const std::function<void()>& enqueue) override {
    return capture_graph(enqueue);
  }

  Libraries* libraries() override { return &own_libraries(); }

 private:
  /// Our own for each GPU, since the default pool would give its memory back at every wait.
  cudaMemPool_t pool() {
    const int device = current_device();
    const std::lock_guard lock(mutex_);
    cudaMemPool_t& pool = pools_[device];
    if (pool != nullptr) return pool;
    const RelaxedCapture relaxed;
    cudaMemPoolProps properties{};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location.type = cudaMemLocationTypeDevice;
    properties.location.id = device;
    check(cudaMemPoolCreate(&pool, &properties), "cudaMemPoolCreate");
    std::uint64_t kept = UINT64_MAX;
    check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &kept),
          "cudaMemPoolSetAttribute");
    return pool;
  }

  std::mutex mutex_;
  std::map<int, cudaMemPool_t> pools_;
  std::atomic<cudaError_t> failed_free_ = cudaSuccess;
};

}  // namespace

BackEnd& open_back_end() {
  require_gpu();
  // Never destroyed, since tensors with static lifetime may outlive any destructor.
  static auto* const runtime = new Runtime;
  return *runtime;
}

}  // namespace gradine::gpu
