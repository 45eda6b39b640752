#include <gradine/io/checkpoint.h>
#include <gradine/io/safetensors.h>

#include <cmath>

#include "support/files.h"
#include "support/testing.h"

namespace test {
namespace {

/// A loop of the user's own, with running statistics, dropout, and a parameter in its loss.
struct OwnLoop {
  explicit OwnLoop(bool sgd = false, std::int64_t width = 6,
                   gr::nn::Initializer init = gr::nn::Initializer())
      : model(gr::nn::Linear(init, 4, width), gr::nn::BatchNorm(init, width), gr::nn::Dropout(init),
              gr::nn::Linear(init, width, 2)),
        optimizer(sgd ? gr::Optimizer::sgd(parameters(), 0.01)
                      : gr::Optimizer::adamw(parameters(), 0.01)) {}

  std::vector<gr::Var> parameters() const {
    std::vector<gr::Var> all = model.parameters();
    all.push_back(temperature);
    return all;
  }

  double run(std::int64_t first, std::int64_t end) {
    double last = 0;
    for (std::int64_t step = first; step < end; ++step) {
      for (std::int64_t i = 0; float& value : x.write<float>()) value = std::sin(step + 3 * i++);
      last = optimizer.step(loss);
      optimizer.set_rate(optimizer.rate() * 0.9);
    }
    return last;
  }

  std::string saved(const Path& file, std::int64_t step) const {
    gr::io::save_checkpoint(file, model, optimizer, {step, {{"seed", "7"}}});
    return contents(file);
  }

  gr::nn::Sequential model;
  gr::Var temperature = gr::parameter(gr::Tensor::from_values(gr::Spec({1}), {1}));
  gr::Optimizer optimizer;
  gr::Var x = gr::input({8, 4});
  gr::Var loss = gr::mean(gr::sigmoid(model(x) * temperature));
};

TEST(Checkpoint, ALoopGoesOnToTheSameBits) {
  for (const gr::Precision precision : {gr::Precision::normal, gr::Precision::f16}) {
    for (const bool sgd : {false, true}) {
      const gr::Scope scope({.precision = precision});
      const Folder folder;
      const Path file = folder.path() / "run";
      OwnLoop unbroken(sgd);
      unbroken.run(0, 3);
      unbroken.saved(file, 3);
      const double loss = unbroken.run(3, 7);

      OwnLoop resumed(sgd, 6, gr::nn::Initializer(99));
      const gr::io::Position position =
          gr::io::load_checkpoint(file, resumed.model, resumed.optimizer);
      EXPECT_EQ(position.notes, (std::map<std::string, std::string>{{"seed", "7"}}));
      EXPECT_EQ(resumed.run(position.step, 7), loss);
      EXPECT_TRUE(resumed.saved(file, 7) == unbroken.saved(file, 7));
    }
  }
}

TEST(Checkpoint, OneThatDoesNotFitChangesNothing) {
  const Folder folder;
  const Path file = folder.path() / "run";
  OwnLoop loop;
  const std::string before = loop.saved(folder.path() / "before", 0);
  const auto load = [&] { gr::io::load_checkpoint(file, loop.model, loop.optimizer); };
  OwnLoop(true).saved(file, 0);
  EXPECT_TRUE(fails<gr::FileError>(load, {"run: ", "optimiser is sgd, expected adamw"}));
  OwnLoop(false, 5).saved(file, 0);
  EXPECT_TRUE(fails<gr::FileError>(load, {"run: ", "'0.bias' is 5, expected 6"}));

  OwnLoop later;
  later.run(0, 1);
  later.saved(file, 1);
  const gr::io::Archive good = gr::io::read_safetensors(file);
  for (const auto& [key, value, cause] : {std::tuple{"gradine_checkpoint", "3", "format 3"},
                                          {"steps", "-1", "'steps' is '-1'"},
                                          {"rate", "nan", "'rate' is 'nan'"},
                                          {"loss_scale", "0", "loss scale is 0"}}) {
    gr::io::Archive bad = good;
    bad.metadata[key] = value;
    gr::io::write_safetensors(file, bad);
    EXPECT_TRUE(fails<gr::FileError>(load, {"run: ", cause}));
  }
  EXPECT_TRUE(loop.saved(folder.path() / "after", 0) == before);
}

TEST(Checkpoint, NeverOverwritesWhatItCannotRead) {
  const Folder folder;
  const OwnLoop loop;
  const std::string whole = loop.saved(folder.path() / "whole", 0);
  gr::io::save_state(folder.path() / "weights", loop.model);
  for (const std::string& bytes : {std::string("a thesis"), whole.substr(0, whole.size() - 1),
                                   contents(folder.path() / "weights")}) {
    const Path file = folder.write("run", bytes);
    EXPECT_TRUE(fails<gr::FileError>([&] { loop.saved(file, 1); }, {"run: ", "not overwritten"}));
    EXPECT_TRUE(contents(file) == bytes);
  }
}

}  // namespace
}  // namespace test
