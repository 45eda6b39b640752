#include "c/binding.h"

namespace test {
namespace {

TEST(CTensor, WrapsByTagAndDescribesItself) {
  const Sized<gradine_spec> blocked(
      {.shape = GRADINE_INTS(2, 5, 3, 3), .dtype = GRADINE_BF16, .layout = "nChw4c"});
  std::int64_t bytes = 0;
  ASSERT_TRUE(succeeded(gradine_spec_bytes(blocked, &bytes)));
  EXPECT_EQ(bytes, 2 * 8 * 3 * 3 * 2);

  std::vector<gr::BFloat16> memory(bytes / 2);
  gradine_tensor* tensor = nullptr;
  ASSERT_TRUE(succeeded(gradine_tensor_wrap(memory.data(), blocked, &tensor)));
  gradine_spec spec{.size = sizeof spec};
  ASSERT_TRUE(succeeded(gradine_tensor_spec(tensor, &spec)));
  EXPECT_STREQ(spec.layout, "nChw4c");
  EXPECT_EQ(spec.dtype, GRADINE_BF16);
  EXPECT_EQ(spec.device, GRADINE_CPU);
  EXPECT_TRUE(std::ranges::equal(spec.shape.values, c_ints({2, 5, 3, 3}).values));
  EXPECT_TRUE(std::ranges::equal(spec.strides.values, c_ints({72, 36, 12, 4}).values));
  EXPECT_TRUE(succeeded(gradine_spec_bytes(&spec, &bytes))) << "what comes out may go back in";
  void* data = nullptr;
  ASSERT_TRUE(succeeded(gradine_tensor_mutable_data(tensor, &data)));
  EXPECT_EQ(data, memory.data());
  gradine_tensor_destroy(tensor);
}

TEST(CTensor, WrapsByStrides) {
  const std::array<float, 6> memory{0, 1, 2, 3, 4, 5};
  const Handle x(gr::Tensor::wrap(&memory[2], {3, 2}, {-1, 3}));
  EXPECT_EQ(x.view().values(), (Values{2, 5, 1, 4, 0, 3}));
}

TEST(CTensor, KnowsEveryTypeAndDevice) {
  const std::array<std::pair<int, std::int64_t>, 8> widths{{{GRADINE_F32, 4},
                                                            {GRADINE_F64, 8},
                                                            {GRADINE_F16, 2},
                                                            {GRADINE_BF16, 2},
                                                            {GRADINE_I32, 4},
                                                            {GRADINE_I64, 8},
                                                            {GRADINE_U8, 1},
                                                            {GRADINE_BOOL, 1}}};
  for (const auto& [dtype, width] : widths) {
    std::int64_t bytes = 0;
    EXPECT_TRUE(succeeded(gradine_spec_bytes(Sized(gradine_spec{.dtype = dtype}), &bytes)));
    EXPECT_EQ(bytes, width);
  }

  float never_read = 0;
  gradine_tensor* tensor = nullptr;
  gradine_spec spec{.size = sizeof spec, .device = GRADINE_CUDA};
  ASSERT_TRUE(succeeded(gradine_tensor_wrap(&never_read, &spec, &tensor)));
  spec.device = GRADINE_CPU;
  EXPECT_TRUE(succeeded(gradine_tensor_spec(tensor, &spec)));
  EXPECT_EQ(spec.device, GRADINE_CUDA);
  gradine_tensor_destroy(tensor);
}

TEST(CTensor, ConstMemoryIsNeverWritten) {
  const float value = 1;
  const Handle constant(gr::Tensor::wrap(&value, {1}));
  void* data = nullptr;
  EXPECT_TRUE(refused(gradine_tensor_mutable_data(constant, &data), "not writable"));
  EXPECT_TRUE(refused(gradine_reorder(Handle(tensor({1}, {2})), constant, 0, nullptr),
                      "reorder: y is an output, but wraps const memory"));
}

TEST(CTensor, AKernelMakesADeferredOne) {
  const Handle x(tensor({1, 2, 2}, {1, 4, 3, 2}, "nwc"));
  const Handle y;
  const Handle positions;
  const Sized<gradine_max_pool_options> options({.kernel = GRADINE_INTS(2)});
  ASSERT_TRUE(succeeded(gradine_max_pool(x, y, positions, GRADINE_OVERWRITE, options, nullptr)));
  EXPECT_EQ(y.view().shape(), (gr::Shape{1, 2, 1}));
  EXPECT_EQ(y.view().values(), (Values{4, 3}));
  EXPECT_EQ(positions.view().dtype(), gr::DType::i32);
  EXPECT_EQ(positions.view().values(), (Values{1, 0}));

  ASSERT_TRUE(succeeded(gradine_max_pool(x, y, nullptr, GRADINE_ACCUMULATE, options, nullptr)));
  EXPECT_EQ(y.view().values(), (Values{8, 6}));
}

TEST(CTensor, ADeferredOneHasNothingToRead) {
  const Handle x(tensor({1, 1, 1}, {1}));
  const Handle deferred;
  const void* data = nullptr;
  EXPECT_TRUE(refused(gradine_tensor_data(deferred, &data), "tensor is deferred"));
  EXPECT_TRUE(refused(gradine_conv(x, x, deferred, Handle(), 0, nullptr, nullptr),
                      "conv: an input is deferred"));
  EXPECT_TRUE(
      refused(gradine_reorder(x, deferred, GRADINE_ACCUMULATE, nullptr), "reorder: y is deferred"));
  EXPECT_TRUE(refused(gradine_max_pool(x, deferred, deferred, 0, nullptr, nullptr),
                      "max_pool: y is also another output"));
  EXPECT_TRUE(refused(gradine_broadcast(x, deferred, 0, nullptr), "the shape of y"));
  EXPECT_FALSE(deferred.view());
}

TEST(CTensor, ABadSpecIsRefusedAndGivesNull) {
  const auto wrap = [](const gradine_spec& spec) {
    float data = 0;
    const Handle other;
    gradine_tensor* tensor = other;
    const gradine_status status = gradine_tensor_wrap(&data, Sized(spec), &tensor);
    EXPECT_EQ(tensor, nullptr);
    return status;
  };
  EXPECT_TRUE(refused(wrap({.dtype = 8}), "spec.dtype is 8, expected 0 to 7"));
  EXPECT_TRUE(refused(wrap({.device = -1}), "spec.device is -1"));
  EXPECT_TRUE(refused(wrap({.shape = {.count = 9}}), "spec.shape.count is 9"));
  EXPECT_TRUE(refused(wrap({.shape = {.values = {2, 3}}}), "spec.shape.count is 0, but more"));
  EXPECT_TRUE(refused(wrap({.shape = GRADINE_INTS(-1)}), "negative extent"));
  EXPECT_TRUE(refused(wrap({.layout = "nchx"}), "layout 'nchx'"));
  EXPECT_TRUE(
      refused(wrap({.shape = GRADINE_INTS(2, 3), .layout = "ba", .strides = GRADINE_INTS(3, 1)}),
              "spec.strides is [3, 1], but 2x3:ba has the strides [1, 2]"));
}

TEST(CTensor, NullPointersAreErrors) {
  const Handle x(tensor({1}, {1}));
  gradine_spec spec{.size = sizeof spec};
  gradine_tensor* made = nullptr;
  float value = 0;
  std::int64_t bytes = 0;
  void* data = nullptr;
  EXPECT_TRUE(refused(gradine_tensor_wrap(nullptr, &spec, &made), "scalar tensor is null"));
  EXPECT_TRUE(refused(gradine_tensor_wrap(&value, nullptr, &made), "spec is null"));
  EXPECT_TRUE(refused(gradine_tensor_wrap_const(&value, &spec, nullptr), "tensor is null"));
  EXPECT_TRUE(refused(gradine_tensor_create(nullptr, nullptr, &made), "spec is null"));
  EXPECT_TRUE(refused(gradine_tensor_create_deferred(nullptr), "tensor is null"));
  EXPECT_TRUE(refused(gradine_tensor_spec(x, nullptr), "spec is null"));
  EXPECT_TRUE(refused(gradine_tensor_spec(nullptr, &spec), "tensor is null"));
  EXPECT_TRUE(refused(gradine_tensor_data(x, nullptr), "data is null"));
  EXPECT_TRUE(refused(gradine_tensor_mutable_data(nullptr, &data), "tensor is null"));
  EXPECT_TRUE(refused(gradine_spec_bytes(nullptr, &bytes), "spec is null"));
  EXPECT_TRUE(refused(gradine_spec_bytes(&spec, nullptr), "bytes is null"));
  EXPECT_TRUE(refused(gradine_reorder(nullptr, x, 0, nullptr), "reorder: x is missing"));
  EXPECT_TRUE(refused(gradine_reorder(x, nullptr, 0, nullptr), "reorder: y is null"));
  gradine_tensor_destroy(nullptr);
}

}  // namespace
}  // namespace test
