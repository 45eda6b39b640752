#include <cmath>

#include "support/testing.h"

namespace test {
namespace {

using gr::DType;
using gr::Spec;

TEST(Layout, TagsGiveTheOffsetsThatTheyDescribe) {
  const auto offset = [](const char* tag) {
    return Spec({2, 10, 3, 5}, DType::f32, tag).offset({1, 6, 2, 4});
  };
  EXPECT_EQ(offset("nchw"), ((1 * 10 + 6) * 3 + 2) * 5 + 4);
  EXPECT_EQ(offset("nhwc"), ((1 * 3 + 2) * 5 + 4) * 10 + 6);
  EXPECT_EQ(offset("acdb"), offset("nhwc"));
  EXPECT_EQ(offset("hwio"), ((2 * 5 + 4) * 10 + 6) * 2 + 1);
  EXPECT_EQ(offset("nChw4c"), (((1 * 3 + 1) * 3 + 2) * 5 + 4) * 4 + 2);
  EXPECT_EQ(offset("Cnhw8c"), (((0 * 2 + 1) * 3 + 2) * 5 + 4) * 8 + 6);
  EXPECT_EQ(offset("OIhw4i8o"), (((1 * 3 + 2) * 5 + 4) * 4 + 2) * 8 + 1);
  EXPECT_EQ(offset("OIhw8o4i"), (((1 * 3 + 2) * 5 + 4) * 8 + 1) * 4 + 2);
}

TEST(Layout, PrintsAsItWasGiven) {
  for (const std::string tag :
       {"nc", "nwc", "nCdhw16c", "Cnhw4c", "gOIhw8i8o", "Goihw16g", "bca"}) {
    EXPECT_EQ(gr::Layout(tag).to_string(), tag);
  }
  EXPECT_EQ(to_string(Spec({2, 3}, DType::f16, {1, -2})), "2x3:@1,-2:f16");
}

TEST(Layout, RefusesBadTags) {
  for (const std::string tag : {"", "nchh", "nchx", "nChw", "nchw4c", "nChw4h", "nChw4", "NCHW",
                                "nChw4c4c", "nChw99999999999999999999c"}) {
    EXPECT_TRUE(fails([&] { static_cast<void>(gr::Layout(tag)); }, {"layout '" + tag + "'"}));
  }
  EXPECT_TRUE(fails([] { gr::Layout("nChw0c"); }, {"block has 0"}));
  EXPECT_TRUE(fails([] { gr::Layout("NC4HW4"); }, {"nChw4c", "Cnhw4c"}));
}

TEST(Spec, SizeIncludesPaddingAndGaps) {
  EXPECT_EQ(Spec({2, 17, 3, 3}, DType::f32, "nChw16c").size_bytes(), 2 * 32 * 9 * 4);
  EXPECT_EQ(Spec({2, 3}, DType::f16, {-10, 2}).size_bytes(), 15 * 2);
  EXPECT_EQ(Spec({0, 3}).size_bytes(), 0);
  EXPECT_EQ(Spec(gr::Shape()).count(), 1);
}

TEST(Spec, ComparesByWhereElementsLie) {
  EXPECT_EQ(Spec({2, 1, 3, 3}, DType::f32, "nhwc"), Spec({2, 1, 3, 3}));
  EXPECT_EQ(Spec({1, 3}, DType::f32, {999, 1}), Spec({1, 3}));
  EXPECT_NE(Spec({2, 2, 3, 3}, DType::f32, "nhwc"), Spec({2, 2, 3, 3}));
  EXPECT_NE(Spec(), Spec(gr::Shape()));
}

TEST(Spec, RefusesWhatCannotBe) {
  constexpr std::int64_t kHuge = std::int64_t{1} << 40;
  EXPECT_TRUE(fails([] { Spec({2, -3}); }, {"[2, -3]", "negative"}));
  EXPECT_TRUE(fails([] { Spec({kHuge, kHuge}); }, {"too large"}));
  EXPECT_TRUE(fails([] { Spec({kHuge, 0, kHuge}); }, {"too large"}));
  EXPECT_TRUE(fails([] { Spec({kHuge}, DType::f32, {kHuge}); }, {"too large"}));
  EXPECT_TRUE(fails([] { Spec({2, 3}, DType::f32, "nchw"); }, {"4 axes", "[2, 3]"}));
  EXPECT_TRUE(fails<gr::Unsupported>([] { gr::Dims::filled(9, 1); }, {"at most 8 axes"}));
}

TEST(Tensor, WrapsWithoutCopying) {
  std::array<float, 6> data{0, 1, 2, 3, 4, 5};
  const gr::Tensor backwards = gr::Tensor::wrap(&data[5], {2, 3}, {-1, -2});
  EXPECT_TRUE(near(backwards.values(), {5, 3, 1, 4, 2, 0}));
  *backwards.mutable_data<float>() = 9;
  EXPECT_EQ(data[5], 9);
}

TEST(Tensor, GuardsItsMemory) {
  const std::array<float, 2> data{};
  const gr::Tensor fixed = gr::Tensor::wrap(data.data(), {2});
  const auto* const odd = static_cast<const char*>(fixed.data()) + 1;
  EXPECT_TRUE(fails([&] { fixed.mutable_data(); }, {"not writable"}));
  EXPECT_TRUE(fails([&] { fixed.data<double>(); }, {"holds f32", "f64"}));
  EXPECT_TRUE(fails([&] { gr::Tensor::wrap(odd, Spec({1})); }, {"aligned to 4"}));
  EXPECT_TRUE(fails([] { gr::Tensor::wrap(static_cast<float*>(nullptr), {2}); }, {"null"}));
  EXPECT_TRUE(fails([] { tensor({3}, {1, 2}); }, {"2 values", "needs 3"}));
}

TEST(Float16, RoundsToNearestEven) {
  const std::vector<std::pair<double, int>> halves{
      {1, 0x3c00},           {-2, 0xc000},          {-0.0, 0x8000},
      {1 + 0x1p-11, 0x3c00}, {1 + 0x3p-11, 0x3c02}, {1 + 0x1p-11 + 0x1p-40, 0x3c01},
      {65519.9, 0x7bff},     {65520, 0x7c00},       {1e300, 0x7c00},
      {0x1p-24, 0x0001},     {0x1p-25, 0x0000},     {0x3p-25, 0x0002},
      {0x7ffp-25, 0x0400},   {1e-300, 0x0000},      {-INFINITY, 0xfc00}};
  for (const auto& [value, bits] : halves) EXPECT_EQ(gr::Half(value).bits, bits) << value;
  const std::vector<std::pair<double, int>> brains{
      {1, 0x3f80},      {1 + 0x1p-8, 0x3f80}, {1 + 0x3p-8, 0x3f82},
      {3.4e38, 0x7f80}, {0x1p-133, 0x0001},   {1 + 0x1p-8 + 0x1p-40, 0x3f81}};
  for (const auto& [value, bits] : brains) EXPECT_EQ(gr::BFloat16(value).bits, bits) << value;
  EXPECT_TRUE(std::isnan(static_cast<float>(gr::Half(NAN))));
  EXPECT_TRUE(std::isnan(static_cast<float>(gr::BFloat16(NAN))));
  EXPECT_EQ(static_cast<float>(gr::Half(0x3p-24)), 0x3p-24F);
  EXPECT_EQ(static_cast<float>(gr::Half(-65504)), -65504);
}

/// Has one block to give.
struct Miser : gr::Allocator {
  void* allocate(std::size_t bytes) override {
    return bytes <= block.size() && !std::exchange(lent, true) ? block.data() : nullptr;
  }
  void deallocate(void* /*memory*/, std::size_t /*bytes*/) noexcept override { lent = false; }

  alignas(kAlignment) std::array<std::byte, 256> block{};
  bool lent = false;
};

TEST(Allocator, TheCallersIsUsedAndMayRefuse) {
  const auto miser = std::make_shared<Miser>();
  const gr::Tensor x = random(Spec({8}));
  {
    const gr::Tensor y = gr::ops::relu(x, {}, {.allocator = miser});
    EXPECT_EQ(y.data(), miser->block.data());
    EXPECT_TRUE(
        fails<gr::OutOfMemory>([&] { gr::ops::relu(x, {}, {.allocator = miser}); }, {"32 bytes"}));
  }
  EXPECT_FALSE(miser->lent);
}

TEST(Allocator, TheDefaultKeepsFreedMemoryForReuse) {
  gr::release_cached_memory();
  constexpr std::int64_t kCount = 1 << 24;
  gr::Tensor::empty(Spec({kCount})).mutable_data<float>()[kCount / 2] = 42;
  // The system would hand back zeroed pages.
  EXPECT_EQ(gr::Tensor::empty(Spec({kCount - 5})).data<float>()[kCount / 2], 42);
  // A smaller tensor borrows the block, which comes back whole. A far smaller one does not.
  const void* const block = gr::Tensor::empty(Spec({kCount / 4 * 3})).data();
  EXPECT_NE(gr::Tensor::empty(Spec({kCount / 4})).data(), block);
  EXPECT_EQ(gr::Tensor::empty(Spec({kCount})).data(), block);
}

}  // namespace
}  // namespace test
