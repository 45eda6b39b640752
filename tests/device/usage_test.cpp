// Kernels keep most lanes of their warps busy, and use most of each sector that they move. These
// tests need the traced back end (host_run/trace.h). The shapes are the benchmarks', scaled down.
#include <gradine/schema.h>

#include <iomanip>

#include "device/device_fixture.h"

// Problem strings read best as sums.
// NOLINTBEGIN(performance-inefficient-string-concatenation)
namespace test {
namespace {

struct Shares {
  double lanes;
  double sectors;
};

class GpuUsage : public GpuHostRun {
 protected:
  /// Of all kernels of one call, with the copies that its plan adds.
  static Shares shares_of(const std::string& problem) {
    const gr::check::Case what(problem);
    gr::Problem placed = what.problem;
    std::vector<gr::Tensor> inputs;
    for (gr::Spec& spec : placed.inputs) {
      inputs.push_back(spec ? input_for(what, inputs.size()) : gr::Tensor());
      spec = on_device(spec);
    }
    for (gr::Output& output : placed.outputs) output.device = device();
    const gr::Context context{.device = device(), .stream = host_run_stream()};
    const gr::Plan plan(placed, context);
    std::vector<gr::Tensor> outputs;
    for (const gr::Spec& spec : plan.outputs()) {
      outputs.push_back(spec ? gr::Tensor::empty(spec) : gr::Tensor());
    }

    gr::gpu::host_run::Usage usage;
    host_run_stream()->usage = &usage;
    plan.run(inputs, outputs);
    gr::cuda::synchronize(context);
    host_run_stream()->usage = nullptr;
    const Shares shares{static_cast<double>(usage.lanes_active) / usage.lanes_issued,
                        static_cast<double>(usage.bytes_used) / usage.bytes_moved};
    std::cout << std::fixed << std::setprecision(0) << std::setw(3) << 100 * shares.lanes
              << "% of lanes, " << std::setw(3) << 100 * shares.sectors
              << "% of sectors: " << problem << "\n";
    return shares;
  }

  static void expect_well_used(const std::string& problem) {
    const Shares shares = shares_of(problem);
    EXPECT_GE(shares.lanes, 0.75) << problem;
    EXPECT_GE(shares.sectors, 0.75) << problem;
  }

 private:
  /// Normal values, unless the problem names a generator for the input.
  static gr::Tensor input_for(const gr::check::Case& what, std::size_t position) {
    const gr::Spec& spec = what.problem.inputs[position];
    const std::string name(gr::schema_of(what.problem.op).inputs[position].name);
    const auto named = what.generators.find(name);
    Values values(spec.count());
    (named != what.generators.end() ? named->second : gr::check::normal())
        .fill(values, spec.shape(), position);
    return tensor(spec.shape(), values, spec.layout(), spec.dtype());
  }
};

TEST_F(GpuUsage, IsLowWhereLanesIdleOrSectorsAreWasted) {
  // One thread walks each of the two lines.
  EXPECT_LT(shares_of("argmax x=2x64 axis=1").lanes, 0.75);
  // Each 32 bytes of x give one element, and y is dense.
  EXPECT_NEAR(shares_of("reorder x=4096:@8 y=4096").sectors, 2.0 / 9, 0.01);
  const Shares copy = shares_of("reorder x=4096 y=4096");
  EXPECT_EQ(copy.lanes, 1);
  EXPECT_EQ(copy.sectors, 1);
}

TEST_F(GpuUsage, OfPermute) {
  for (const char* const problem :
       {"256x128 order=1,0", "201x199 order=1,0", "2x197x96 order=0,2,1", "64x4x150 order=2,1,0",
        "2x64x14x14 order=0,2,3,1", "2x14x14x64 order=0,3,1,2", "2x64x14x14 order=0,3,2,1",
        "16x16x14x14 order=3,2,1,0", "2x25x12x64 order=0,2,1,3", "2x56x56x3 order=0,3,1,2",
        "2x256x7x7 order=0,2,3,1", "64x64x3x3 order=2,3,1,0", "2x32x4x12x12 order=0,2,3,4,1",
        "8x8x8x8x8 order=4,2,0,3,1", "2x8x2x2x28x28 order=0,1,4,2,5,3",
        "6x7x5x4x8x9 order=5,3,1,4,0,2", "2x64x14x14:f16 order=0,2,3,1"}) {
    expect_well_used(std::string("permute x=") + problem);
  }
}

TEST_F(GpuUsage, OfPooling) {
  struct Layer {
    const char* x;
    const char* y;
    const char* window;
  };
  for (const auto& [in, out, window] :
       {Layer{"1x32x56x56", "1x32x28x28", " kernel=3 stride=2 padding=1"},
        {"1x64x28x28", "1x64x14x14", " kernel=2 stride=2"},
        {"2x128x14x14", "2x128x7x7", " kernel=2 stride=2"},
        {"1x32x55x55", "1x32x27x27", " kernel=3 stride=2"},
        {"1x48x28x28", "1x48x28x28", " kernel=3 stride=1 padding=1"}}) {
    for (const std::string layout : {":nchw", ":nhwc"}) {
      const std::string x = in + layout;
      const std::string y = out + layout;
      expect_well_used("max_pool x=" + x + " positions=i32" + window);
      expect_well_used("max_pool_backward_saved positions=" + y +
                       ":i32 positions~uniform:0,99 dy=" + y + " dx=" + x + window);
      expect_well_used("avg_pool x=" + x + window);
      expect_well_used("avg_pool_backward dy=" + y + " dx=" + x + window);
    }
  }
}

/// On a map of 25 x 34 pixels at a stride of 16. That is a quarter of the benchmark's, whose 256
/// boxes an image thus become 64.
std::string boxes(int count) {
  return " rois=" + std::to_string(count) + "x5 rois~boxes:1,400,544 spatial_scale=0.0625";
}

TEST_F(GpuUsage, OfRegionsOfManyChannels) {
  const std::string bins = boxes(16) + " output_size=7";
  expect_well_used("roi_align x=1x256x25x34 sampling_ratio=2" + bins);
  expect_well_used("roi_align_backward dy=16x256x7x7 dx=1x256x25x34 sampling_ratio=2" + bins);
  expect_well_used("roi_pool x=1x256x25x34 argmax=auto" + bins);
  expect_well_used(
      "deform_roi_pool_backward dy=16x128x7x7 x=1x128x25x34 offsets=16x2x7x7 dx=auto doffsets=auto "
      "sampling_ratio=2" +
      bins);
}

TEST_F(GpuUsage, OfPositionSensitiveRegions) {
  for (const int channels : {1, 8, 21}) {
    const std::string x = "=1x" + std::to_string(49 * channels) + "x25x34";
    const std::string dy = " dy=64x" + std::to_string(channels) + "x7x7";
    const std::string bins = boxes(64) + " output_size=7";
    expect_well_used("ps_roi_align_backward dx" + x + dy + " sampling_ratio=2" + bins);
    expect_well_used("ps_roi_pool_backward dx" + x + dy + bins);
    expect_well_used("ps_roi_align x" + x + " sampling_ratio=2" + bins);
    expect_well_used("ps_roi_pool x" + x + bins);
  }
}

TEST_F(GpuUsage, OfDeformablePositionSensitiveRegions) {
  for (const auto& [classes, class_channels] : {std::pair(4, 1), {1, 8}, {1, 21}}) {
    const int channels = classes * class_channels;
    const std::string rest = " x=1x" + std::to_string(49 * channels) + "x25x34" + boxes(64) +
                             " offsets=64x" + std::to_string(2 * classes) +
                             "x7x7 output_size=7 group_size=7 sample_per_part=2 trans_std=0.1";
    expect_well_used("deform_ps_roi_pool" + rest);
    expect_well_used("deform_ps_roi_pool_backward dy=64x" + std::to_string(channels) +
                     "x7x7 dx=auto doffsets=auto" + rest);
  }
}

}  // namespace
}  // namespace test
// NOLINTEND(performance-inefficient-string-concatenation)
