// What compiled hosts rely on. A struct may gain members at its end; nothing here may change.
#include <thread>
#include <utility>

#include "c/binding.h"

namespace test {
namespace {

/// The members lie in this order, with no padding before or between them.
template <class Struct, class... Members>
bool is_packed_as(Members Struct::*... members) {
  const Struct whole{};
  const auto* next = reinterpret_cast<const char*>(&whole);
  return ((std::exchange(next, next + sizeof(Members)) ==
               reinterpret_cast<const char*>(&(whole.*members)) &&
           (sizeof(Members) == 8 || std::is_same_v<Members, gradine_ints>)) &&
          ...);
}

template <class T, class... More>
bool is_conv_and(More T::*... more) {
  return is_packed_as(&T::size, &T::stride, &T::padding, &T::end_padding, &T::same_padding,
                      &T::dilation, more...);
}

template <class T, class... More>
bool is_pool_and(More T::*... more) {
  return is_packed_as(&T::size, &T::kernel, &T::stride, &T::padding, &T::end_padding,
                      &T::same_padding, more...);
}

template <class T, class... More>
bool is_region_and(More T::*... more) {
  return is_packed_as(&T::size, &T::output_size, &T::spatial_scale, more...);
}

TEST(CAbi, MembersStayWhereTheyAre) {
  static_assert(sizeof(gradine_ints) == 72 && offsetof(gradine_ints, count) == 64);
  using S = gradine_spec;
  EXPECT_TRUE(is_packed_as(&S::size, &S::shape, &S::dtype, &S::layout, &S::strides, &S::device));
  using C = gradine_context;
  EXPECT_TRUE(is_packed_as(&C::size, &C::threads, &C::precision, &C::device, &C::stream,
                           &C::parallel_for, &C::pool, &C::allocate, &C::deallocate, &C::heap));
  EXPECT_TRUE(is_packed_as(&gradine_permute_options::size, &gradine_permute_options::order));
  EXPECT_TRUE(is_packed_as(&gradine_nms_options::size, &gradine_nms_options::iou_threshold));

  EXPECT_TRUE(is_conv_and(&gradine_conv_options::groups));
  using T = gradine_conv_transpose_options;
  EXPECT_TRUE(is_conv_and(&T::groups, &T::output_padding));
  EXPECT_TRUE(is_conv_and<gradine_deform_conv_options>());

  using M = gradine_max_pool_options;
  EXPECT_TRUE(is_pool_and(&M::dilation, &M::round_up, &M::output_size, &M::ties));
  using A = gradine_avg_pool_options;
  EXPECT_TRUE(is_pool_and(&A::round_up, &A::output_size, &A::exclude_padding, &A::divisor));

  EXPECT_TRUE(is_region_and<gradine_roi_pool_options>());
  using R = gradine_roi_align_options;
  EXPECT_TRUE(is_region_and(&R::sampling_ratio, &R::aligned));
  EXPECT_TRUE(is_region_and(&gradine_ps_roi_align_options::sampling_ratio));
  using D = gradine_deform_roi_pool_options;
  EXPECT_TRUE(is_region_and(&D::sampling_ratio, &D::gamma));
  using P = gradine_deform_ps_roi_pool_options;
  EXPECT_TRUE(is_region_and(&P::group_size, &P::part_size, &P::sample_per_part, &P::trans_std));
}

TEST(CAbi, ConstantsKeepTheirValues) {
  const auto count_from_zero = [](const Values& values) {
    return values == ramp(std::ssize(values));
  };
  EXPECT_TRUE(count_from_zero({GRADINE_OK, GRADINE_INVALID_ARGUMENT, GRADINE_UNSUPPORTED,
                               GRADINE_OUT_OF_MEMORY, GRADINE_FAILED}));
  EXPECT_TRUE(count_from_zero({GRADINE_F32, GRADINE_F64, GRADINE_F16, GRADINE_BF16, GRADINE_I32,
                               GRADINE_I64, GRADINE_U8, GRADINE_BOOL}));
  EXPECT_TRUE(count_from_zero({GRADINE_PRECISION_NORMAL, GRADINE_PRECISION_HIGH,
                               GRADINE_PRECISION_F16, GRADINE_PRECISION_BF16}));
  EXPECT_TRUE(count_from_zero({GRADINE_CPU, GRADINE_CUDA, GRADINE_OPENCL}));
  EXPECT_TRUE(count_from_zero({GRADINE_TIES_FIRST, GRADINE_TIES_ALL}));
}

/// Averages 1, 2, 3, 4 into `y`.
gradine_status average(const gradine_avg_pool_options& options, gradine_tensor* y,
                       gradine_mode mode = GRADINE_OVERWRITE) {
  return gradine_avg_pool(Handle(tensor({1, 1, 4}, {1, 2, 3, 4})), y, mode, &options, nullptr);
}

TEST(CAbi, AShorterStructIsReadNoFurther) {
  const Handle y;
  ASSERT_TRUE(succeeded(average({.size = offsetof(gradine_avg_pool_options, divisor),
                                 .kernel = GRADINE_INTS(2),
                                 .divisor = 100},
                                y)));
  EXPECT_EQ(y.view().values(), (Values{1.5, 3.5}));
}

template <class Struct>
struct Newer {
  Struct known;
  std::int64_t added = 0;
};

TEST(CAbi, ALongerStructIsRefusedIfItUsesWhatIsNew) {
  Newer<gradine_avg_pool_options> newer{{.size = sizeof newer, .kernel = GRADINE_INTS(2)}};
  EXPECT_TRUE(succeeded(average(newer.known, Handle())));
  newer.added = std::int64_t{1} << 62;
  EXPECT_TRUE(refused(average(newer.known, Handle()), "avg_pool: options has a member set at byte",
                      GRADINE_UNSUPPORTED));
}

TEST(CAbi, AQueryFillsAStructOfAnyLength) {
  const Handle x(tensor({2}, {1, 2}));
  gradine_spec older{.size = offsetof(gradine_spec, device), .device = 77};
  ASSERT_TRUE(succeeded(gradine_tensor_spec(x, &older)));
  EXPECT_EQ(older.shape.values[0], 2);
  EXPECT_EQ(older.device, 77);

  Newer<gradine_spec> newer{{.size = sizeof newer}, 77};
  ASSERT_TRUE(succeeded(gradine_tensor_spec(x, &newer.known)));
  EXPECT_EQ(newer.known.size, sizeof newer);
  EXPECT_EQ(newer.added, 0);
}

TEST(CAbi, LikelySlipsAreRefusedBeforeAnythingIsWritten) {
  const Handle y(tensor({1, 1, 2}, {7, 7}));
  for (const std::size_t size : {std::size_t{0}, sizeof(void*), std::size_t{81}, SIZE_MAX - 7}) {
    EXPECT_TRUE(refused(average({.size = size, .kernel = GRADINE_INTS(2)}, y), "options.size is"));
  }
  gradine_avg_pool_options options{.size = sizeof options, .kernel = GRADINE_INTS(2)};
  EXPECT_TRUE(refused(average(options, y, GRADINE_ACCUMULATE_OUTPUT(1)),
                      "mode is 2, which names an output after the last, y"));
  options.padding = {{1}};
  EXPECT_TRUE(refused(average(options, y), "avg_pool: padding.count is 0, but more values"));
  options.padding = GRADINE_INTS(1);
  options.same_padding = 1;
  EXPECT_TRUE(refused(average(options, y), "same_padding is set"));
  EXPECT_TRUE(refused(
      gradine_max_pool(y, y, nullptr, 0, Sized(gradine_max_pool_options{.ties = 2}), nullptr),
      "ties is 2"));
  EXPECT_TRUE(refused(gradine_deform_roi_pool(y, y, y, y, 0, nullptr, nullptr), "gamma is 0"));
  EXPECT_TRUE(refused(gradine_deform_ps_roi_pool(y, y, y, y, nullptr, 0, nullptr, nullptr),
                      "trans_std is 0"));
  EXPECT_TRUE(refused(gradine_nms(y, y, y, nullptr, nullptr, nullptr), "has no default"));
  EXPECT_EQ(y.view().values(), (Values{7, 7}));
}

TEST(CAbi, EachThreadHasItsOwnMessage) {
  ASSERT_TRUE(refused(gradine_tensor_create_deferred(nullptr), "tensor is null"));
  std::thread([] {
    EXPECT_STREQ(gradine_last_error(), "");
    EXPECT_TRUE(refused(gradine_spec_bytes(nullptr, nullptr), "spec is null"));
  }).join();
  const Handle made_without_fault;
  EXPECT_STREQ(gradine_last_error(), "tensor is null");
}

TEST(CAbi, TellsItsVersion) { EXPECT_EQ(gradine_version(), gr::info().version); }

}  // namespace
}  // namespace test
