// The region operators on problems whose answers are known.
#include <fstream>

#include "roi_problems.h"
#include "support/files.h"

namespace test::regions {
namespace {

/// Reads the tensors of one case of tests/data/roi.txt.
Tensors read_tensors(std::istream& file, DType dtype) {
  Tensors tensors;
  for (std::string name; file >> name && name != "end";) {
    int rank = 0;
    file >> rank;
    gr::Shape shape = gr::Shape::filled(rank, 0);
    for (int64_t& extent : shape) file >> extent;
    double divisor = 0;
    file >> divisor;
    Values values(shape.product());
    for (double& value : values) {
      file >> value;
      value /= divisor;
    }
    tensors[name] = tensor(shape, values, {}, dtype);
  }
  return tensors;
}

void expect_known_answers(DType dtype, std::string_view implementation, double tolerance) {
  std::ifstream file(data_file("roi.txt"));
  int cases = 0;
  for (std::string line; std::getline(file >> std::ws, line);) {
    if (line.starts_with('#')) continue;
    const Tensors known = read_tensors(file, dtype);
    for (const auto& [name, got] : run(Pooling(line), known, {}, implementation)) {
      if (known.contains(name))
        EXPECT_TRUE(near(got.values(), known.at(name).values(), tolerance))
            << name << " of " << line;
    }
    ++cases;
  }
  EXPECT_EQ(cases, 11);
}

TEST(Roi, GivesTheKnownAnswersInF32) { expect_known_answers(DType::f32, "", 2e-5); }
TEST(Roi, GivesTheKnownAnswersInF64) { expect_known_answers(DType::f64, "", 1e-10); }
TEST(Roi, HasAReferenceThatGivesTheKnownAnswers) {
  expect_known_answers(DType::f64, "reference", 1e-10);
}

TEST(RoiAlign, WidensAnInvertedBoxToOnePixelUnlessAligned) {
  const gr::Tensor x = tensor({1, 1, 3, 3}, ramp(9, 1));
  const auto pool = [&](int64_t samples, bool aligned) {
    return gr::ops::roi_align(x, boxes({0, 0, 2, 2, 0}), {},
                              {.output_size = 2, .sampling_ratio = samples, .aligned = aligned})
        .values();
  };
  EXPECT_TRUE(near(pool(1, false), {7.5, 8.5, 7.5, 8.5}));
  EXPECT_TRUE(near(pool(1, true), {4, 5, 1, 2}));
  EXPECT_TRUE(near(pool(0, true), {0, 0, 0, 0}));
}

TEST(RoiPool, LetsNaNAndTheFirstOfEqualsWin) {
  const auto expect = [](const Values& plane, double y, double argmax) {
    constexpr int64_t kChannels = 35;
    Values planes;
    for (int c = 0; c < kChannels; ++c) planes.insert(planes.end(), plane.begin(), plane.end());
    const auto result =
        gr::ops::roi_pool(tensor({1, kChannels, 2, 2}, planes), boxes({0, 0, 0, 1, 1}), {},
                          gr::make(), {.output_size = 1});
    EXPECT_TRUE(near(result.y.values(), Values(kChannels, y)));
    EXPECT_TRUE(near(result.argmax.values(), Values(kChannels, argmax)));
  };
  expect({1, 2, 2, 2}, 2, 1);
  expect({1, NAN, 3, 2}, NAN, 1);
  expect(Values(4, -INFINITY), -INFINITY, 0);
}

TEST(RoiPool, RejectsAnArgmaxOutsideTheImage) {
  const gr::Tensor dx = filled(gr::Spec({1, 1, 2, 2}), 5);
  for (const DType dtype : {DType::i32, DType::i64}) {
    for (const double bad : {-2, 4}) {
      const auto backward = [&] {
        gr::ops::roi_pool_backward(filled(gr::Spec({2, 1, 1, 1}), 1), boxes(Values(10, 0)),
                                   tensor({2, 1, 1, 1}, {3, bad}, {}, dtype), dx,
                                   {.output_size = 1});
      };
      EXPECT_TRUE(fails(backward, {words("argmax holds ", bad), "row 1", "-1 to 3"}));
    }
  }
  if (on_cpu()) EXPECT_TRUE(near(dx.values(), Values(4, 5)));
}

TEST(DeformPsRoiPool, DividesByTheCountThatItIsGiven) {
  const gr::Tensor x = random(gr::Spec({1, 3, 1, 1}));
  const gr::Tensor dy = filled(gr::Spec({1, 3, 1, 1}), 1);
  const auto dx = [&](const gr::Tensor& count) {
    return gr::ops::deform_ps_roi_pool_backward(dy, x, boxes(Values(5, 0)), {}, count, gr::make(),
                                                {}, {.output_size = 1, .sample_per_part = 2})
        .dx.values();
  };
  EXPECT_TRUE(near(dx(tensor({1, 3, 1, 1}, {0.5, 0, -2})), {8, 0, 0}));
  EXPECT_TRUE(near(dx({}), {1, 1, 1}));
}

/// A problem of MegEngine's tests. Its offsets are declared as [n, 2, PH, PW].
struct MegEngineProblem {
  gr::Shape x;
  gr::Ints output_size;
  bool has_offsets;
  int64_t boxes, n, parts, samples;
  double trans_std, spatial_scale;

  gr::DeformPsRoiPoolOptions options() const {
    return {.output_size = output_size,
            .spatial_scale = spatial_scale,
            .part_size = parts,
            .sample_per_part = samples,
            .trans_std = trans_std};
  }
  gr::Spec offsets() const {
    return has_offsets ? on_device(gr::Spec({boxes, 2, parts, parts})) : gr::Spec();
  }
};

class MegEngine : public testing::TestWithParam<MegEngineProblem> {};

TEST_P(MegEngine, PassesForwardAndBackwardOnTheFrontOfItsOffsets) {
  const MegEngineProblem& p = GetParam();
  const gr::Spec declared = on_device(gr::Spec({p.n, 2, p.output_size[0], p.output_size[1]}));
  const gr::Spec y = on_device(gr::Spec({p.boxes, p.x[1], p.output_size[0], p.output_size[1]}));
  const gr::Spec x = on_device(gr::Spec(p.x));
  const gr::Spec rois = on_device(gr::Spec({p.boxes, 5}));
  const int64_t used = p.offsets().count();
  ASSERT_LE(used, declared.count());
  const auto front = [&](const gr::Tensor& buffer) {
    return p.has_offsets ? gr::Tensor::wrap(buffer.mutable_data(), p.offsets()) : gr::Tensor();
  };
  // The rest of the buffer is NaN, which would show if it were read.
  const gr::Tensor offsets = filled(declared, NAN);
  const auto declare = [&](const gr::Tensor& values) {
    if (values) gr::ops::reorder(values, front(offsets));
    return front(offsets);
  };

  gr::check::Case forward({"deform_ps_roi_pool", {x, rois, p.offsets()}, {y, y}, p.options()});
  forward.generators["offsets"] = gr::check::normal(0, 0.3);
  EXPECT_TRUE(passed(gr::check::compare(forward, [&](auto in, auto out) {
    gr::ops::deform_ps_roi_pool(in[0], in[1], declare(in[2]), out[0], out[1], p.options());
  })));

  gr::check::Case backward(
      {"deform_ps_roi_pool_backward", {y, x, rois, p.offsets(), y}, {x, p.offsets()}, p.options()});
  backward.generators = {{"offsets", gr::check::normal(0, 0.3)},
                         {"count", gr::check::uniform(-1, 5)}};
  EXPECT_TRUE(passed(gr::check::compare(backward, [&](auto in, auto out) {
    const gr::Tensor doffsets = gr::Tensor::zeros(declared);
    gr::ops::deform_ps_roi_pool_backward(in[0], in[1], in[2], declare(in[3]), in[4], out[0],
                                         front(doffsets), p.options());
    if (out[1]) gr::ops::reorder(front(doffsets), out[1]);
    const Values all = doffsets.values();
    EXPECT_TRUE(near({all.begin() + used, all.end()}, Values(all.size() - used, 0)));
  })));
}

INSTANTIATE_TEST_SUITE_P(
    DeformPsRoiPool, MegEngine,
    testing::Values(MegEngineProblem{{2, 4, 5, 5}, {3, 3}, false, 2, 2, 1, 1, 1, 1},
                    MegEngineProblem{{2, 4, 5, 5}, {3, 3}, true, 2, 2, 1, 1, 1, 1},
                    MegEngineProblem{{2, 4, 5, 5}, {3, 3}, true, 2, 2, 2, 2, 1, 1},
                    MegEngineProblem{{2, 4, 5, 5}, {3, 3}, true, 2, 2, 1, 1, 0.5, 1.5},
                    MegEngineProblem{{2, 4, 100, 100}, {60, 60}, true, 2, 2, 1, 1, 0.5, 1.5},
                    MegEngineProblem{{10, 3, 102, 108}, {12, 13}, true, 7, 2, 2, 2, 0.5, 1.5},
                    MegEngineProblem{{2, 32, 100, 100}, {50, 50}, true, 16, 4, 1, 1, 1, 1}));

}  // namespace
}  // namespace test::regions
