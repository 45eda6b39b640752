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

TEST(Checkpoint, KeepsGroupsClippingSumsAndMovingAverages) {
  for (const gr::Precision precision : {gr::Precision::normal, gr::Precision::f16}) {
    // Before the first update, right after one, and between two.
    for (const std::int64_t stop : {1, 3, 7}) {
      const gr::Scope scope({.precision = precision});
      const Folder folder;
      const Path file = folder.path() / "run";
      OwnLoop unbroken;
      unbroken.optimizer.set_options(
          {.max_gradient_norm = 0.01, .accumulation = 3, .ema_decay = 0.9});
      unbroken.optimizer.set_rate_factor({unbroken.temperature}, 0.1);
      unbroken.optimizer.set_weight_decay(unbroken.model.parameters(), 0.3);
      unbroken.run(0, stop);
      unbroken.saved(file, stop);
      unbroken.run(stop, 10);

      OwnLoop resumed(false, 6, gr::nn::Initializer(99));
      resumed.optimizer.set_options({.accumulation = 2, .ema_decay = 0.5});
      resumed.run(0, 3);
      gr::io::load_checkpoint(file, resumed.model, resumed.optimizer);
      resumed.run(stop, 10);
      EXPECT_TRUE(resumed.saved(file, 10) == unbroken.saved(file, 10)) << stop;
      gr::io::load_state(file, resumed.model);

      resumed.optimizer.use_ema();
      EXPECT_TRUE(fails([&] { resumed.saved(file, 10); }, {"use_ema(false)"}));
    }
  }
}

TEST(Checkpoint, KeepsTheUpdatesThatSkippedAParameter) {
  const Folder folder;
  gr::nn::Initializer init;
  gr::nn::Linear model(init, 2, 1);
  gr::Optimizer saved = gr::Optimizer::adamw(model.parameters(), 0.1);
  saved.step(gr::sum(model.weight));
  gr::io::save_checkpoint(folder.path() / "run", model, saved, {});
  gr::Optimizer loaded = gr::Optimizer::adamw(model.parameters(), 0.1);
  gr::io::load_checkpoint(folder.path() / "run", model, loaded);
  EXPECT_EQ(loaded.record(model.weight).skipped, 0);
  EXPECT_EQ(loaded.record(model.bias).skipped, 1);
}

TEST(Checkpoint, WithoutSettingsLeavesThoseOfTheOptimiser) {
  const Folder folder;
  const Path file = folder.path() / "run";
  OwnLoop loop;
  loop.saved(file, 0);
  gr::io::Archive old = gr::io::read_safetensors(file);
  std::erase_if(old.metadata, [](const auto& entry) {
    const std::string& key = entry.first;
    return key.starts_with("accumul") || key == "ema_decay" || key.find('/') != std::string::npos;
  });
  gr::io::write_safetensors(file, old);

  loop.optimizer.set_options({.accumulation = 2, .ema_decay = 0.5});
  loop.optimizer.set_rate_factor({loop.temperature}, 0.1);
  loop.run(0, 3);
  gr::io::load_checkpoint(file, loop.model, loop.optimizer);
  EXPECT_EQ(loop.optimizer.options().accumulation, 2);
  EXPECT_EQ(loop.optimizer.counters().accumulated, 0);
  const gr::Optimizer::Record record = loop.optimizer.record(loop.temperature);
  EXPECT_EQ(record.rate_factor, 0.1);
  EXPECT_FALSE(record.gradient_sum || record.ema);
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
                                          {"ema_decay", "1", "ema_decay is 1"},
                                          {"rate_factor/3.bias", "-1", "is '-1'"},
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
