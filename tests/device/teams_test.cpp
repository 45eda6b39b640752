// The kernels in which teams of threads share sums, at every size of team, and the sort.
#include "device/device_fixture.h"

// Problem strings read best as sums.
// NOLINTBEGIN(performance-inefficient-string-concatenation)
namespace test {
namespace {

using GpuNorm = OnDevice;
using GpuSoftmax = OnDevice;
using GpuGather = OnDevice;
using GpuNms = OnDevice;

TEST_F(GpuNorm, AgreesForTeamsOfEverySize) {
  for (const int size : {3, 7, 13, 30, 60, 130, 600, 1100, 2500, 9001}) {
    const std::string n = std::to_string(size);
    const std::string gradients = " dx=auto dscale=auto dbias=auto";
    EXPECT_TRUE(agrees("layer_norm x=3x" + n + " scale=" + n));
    EXPECT_TRUE(agrees("layer_norm_backward mean=3 inverse_deviation=3 x=3x" + n + " dy=3x" + n +
                       gradients));
    for (const std::string& shape : {"2x6x" + n, "2x6x" + n + ":nwc"}) {
      EXPECT_TRUE(agrees("batch_norm training=true x=" + shape));
      EXPECT_TRUE(agrees("group_norm_backward groups=2 scale=6 mean=2x2 inverse_deviation=2x2 x=" +
                         shape + " dy=" + shape + gradients));
    }
  }
}

TEST_F(GpuSoftmax, AgreesForTeamsOfEverySize) {
  for (const int size : {3, 7, 13, 30, 60, 130, 600, 1100, 2500}) {
    const std::string n = std::to_string(size);
    for (const std::string& shape : {"3x" + n, n + "x3 axis=0", n + "x37 axis=0"}) {
      EXPECT_TRUE(agrees("softmax x=" + shape));
    }
  }
}

TEST_F(GpuGather, SortsMoreIndicesThanABlockHolds) {
  for (const std::string n : {"255", "256", "257", "513", "1300"}) {
    EXPECT_TRUE(agrees("gather_backward dx=90x5 dy=" + n + "x5 indices=" + n + ":i64"));
  }
}

TEST_F(GpuNms, AgreesOverSeveralWaves) {
  EXPECT_TRUE(agrees("batched_nms boxes=2081x4 scores=2081 classes=2081:i32 iou_threshold=0.1"));
}

}  // namespace
}  // namespace test
// NOLINTEND(performance-inefficient-string-concatenation)
