#include <cmath>
#include <map>

#include "support/testing.h"

namespace test {
namespace {

TEST(BoxGenerator, SpreadsOverImagesSizesAndBorders) {
  const gr::check::Generator generator = gr::check::Generator::parse("boxes:3,40,60");
  EXPECT_EQ(generator.name, gr::check::boxes(3, 40, 60).name);
  Values rois(1000);
  generator.fill(rois, {200, 5}, 0);
  std::map<std::string, int> seen;
  for (const double* box = rois.data(); box != rois.data() + rois.size(); box += 5) {
    ASSERT_TRUE(box[1] < box[3] && box[2] < box[4]);
    ++seen["image " + std::to_string(box[0])];
    ++seen[box[3] - box[1] < 5 ? "small" : box[3] - box[1] < 30 ? "medium" : "large"];
    ++seen[box[1] < 0 || box[2] < 0 ? "before" : box[3] > 60 || box[4] > 40 ? "beyond" : "inside"];
  }
  EXPECT_EQ(seen.size(), 9U);
  for (const auto& [kind, count] : seen) EXPECT_GE(count, 15) << kind;
  EXPECT_TRUE(fails([&] { generator.fill(rois, {500, 2}, 0); }, {"rows of 4 or 5"}));
  EXPECT_TRUE(fails([] { gr::check::boxes(0, 1, 1); }, {"0 images"}));
}

Values drawn_by(const std::string& name, const gr::Shape& shape) {
  const gr::check::Generator generator = gr::check::Generator::parse(name);
  EXPECT_EQ(generator.name, name);
  Values result(shape.product(), kNan);
  generator.fill(result, shape, 1);
  return result;
}

TEST(SparseGenerators, KeepTheirShareOfValuesOrOfPixels) {
  EXPECT_NEAR(std::ranges::count(drawn_by("sparse:0.25", {4000}), 0), 3000, 120);
  for (const std::string name : {"pixels:0.25", "mask:0.25"}) {
    const Values drawn = drawn_by(name, {1, 2, 40, 50});
    EXPECT_NEAR(std::ranges::count(drawn, 0), 3000, 160);
    for (int i = 0; i < 2000; ++i) ASSERT_EQ(drawn[i] == 0, drawn[i + 2000] == 0);
  }
  EXPECT_EQ(drawn_by("mask:1", {2, 3}), Values(6, 1));
  EXPECT_TRUE(fails([] { gr::check::sparse(2); }, {"density is 2"}));
}

TEST(CausalGenerator, MasksLaterTapsAndLaterChannels) {
  Values kept = drawn_by("causal", {2, 2, 3});
  for (double& value : kept) value = value != 0 ? 1 : 0;
  EXPECT_EQ(kept, (Values{1, 1, 0, 1, 0, 0, 1, 1, 0, 1, 1, 0}));
  EXPECT_TRUE(fails([] { drawn_by("causal", {4}); }, {"expected filters"}));
}

TEST(OutlierGenerator, PlacesAsManyAsItIsAsked) {
  EXPECT_EQ(std::ranges::count(drawn_by("outliers:7,-inf", {100}), -kInfinity), 7);
  EXPECT_EQ(drawn_by("outliers:7,500", {3}), Values(3, 500));
  EXPECT_EQ(std::ranges::count_if(drawn_by("outliers:2,nan", {50}),
                                  [](double value) { return std::isnan(value); }),
            2);
}

}  // namespace
}  // namespace test
