// What differs between the workers that train one model.
#include "support/testing.h"

namespace test {
namespace {

TEST(Workers, DrawTheirOwnMasksAndStoreTheSameState) {
  std::vector<Values> masks;
  for (const int worker : {0, 1, 2, 1}) {
    const gr::Var state = gr::parameter(gr::dropout_state(5));
    const gr::Var x = gr::parameter(filled(gr::Spec({64}), 1));
    auto optimizer = gr::Optimizer::sgd({x}, 0);
    bool fails_now = true;
    const auto ready = [&](std::size_t, const gr::Tensor& gradient) {
      if (std::exchange(fails_now, false)) throw gr::Error("lost");
      masks.push_back(gradient.values());
    };
    optimizer.set_exchange({.ready = ready, .worker = worker});
    const gr::Var loss = sum(dropout(x, state) + dropout(x, state));
    EXPECT_THROW(optimizer.step(loss), gr::Error);
    EXPECT_EQ(values(state), Values({5, 0}));
    optimizer.step(loss);
    EXPECT_EQ(values(state), Values({5, 1}));
  }
  EXPECT_NE(masks[0], masks[1]);
  EXPECT_NE(masks[1], masks[2]);
  EXPECT_EQ(masks[1], masks[3]);
}

}  // namespace
}  // namespace test
