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

}  // namespace
}  // namespace test
