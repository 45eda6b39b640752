#pragma once

#include <gradine/standard_library.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>

namespace gradine {

/// Where tensors live and kernels run. A build without a GPU's back end refuses that device.
enum class Device : std::uint8_t { cpu, cuda, opencl };

/// How exact results must be. docs/guarantees.md gives the error bounds.
enum class Precision : std::uint8_t {
  high,    ///< Direct algorithms only. Exact on small integers.
  normal,  ///< Any algorithm that stays within the bound, in the tensor's own type.
  f16,     ///< Results that the library makes are stored as f16. Sums are f32.
  bf16,    ///< Results that the library makes are stored as bf16. Sums are f32.
  fast,    ///< As `normal`, but f32 products may have 16-bit integer or TF32 factors.
};

/// The enumerator's name.
GRADINE_API std::string_view to_string(Device device);
GRADINE_API std::string_view to_string(Precision precision);

/// A source of memory for tensors and scratch. It may be called from several threads at once.
class GRADINE_API Allocator {
 public:
  static constexpr std::size_t kAlignment = 64;

  virtual ~Allocator() = default;
  /// Returns `bytes` (never 0) bytes aligned to `kAlignment`, or null if there are none.
  virtual void* allocate(std::size_t bytes) = 0;
  /// Takes back what `allocate` returned for the same number of bytes.
  virtual void deallocate(void* memory, std::size_t bytes) noexcept = 0;
};

/// Returns to the system the freed memory that the default allocator keeps for reuse.
GRADINE_API void release_cached_memory();

/// Calls `job(0)` to `job(count - 1)`, on any threads and in any order, and returns when all have
/// ended. `job` never throws, and never waits for another job.
using ParallelFor = std::function<void(int count, const std::function<void(int)>& job)>;

/// A kernel that was planned or run. The strings last until the observer returns.
struct Event {
  enum class Kind : std::uint8_t { plan, run };

  Kind kind = Kind::run;
  std::string_view problem;  ///< As `gradine check` and `gradine bench` take it.
  std::string_view implementation;
  double seconds = 0;
};

/// How a call runs. Only the precision and the device bear on its result.
struct Context {
  static constexpr int kMaxThreads = 1024;

  /// The most threads to use; 0 means one for each core, or `OMP_NUM_THREADS`.
  int threads = 0;
  /// The caller's own pool, which is given up to `threads` jobs at a time. With it, the library
  /// starts no thread.
  ParallelFor parallel_for{};
  /// Null means the default allocator, which keeps freed blocks for reuse.
  std::shared_ptr<Allocator> allocator{};
  Precision precision = Precision::normal;
  Device device = Device::cpu;
  /// The device's stream. The CPU has none.
  void* stream = nullptr;
  /// Hears of every kernel, on the calling thread.
  std::function<void(const Event&)> observer{};
};

}  // namespace gradine
