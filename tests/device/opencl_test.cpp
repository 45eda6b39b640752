// What only the OpenCL back end does. These need no --device, but a process each.
#include "cli/program.h"
#include "device/opencl_loader.h"

namespace test {
namespace {

class Opencl : public Program {
 protected:
  void SetUp() override {
    if (!has_back_end("opencl")) GTEST_SKIP() << "there is no OpenCL back end";
  }

  static std::string without(const std::string& features) {
    return "LD_PRELOAD=" GRADINE_LESSER_DEVICE " LESSER_DEVICE=" + features;
  }

  /// Trains twice on a device without f64, and expects the same bits both times too.
  void expect_the_cpus_loss_after(int steps) {
    const std::string train =
        "train --data . --batch 8 --clip 1 --json --steps " + std::to_string(steps) + " --device ";
    const Outcome outcome = run(train + "opencl --checkpoint first", without("f64"));
    ASSERT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_NEAR(outcome.last("loss"), run(train + "cpu").last("loss"), 1e-3);
    ASSERT_TRUE(succeeds(train + "opencl --checkpoint second", without("f64")));
    EXPECT_TRUE(file("first") == file("second"));
  }

  /// A context of the caller's own, on the first device.
  struct Callers {
    Callers() {
      gr::opencl::devices();
      cl_platform_id platform = nullptr;
      LOADERS(clGetPlatformIDs)(1, &platform, nullptr);
      LOADERS(clGetDeviceIDs)(platform, CL_DEVICE_TYPE_ALL, 1, &device, nullptr);
      context = LOADERS(clCreateContext)(nullptr, 1, &device, nullptr, nullptr, nullptr);
    }

    cl_command_queue queue(cl_queue_properties flags = 0) const {
      const cl_queue_properties properties[] = {CL_QUEUE_PROPERTIES, flags, 0};
      return LOADERS(clCreateCommandQueueWithProperties)(context, device, properties, nullptr);
    }

    cl_device_id device = nullptr;
    cl_context context = nullptr;
  };
};

TEST_F(Opencl, ListsAndChoosesDevices) {
  const std::vector<std::string> devices = gr::opencl::devices();
  EXPECT_TRUE(has(run("info").out, "opencl:0: " + devices.at(0).substr(0, devices[0].find(" ("))));
  EXPECT_TRUE(succeeds("info --device opencl", "GRADINE_OPENCL_DEVICE=0"));
  EXPECT_TRUE(
      refuses("info --device opencl", 1, "there is no device 99", "GRADINE_OPENCL_DEVICE=99"));
  EXPECT_TRUE(refuses("info --device opencl", 1, "expected a number", "GRADINE_OPENCL_DEVICE=gpu"));
  EXPECT_TRUE(
      refuses("info --device opencl", 1, "opencl: there is no driver", "OCL_ICD_VENDORS=."));
  EXPECT_TRUE(fails<gr::Unsupported>([] { gr::opencl::use_device(-1); }, {"no device -1"}));
  gr::opencl::use_device(0);
  EXPECT_EQ(gr::opencl::describe(), devices[0]);
  EXPECT_TRUE(fails([] { gr::opencl::use_device(0); }, {"in use already"}));
}

TEST_F(Opencl, NamesWhatADeviceLacks) {
  EXPECT_TRUE(refuses("info --device opencl", 1, "lacks SPIR-V, shared virtual memory",
                      without("svm,spirv")));
  EXPECT_TRUE(has(run("info", without("svm")).out, "lacks shared virtual memory"));
  const auto refusal = [&](const std::string& problem, const std::string& features) {
    const Outcome outcome = run("check --device opencl '" + problem + "'", without(features));
    EXPECT_EQ(outcome.status, 1);
    return outcome.out + outcome.err;
  };
  EXPECT_TRUE(
      has(refusal("exp x=3:f64", "f64"), "lacks f64, which the kernel Map_UnaryFormula_double"));
  EXPECT_TRUE(
      has(refusal("roi_align_backward rois=2x5 dy=2x3x2x2 dx=1x3x8x8 output_size=2", "extensions"),
          "lacks cl_khr_int64_base_atomics"));
}

TEST_F(Opencl, ComparesIntegersWithFloatsWithoutF64) {
  const Outcome outcome = run("check --device opencl 'less a=9:i64 b=9'", without("f64"));
  EXPECT_EQ(outcome.status, 0) << outcome.out << outcome.err;
}

TEST_F(Opencl, KeepsBuiltProgramsAndSurvivesDamageToThem) {
  const auto builds = [&](const std::string& cache) {
    const Outcome outcome = run("check --device opencl 'reorder x=4 y=4:f16'",
                                without("") + " LESSER_DEVICE_LOG=1 GRADINE_OPENCL_CACHE=" + cache);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return std::ranges::count(outcome.err, '\n');
  };
  const auto kernels = builds("cache");
  EXPECT_GT(kernels, 0);
  EXPECT_EQ(builds("cache"), 0);
  shell("truncate --size=-100 cache/*/*");
  EXPECT_EQ(builds("cache"), kernels);
  EXPECT_EQ(builds("cache"), 0);
  EXPECT_EQ(builds("/dev/null/unwritable"), kernels);
}

TEST_F(Opencl, RunsOnTheCallersQueuesAndMemory) {
  const Callers callers;
  cl_command_queue first = callers.queue();
  gr::opencl::use_queue(first);
  EXPECT_EQ(gr::opencl::default_queue(), first);

  // Nothing on this queue may run before the gate opens.
  cl_command_queue queue = callers.queue();
  cl_event gate = LOADERS(clCreateUserEvent)(callers.context, nullptr);
  std::array<float, 3> values{-1, 2, -3};
  // The lesser device must see the allocation, if it is preloaded.
  auto* allocate = reinterpret_cast<decltype(&clSVMAlloc)>(dlsym(RTLD_DEFAULT, "clSVMAlloc"));
  if (allocate == nullptr) allocate = LOADERS(clSVMAlloc);
  auto* const memory =
      static_cast<float*>(allocate(callers.context, CL_MEM_READ_WRITE, sizeof(values), 0));
  LOADERS(clEnqueueSVMMemcpy)(queue, CL_FALSE, memory, values.data(), sizeof(values), 1, &gate,
                              nullptr);
  const gr::Tensor x = gr::Tensor::wrap(memory, {3}, {}, gr::Device::opencl);
  gr::ops::relu(x, x, {.device = gr::Device::opencl, .stream = queue});
  LOADERS(clSetUserEventStatus)(gate, CL_COMPLETE);
  LOADERS(clEnqueueSVMMemcpy)(queue, CL_TRUE, values.data(), memory, sizeof(values), 0, nullptr,
                              nullptr);
  EXPECT_EQ(values, (std::array<float, 3>{0, 2, 0}));
}

TEST_F(Opencl, RefusesAQueueThatCannotServe) {
  const Callers callers;
  cl_command_queue unordered = callers.queue(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
  EXPECT_TRUE(fails([&] { gr::opencl::use_queue(unordered); }, {"out of order"}));
  EXPECT_TRUE(fails([] { gr::opencl::use_queue(nullptr); }, {"null"}));
  EXPECT_TRUE(
      fails([&] { gr::opencl::synchronize({.stream = callers.queue()}); }, {"not of the context"}));
}

TEST_F(Opencl, TrainsWithoutF64AsTheCpuDoes) { expect_the_cpus_loss_after(5); }

using SlowOpencl = Opencl;

TEST_F(SlowOpencl, TrainsWithoutF64AsTheCpuDoesFor100Steps) { expect_the_cpus_loss_after(100); }

/// scripts/check-opencl preloads the lesser device.
TEST_F(SlowOpencl, NeedsNoF64ForAnyExampleWithoutSuchATensor) {
  setenv("LESSER_DEVICE", "f64", 1);
  const gr::Context context{.device = gr::Device::opencl};
  ASSERT_TRUE(fails<gr::Unsupported>(
      [&] { gr::Plan({"exp", {gr::Spec({1}, gr::DType::f64, {}, context.device)}}); },
      {"lacks f64"}));
  for (const std::string& example : gr::check::examples()) {
    if (example.find("f64") == std::string::npos)
      EXPECT_TRUE(passed(gr::check::compare(example, context)));
  }
}

}  // namespace
}  // namespace test
