// Bad labels, indices and probabilities stay in bounds, and are thrown at the next wait.
#include "device/device_fixture.h"

namespace test {
namespace {

using GpuDataFault = OnDevice;

gr::Tensor integers(const gr::Shape& shape, const Values& all) {
  return tensor(shape, all, {}, gr::DType::i64);
}

TEST_F(GpuDataFault, NamesALabel) {
  const gr::Tensor logits = random(gr::Spec({2, 4, 3}));
  EXPECT_TRUE(
      fails([&] { gr::ops::cross_entropy(logits, integers({2, 3}, {0, -100, 3, 1, 4e9, 2})); },
            {"cross_entropy: labels[1, 1] is 4000000000", "0 to 3", "-100"}));
  const gr::Tensor negative = integers({2, 3}, {0, 0, -1, 1, 1, 1});
  EXPECT_TRUE(fails([&] { gr::ops::cross_entropy_backward(logits, negative, tensor({}, {1})); },
                    {"cross_entropy_backward: labels[0, 2] is -1"}));
}

TEST_F(GpuDataFault, NamesAnIndexAtAnyRank) {
  const gr::Tensor x = filled(gr::Spec({3}), 7);
  const auto gather = [&](const gr::Shape& shape, const Values& indices) {
    return [=] { gr::ops::gather(x, integers(shape, indices)); };
  };
  EXPECT_TRUE(fails(gather({}, {3}), {"gather: indices[] is 3", "-3 to 2"}));
  EXPECT_TRUE(fails(gather({2, 1, 1, 2}, {0, 1, -4e9, 0}), {"indices[1, 0, 0, 0] is -4000000000"}));
  EXPECT_TRUE(fails(gather({2, 1, 1, 1, 2}, {0, 1, 0, 9}), {"element 3 of indices is 9"}));
  EXPECT_TRUE(fails([&] { gr::ops::gather_backward(x, integers({3}, {0, 5, 1}), gr::Shape{5}); },
                    {"gather_backward: indices[1] is 5"}));
}

TEST_F(GpuDataFault, NamesAPositionOutsideThePlane) {
  for (const gr::DType dtype : {gr::DType::i32, gr::DType::i64}) {
    for (const int bad : {-1, 4}) {
      const gr::Tensor positions = tensor({1, 1, 2}, {0, static_cast<double>(bad)}, {}, dtype);
      const auto backward = [&] {
        gr::ops::max_pool_backward_saved(positions, tensor({1, 1, 2}, {1, 1}), gr::Shape{1, 1, 4},
                                         {.kernel = 2});
      };
      EXPECT_TRUE(fails(backward, {"positions holds " + std::to_string(bad), "0 to 3"}));
    }
  }
}

TEST_F(GpuDataFault, NamesABoxThatNoPlaneTakes) {
  const gr::Tensor x = random(gr::Spec({2, 4, 3, 3}));
  const gr::Tensor rois = tensor({2, 5}, {1, 0, 0, 1, 1, 2, 0, 0, 1, 1});
  EXPECT_TRUE(fails([&] { gr::ops::ps_roi_align(x, rois, {}, {.output_size = 2}); },
                    {"row 1 of rois", "image 2"}));
}

TEST_F(GpuDataFault, NamesAProbabilityOutOfRange) {
  const gr::Tensor good = tensor({2}, {0.5, 0.5});
  EXPECT_TRUE(fails([&] { gr::ops::binary_cross_entropy(tensor({2}, {0, 1.5}), good); },
                    {"binary_cross_entropy: prediction holds 1.5", "0 to 1"}));
  EXPECT_TRUE(fails([&] { gr::ops::binary_cross_entropy(good, tensor({2}, {0, kNan})); },
                    {"target holds nan"}));
}

}  // namespace
}  // namespace test
