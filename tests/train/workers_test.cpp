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

TEST(Workers, ATrainerRefusesTheExchangeOfAnother) {
  gr::nn::Initializer init;
  const gr::nn::Linear model(init, 1, 2);
  auto optimizer = gr::Optimizer::sgd(model.parameters(), 0);
  optimizer.set_exchange({.finish = [](double loss) { return loss; }, .worker = 1});
  const gr::Dataset data{2, {1}, 2, [](std::int64_t index, std::span<float> example) {
                           example[0] = 1;
                           return index;
                         }};
  gr::Trainer(model, optimizer, data, {.batch = 2, .steps = 1, .worker = 1, .workers = 2}).run();
  EXPECT_TRUE(fails([&] { gr::Trainer(model, optimizer, data, {.batch = 2, .steps = 1}).run(); },
                    {"of worker 1", "of worker 0"}));
}

}  // namespace
}  // namespace test
