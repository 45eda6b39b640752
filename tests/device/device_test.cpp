// Tensors, transfers, streams and faults on a GPU. These need --device.
#include <map>

#include "device/device_fixture.h"
#include "support/property.h"

namespace test {
namespace {

using gr::Device;
using gr::DType;
using gr::Spec;

using GpuDevice = OnDevice;

TEST_F(GpuDevice, TransfersConvertBetweenAnyLayoutsAndTypes) {
  for_all(60, [](Draw& draw) {
    const gr::Shape shape = draw.dims(static_cast<int>(draw.between(0, 4)), 1, 9);
    const Spec from = draw.spec(shape, draw.dtype());
    gr::Output to = draw.output(shape, draw.dtype());
    const bool up = draw.one_in(2);
    to.device = up ? device() : Device::cpu;
    EXPECT_TRUE(agrees(gr::Problem{"reorder", {up ? from : on_device(from)}, {to}}));
  });
}

TEST_F(GpuDevice, TransfersMoreThanThePinnedMemoryHolds) {
  std::vector<std::int32_t> sent((40 << 20) / sizeof(std::int32_t) + 3);
  for (std::size_t i = 0; i < sent.size(); ++i) sent[i] = static_cast<std::int32_t>(i);
  std::vector<std::int32_t> spoilt = sent;
  const gr::Tensor host = gr::Tensor::wrap(spoilt.data(), {std::ssize(sent)});
  const gr::Tensor there = gr::ops::reorder(host, on_device(host));
  // The upload has returned, so it must not read the host's memory any more.
  std::ranges::fill(spoilt, -1);
  gr::ops::reorder(there, host);
  EXPECT_TRUE(spoilt == sent);
}

TEST_F(GpuDevice, RoundsOnceAndToNearestEven) {
  for (const DType narrow : {DType::f16, DType::bf16}) {
    const double unit = narrow == DType::f16 ? 0x1p-10 : 0x1p-7;
    // Ties, and numbers that rounding to f32 first would make ties.
    const Values hard{1 + unit / 2,
                      1 + 3 * unit / 2,
                      1 + unit / 2 + 0x1p-40,
                      -1 - 3 * unit / 2 + 0x1p-40,
                      65519.999999,
                      65520,
                      0x1p-25 + 0x1p-60,
                      1e-300,
                      1e300,
                      kNan};
    for (const DType wide : {DType::f32, DType::f64}) {
      const gr::Tensor x = tensor({std::ssize(hard)}, hard, {}, wide);
      EXPECT_TRUE(near(gr::ops::reorder(x, gr::make({}, narrow)).values(),
                       gr::ops::reorder(on_host(x), gr::make({}, narrow)).values()));
    }
  }
}

TEST_F(GpuDevice, NeverRunsOnTheCpuInItsPlace) {
  const gr::Tensor there = random(Spec({3}));
  const gr::Tensor here = on_host(there);
  EXPECT_TRUE(fails([&] { gr::ops::relu(here, {}, {.device = device()}); },
                    {"relu: the context is for " + device_name(), "on the cpu"}));
  EXPECT_TRUE(fails([&] { gr::ops::add(there, here, {}); }, {"add: b is on the cpu"}));
  EXPECT_TRUE(fails([&] { gr::ops::relu(there, here); }, {"relu: y is on the cpu"}));
  EXPECT_TRUE(fails<gr::Unsupported>([&] { gr::Plan({"relu", {there}}, {}, "reference"); },
                                     {"no implementation 'reference'"}));
}

TEST_F(GpuDevice, ThrowsAFaultOnceAndAtTheNextWait) {
  const gr::Tensor x = random(Spec({1, 2, 3, 3}));
  const gr::Tensor rois = tensor({2, 5}, {0, 0, 0, 1, 1, 7, 0, 0, 1, 1});
  const gr::Tensor y = gr::ops::roi_align(x, rois, {}, {.output_size = 1});
  EXPECT_TRUE(fails([&] { y.values(); }, {"roi_align: row 1 of rois names image 7"}));
  const Values after = y.values();
  EXPECT_TRUE(near({after[2], after[3]}, {0, 0}));
}

TEST_F(GpuDevice, ThrowsEachOfSeveralFaultsWithItsOwnValues) {
  const gr::Tensor x = random(Spec({1, 2, 3, 3}));
  for (const int image : {3, 4, 5}) {
    const gr::Tensor rois = tensor({1, 5}, {static_cast<double>(image), 0, 0, 1, 1});
    const gr::Tensor y = gr::ops::roi_align(x, rois, {}, {.output_size = 2});
    EXPECT_TRUE(fails([&] { y.values(); }, {"names image " + std::to_string(image)}));
    EXPECT_NO_THROW(y.values());
  }
}

TEST_F(GpuDevice, TakesMemoryFromTheContextsAllocatorForItsDeviceOnly) {
  struct Pool : gr::Allocator {
    void* allocate(std::size_t bytes) override {
      const gr::Tensor block =
          gr::Tensor::empty(on_device(Spec({static_cast<std::int64_t>(bytes)}, DType::u8)));
      return lent.emplace(block.mutable_data(), block).first->first;
    }
    void deallocate(void* memory, std::size_t /*bytes*/) noexcept override { lent.erase(memory); }
    std::map<void*, gr::Tensor> lent;
  };
  const auto pool = std::make_shared<Pool>();
  const gr::Context context{.allocator = pool, .device = device()};
  const gr::Tensor y = gr::ops::relu(tensor({2}, {-1, 2}), {}, context);
  const gr::Tensor back = gr::ops::reorder(y, Spec({2}), context);
  EXPECT_TRUE(near(back.values(), {0, 2}));
  ASSERT_EQ(pool->lent.size(), 1U);
  EXPECT_EQ(pool->lent.begin()->first, y.data());
}

TEST_F(GpuDevice, RunsOutOfMemoryAndGoesOn) {
  EXPECT_TRUE(fails<gr::OutOfMemory>(
      [] { gr::Tensor::empty(on_device(Spec({std::int64_t{1} << 42}))); }, {"on the GPU"}));
  gr::release_cached_memory();
  EXPECT_TRUE(near(gr::Tensor::zeros(on_device(Spec({2}))).values(), {0, 0}));
}

TEST_F(GpuDevice, BringsConstantsToExpressionsOutsideAnyScope) {
  const gr::Scope on_the_cpu({});
  const gr::Var x = gr::parameter(tensor({2}, {1, 3}));
  const gr::Var slope = gr::grad(gr::sum(x * x * 2), x);
  EXPECT_EQ(slope.spec().device(), device());
  EXPECT_TRUE(near(values(slope), {4, 12}));
  x.write<float>()[1] = 5;
  EXPECT_TRUE(near(values(slope), {4, 20}));
  gr::ops::reorder(tensor({2}, {2, 2}), x.mutable_storage());
  x.write<float>()[1] = 6;
  EXPECT_TRUE(near(values(slope), {8, 24}));
}

TEST_F(GpuHostRun, FaultsWhenTheHostReadsDeviceMemory) {
  const gr::Tensor x = random(Spec({3}));
  synchronize();
  EXPECT_DEATH(std::printf("%f", *x.data<float>()), "");
}

TEST_F(GpuHostRun, ATrainingStepWaitsOnlyForItsLoss) {
  const gr::Var w = gr::parameter(random(Spec({4, 3})));
  const gr::Var x = gr::input({5, 3});
  const gr::Var loss = gr::mean(gr::sigmoid(gr::linear(x, w)));
  gr::Optimizer optimizer = gr::Optimizer::adamw({w}, 0.1);
  const auto step = [&] {
    std::ranges::fill(x.write<float>(), 1);
    return optimizer.step(loss);
  };
  const double first = step();
  host_run_stream()->waits = 0;
  for (int i = 0; i < 10; ++i) EXPECT_LT(step(), first);
  EXPECT_EQ(host_run_stream()->waits, 10);
}

}  // namespace
}  // namespace test
