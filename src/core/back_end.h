// The contract between the core and a GPU's back end, which is a library that it loads on demand.
//
// The core checks, plans and works out every launch. A back end holds the kernels' code and
// forwards to its vendor's runtime, so it needs none of the core's symbols.
#pragma once

#include <gradine/api.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace gradine::gpu {

class Libraries;

/// `Context::stream`. Work on one stream happens in order, some time after the call that asks.
using Stream = void*;

/// Work that has been captured once, and is enqueued again with a single call.
class Graph {
 public:
  virtual ~Graph() = default;
  /// False, with nothing enqueued, if the caller is capturing that stream in a graph of its own.
  [[nodiscard]] virtual bool replay(Stream stream) = 0;
};

/// Functions throw `Error` if the runtime fails. They act on the calling thread's current GPU.
class BackEnd {
 public:
  /// What follows the colon in the names of its implementations.
  virtual std::string_view name() const = 0;
  /// The GPU's model, and the versions of what drives it.
  virtual std::string describe() const = 0;

  /// Pooled memory, aligned to 256 bytes, for work that `stream` gets from now on; or null.
  virtual void* allocate(std::size_t bytes, Stream stream) = 0;
  /// The memory is reused once the stream has come this far. Any GPU may be the current one.
  virtual void deallocate(void* memory, Stream stream) noexcept = 0;
  /// Returns to the system what the pool holds unused.
  virtual void trim() = 0;
  /// Host memory that copies reach directly, aligned likewise. It is never freed.
  virtual void* allocate_pinned(std::size_t bytes) = 0;
  virtual bool kernels_reach_pinned() const { return true; }
  /// Lets kernels reach device memory that the caller has allocated, for as long as the result
  /// lives. It is null where that takes nothing.
  virtual std::shared_ptr<const void> borrow(const void* /*memory*/) { return nullptr; }

  /// Each side is device memory or pinned.
  virtual void copy(void* to, const void* from, std::size_t bytes, Stream stream) = 0;
  virtual void zero(void* to, std::size_t bytes, Stream stream) = 0;

  /// Records an event at the end of the stream. Pass it once to `wait`, which blocks until then.
  virtual void* mark(Stream stream) = 0;
  virtual void wait(void* mark) = 0;
  virtual void wait_for_all_streams() = 0;

  /// The most blocks in one launch.
  virtual std::int64_t max_blocks() const = 0;
  /// Runs `blocks` blocks, numbered from `first`. The arguments are copied at once.
  virtual void launch(const void* kernel, const void* arguments, std::int64_t first,
                      std::int64_t blocks, Stream stream) = 0;

  /// Calls `enqueue`, and captures the work that it gives this thread's streams, which is not run.
  /// Meanwhile `allocate` and `mark` throw `Unsupported`, since a replay could not repeat them.
  virtual std::unique_ptr<Graph> capture(const std::function<void()>& enqueue) = 0;

  /// Null if there are none, and our own kernels multiply and convolve.
  virtual Libraries* libraries() = 0;

 protected:
  ~BackEnd() = default;
};

/// What a back end's library holds.
struct Module {
  /// Gradine's version. The core reads no further unless it is its own.
  const char* version;
  /// Starts the driver. Throws `Unsupported` if there is no driver or no GPU.
  BackEnd& (*open)();
  /// What `BackEnd::launch` takes for the kernel whose struct has this mangled name and size, or
  /// null if there is none. Throws `Unsupported` if the GPU cannot run it.
  const void* (*find_kernel)(const char* type, std::size_t size);
  /// What the device's public header needs beyond `BackEnd`, if anything.
  const void* own_functions = nullptr;
};

}  // namespace gradine::gpu

/// A back end's only export. The number changes with the contract.
extern "C" GRADINE_API const gradine::gpu::Module* gradine_back_end_3();
