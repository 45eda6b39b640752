// A back end that runs the GPU kernels on the host. It is test equipment, and is not installed.
#include "core/back_end.h"

#include <gradine/error.h>

#include <cstring>
#include <memory>

#include "backends/kernel_table.h"
#include "backends/libraries.h"
#include "block.h"
#include "device.h"
#include "stream.h"
#include "trace.h"

namespace gradine::gpu::host_run {
namespace {

struct Mark {
  std::uint64_t work;
  Stream* stream;
};

void refuse_in_capture() {
  if (Capture::is_active()) throw Unsupported("host run: a graph holds only work for the device");
}

class HostGraph final : public Graph {
 public:
  explicit HostGraph(const Capture& capture) : work_(capture.work), kernels_(capture.kernels) {}

  bool replay(void* stream) override {
    for (const auto& work : work_) enqueue(work);
    if (auto* const own = static_cast<Stream*>(stream)) {
      own->kernels += kernels_;
      ++own->submissions;
    }
    return true;
  }

 private:
  std::vector<std::function<void()>> work_;
  int kernels_;
};

class HostRun final : public BackEnd {
 public:
  std::string_view name() const override { return "host-run"; }
  std::string describe() const override { return "no GPU: the tests' run of kernels on the host"; }

  void* allocate(std::size_t bytes, void* stream) override {
    refuse_in_capture();
    return host_run::allocate(bytes, static_cast<Stream*>(stream));
  }
  // NOLINTNEXTLINE(bugprone-exception-escape): freeing what was never allocated should end a test.
  void deallocate(void* memory, void* stream) noexcept override {
    host_run::deallocate(memory, static_cast<Stream*>(stream));
  }
  void trim() override {}
  void* allocate_pinned(std::size_t bytes) override {
    return ::operator new(bytes, std::align_val_t{kAlignment});
  }

  void copy(void* to, const void* from, std::size_t bytes, void* stream) override {
    if (!is_device_memory(to) && !is_device_memory(from)) {
      throw Error("host run: neither side of a copy is device memory");
    }
    const bool is_dry = stream != nullptr && static_cast<Stream*>(stream)->is_dry;
    enqueue([=] {
      is_dry && !is_device_memory(to) ? std::memset(to, 0, bytes) : std::memcpy(to, from, bytes);
    });
  }

  void zero(void* to, std::size_t bytes, void* /*stream*/) override {
    enqueue([=] { std::memset(to, 0, bytes); });
  }

  void* mark(void* stream) override {
    refuse_in_capture();
    return new Mark{enqueue({}), static_cast<Stream*>(stream)};
  }

  void wait(void* mark) override {
    const std::unique_ptr<Mark> own(static_cast<Mark*>(mark));
    if (finish(own->work) && own->stream != nullptr) ++own->stream->waits;
  }

  void wait_for_all_streams() override { finish(enqueue({})); }

  /// So few that small problems need several grids.
  std::int64_t max_blocks() const override { return 7; }

  void launch(const void* kernel, const void* arguments, Index first, Index blocks,
              void* stream) override {
    if (blocks < 1 || blocks > max_blocks()) throw Error("host run: the grid is out of range");
    const auto* const program = static_cast<const Program*>(kernel);
    const auto* const bytes = static_cast<const std::byte*>(arguments);
    auto* const own = static_cast<Stream*>(stream);
    const bool descending = own != nullptr && own->descending;
    Usage* const usage = own != nullptr ? own->usage : nullptr;
    auto work = [=, copy = std::vector(bytes, bytes + program->argument_bytes)] {
      for (Index i = 0; i < blocks; ++i) {
        const Index block = first + (descending ? blocks - 1 - i : i);
        const auto run = [&] { run_block(*program, copy.data(), block, descending); };
        usage != nullptr ? trace_block(*usage, run) : run();
      }
    };
    enqueue_kernel(own, std::move(work), first == 0);
  }

  std::unique_ptr<Graph> capture(const std::function<void()>& enqueue) override {
    Capture capture;
    enqueue();
    return std::make_unique<HostGraph>(capture);
  }

  Libraries* libraries() override { return &own_libraries(); }
};

}  // namespace
}  // namespace gradine::gpu::host_run

gradine::gpu::BackEnd& gradine::gpu::open_back_end() {
  static auto* const back_end = new host_run::HostRun;
  return *back_end;
}
