#include <cstring>
#include <thread>

#include "c/binding.h"

namespace test {
namespace {

/// A convolution that is large enough for several threads and needs scratch.
gradine_status convolve(gradine_tensor* y, const gradine_context* context) {
  return gradine_conv(Handle(random(gr::Spec({4, 16, 32, 32}))),
                      Handle(random(gr::Spec({16, 16, 3, 3}), 1)), nullptr, y, GRADINE_OVERWRITE,
                      nullptr, context);
}

struct CountingHeap {
  static void* allocate(void* heap, std::size_t bytes) {
    static_cast<CountingHeap*>(heap)->in_use += bytes;
    return std::memset(::operator new(bytes, std::align_val_t{GRADINE_ALIGNMENT}), 0xFF, bytes);
  }
  static void deallocate(void* heap, void* memory, std::size_t bytes) {
    static_cast<CountingHeap*>(heap)->in_use -= bytes;
    ::operator delete(memory, std::align_val_t{GRADINE_ALIGNMENT});
  }
  Sized<gradine_context> context() {
    return gradine_context{.allocate = allocate, .deallocate = deallocate, .heap = this};
  }

  std::size_t in_use = 0;
};

TEST(CContext, TheCallersPoolGivesTheSameBits) {
  const auto spawn = [](void* pool, std::int32_t count, gradine_job job, void* work) {
    static_cast<std::vector<int>*>(pool)->push_back(count);
    std::vector<std::jthread> threads(count);
    for (int i = 0; i < count; ++i) threads[i] = std::jthread(job, work, i);
  };
  std::vector<int> counts;
  const Handle alone;
  const Handle pooled;
  ASSERT_TRUE(succeeded(convolve(alone, Sized(gradine_context{.threads = 1}))));
  ASSERT_TRUE(succeeded(convolve(
      pooled, Sized(gradine_context{.threads = 3, .parallel_for = spawn, .pool = &counts}))));
  ASSERT_FALSE(counts.empty());
  EXPECT_EQ(std::ranges::max(counts), 3);
  EXPECT_EQ(pooled.view().values(), alone.view().values());
}

TEST(CContext, TheCallersAllocatorServesTensorsAndGetsAllBack) {
  CountingHeap heap;
  {
    const Handle y;
    ASSERT_TRUE(succeeded(convolve(y, heap.context())));
    EXPECT_EQ(heap.in_use, sizeof(float) * 4 * 16 * 30 * 30);
  }
  EXPECT_EQ(heap.in_use, 0U);

  gradine_tensor* made = nullptr;
  const Sized<gradine_spec> spec({.shape = GRADINE_INTS(5), .dtype = GRADINE_U8});
  ASSERT_TRUE(succeeded(gradine_tensor_create(spec, heap.context(), &made)));
  EXPECT_EQ(heap.in_use, 5U);
  const void* data = nullptr;
  ASSERT_TRUE(succeeded(gradine_tensor_data(made, &data)));
  EXPECT_EQ(std::count(static_cast<const char*>(data), static_cast<const char*>(data) + 5, 0), 5);
  gradine_tensor_destroy(made);
  EXPECT_EQ(heap.in_use, 0U);
}

TEST(CContext, AFaultyAllocatorGivesAStatus) {
  const auto with = [](void* (*allocate)(void*, std::size_t)) {
    const auto ignore = [](void*, void*, std::size_t) {};
    return convolve(Handle(), Sized(gradine_context{.allocate = allocate, .deallocate = ignore}));
  };
  alignas(GRADINE_ALIGNMENT) static std::array<char, 16> block;
  EXPECT_TRUE(refused(with([](void*, std::size_t) -> void* { return nullptr; }),
                      "could not allocate", GRADINE_OUT_OF_MEMORY));
  EXPECT_TRUE(refused(with([](void*, std::size_t) -> void* { return &block[8]; }),
                      "not aligned to 64 bytes"));
  EXPECT_TRUE(refused(with([](void*, std::size_t) -> void* { throw std::bad_alloc(); }),
                      "out of memory", GRADINE_OUT_OF_MEMORY));
  EXPECT_TRUE(refused(with([](void*, std::size_t) -> void* { throw std::logic_error("mine"); }),
                      "mine", GRADINE_FAILED));
  EXPECT_TRUE(
      refused(with([](void*, std::size_t) -> void* { throw 1; }), "unknown type", GRADINE_FAILED));
}

TEST(CContext, ReleasingCachedMemoryLeavesTensorsAlone) {
  const Handle y;
  ASSERT_TRUE(succeeded(convolve(y, nullptr)));
  const Values before = y.view().values();
  gradine_release_cached_memory();
  EXPECT_EQ(y.view().values(), before);
}

TEST(CContext, ThePrecisionChoosesTheTypeOfWhatIsMade) {
  const auto made_at = [](std::int64_t precision) {
    const Handle y;
    EXPECT_TRUE(
        succeeded(gradine_avg_pool(Handle(tensor({1, 1, 1}, {1})), y, GRADINE_OVERWRITE,
                                   Sized(gradine_avg_pool_options{.kernel = GRADINE_INTS(1)}),
                                   Sized(gradine_context{.precision = precision}))));
    return y.view().dtype();
  };
  EXPECT_EQ(made_at(GRADINE_PRECISION_NORMAL), gr::DType::f32);
  EXPECT_EQ(made_at(GRADINE_PRECISION_HIGH), gr::DType::f32);
  EXPECT_EQ(made_at(GRADINE_PRECISION_F16), gr::DType::f16);
  EXPECT_EQ(made_at(GRADINE_PRECISION_BF16), gr::DType::bf16);
}

TEST(CContext, CudaNeverRunsQuietlyOnTheCpu) {
  EXPECT_NE(convolve(Handle(), Sized(gradine_context{.device = GRADINE_CUDA})), GRADINE_OK);
  EXPECT_NE(std::strstr(gradine_last_error(), "cuda"), nullptr) << gradine_last_error();
}

TEST(CContext, BadMembersAreNamed) {
  const auto with = [](const gradine_context& context) {
    return convolve(Handle(), Sized(context));
  };
  EXPECT_TRUE(refused(with({.threads = std::int64_t{1} << 32}), "conv: context.threads is"));
  EXPECT_TRUE(refused(with({.precision = 5}), "context.precision is 5"));
  EXPECT_TRUE(refused(with({.device = 3}), "context.device is 3"));
  EXPECT_TRUE(refused(with({.allocate = CountingHeap::allocate}), "both or neither"));
}

}  // namespace
}  // namespace test
