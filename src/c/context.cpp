#include "c/structs.h"

namespace gradine::c {
namespace {

static_assert(GRADINE_ALIGNMENT == Allocator::kAlignment);

constexpr std::array kPrecisions{Precision::normal, Precision::high, Precision::f16,
                                 Precision::bf16, Precision::fast};

class CallersAllocator final : public Allocator {
 public:
  explicit CallersAllocator(const gradine_context& context) : context_(context) {}

  void* allocate(std::size_t bytes) override {
    void* const memory = context_.allocate(context_.heap, bytes);
    if (reinterpret_cast<std::uintptr_t>(memory) % kAlignment == 0) return memory;
    deallocate(memory, bytes);
    fail("context.allocate returned memory that is not aligned to {} bytes", +kAlignment);
  }

  void deallocate(void* memory, std::size_t bytes) noexcept override {
    context_.deallocate(context_.heap, memory, bytes);
  }

 private:
  gradine_context context_;
};

ParallelFor callers_pool(const gradine_context& context) {
  using Job = std::function<void(int)>;
  return [run = context.parallel_for, pool = context.pool](int count, const Job& job) {
    const gradine_job run_job = [](void* work, std::int32_t index) {
      (*static_cast<const Job*>(work))(index);
    };
    run(pool, count, run_job, const_cast<Job*>(&job));
  };
}

}  // namespace

Context to_context(const gradine_context* given) {
  const gradine_context from = read_struct(given, "context");
  require(from.threads >= 0 && from.threads <= Context::kMaxThreads,
          "context.threads is {}, expected 0 to {}", from.threads, Context::kMaxThreads);
  require((from.allocate == nullptr) == (from.deallocate == nullptr),
          "context has only one of allocate and deallocate, expected both or neither");

  Context context{.threads = static_cast<int>(from.threads),
                  .precision = to_enum(from.precision, kPrecisions, "context.precision"),
                  .device = to_enum(from.device, kDevices, "context.device"),
                  .stream = from.stream};
  if (from.parallel_for != nullptr) context.parallel_for = callers_pool(from);
  if (from.allocate != nullptr) context.allocator = std::make_shared<CallersAllocator>(from);
  return context;
}

}  // namespace gradine::c

void gradine_release_cached_memory() { gradine::release_cached_memory(); }
