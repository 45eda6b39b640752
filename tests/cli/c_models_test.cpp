#include <gradine/c_models.h>
#include <gradine/io/onnx.h>

#include "c/binding.h"
#include "support/files.h"

namespace test {
namespace {

class CNetwork : public testing::Test {
 protected:
  CNetwork() {
    gr::nn::Initializer init;
    gr::nn::Sequential layers(gr::nn::Linear(init, 3, 4), gr::nn::BatchNorm(init, 4), gr::relu,
                              gr::nn::Linear(init, 4, 2));
    gr::io::write_onnx(file, gr::io::to_onnx(layers, {3}));
    EXPECT_TRUE(succeeded(gradine_network_load(file.c_str(), nullptr, &network)));
  }
  ~CNetwork() override { gradine_network_destroy(network); }

  gradine_status run(const gr::Tensor& x, gradine_tensor* y) const {
    const Handle given(x);
    const gradine_tensor* const input = given;
    return gradine_network_run(network, &input, 1, &y, 1);
  }

  Values answers(const gr::Tensor& x, std::int64_t classes) const {
    const gr::Tensor y = gr::Tensor::zeros(gr::Spec({x.shape()[0], classes}));
    EXPECT_TRUE(succeeded(run(x, Handle(y))));
    return y.values();
  }

  static Values answers_of(gr::io::OnnxModel& model, const gr::Tensor& x) {
    model.set_training(false);
    return values(model(gr::constant(x)));
  }

  const Folder folder;
  const Path file = folder.path() / "net.onnx";
  gradine_network* network = nullptr;
};

TEST_F(CNetwork, RunsAtAnyBatchAndAfterARefusal) {
  gr::io::OnnxModel model = gr::io::read_onnx(file);
  for (const std::int64_t batch : {1, 5, 5}) {
    const gr::Tensor x = random(gr::Spec({batch, 3}, gr::DType::f32, "ba"));
    EXPECT_TRUE(near(answers(x, 2), answers_of(model, x), 1e-5));
    for (int i = 0; i < 2; ++i) EXPECT_NE(run(random(gr::Spec({2, 7})), Handle()), GRADINE_OK);
  }
  const Handle deferred;
  ASSERT_TRUE(succeeded(run(random(gr::Spec({4, 3})), deferred)));
  gradine_spec spec{.size = sizeof spec};
  ASSERT_TRUE(succeeded(gradine_tensor_spec(deferred, &spec)));
  EXPECT_EQ(spec.shape.values[0], 4);
}

TEST_F(CNetwork, TrainsAsTheLibraryDoesAndSaves) {
  const gr::Tensor x = random(gr::Spec({4, 3}));
  const gr::Tensor labels = tensor({4}, {0, 2, 1, 2}, {}, gr::DType::i64);
  gr::io::OnnxModel model = gr::io::read_onnx(file);
  model.replace_classifier(3);
  model.freeze("0");
  gr::Optimizer optimizer = gr::Optimizer::adamw(model.parameters(), 0.1, {.weight_decay = 0.5});
  const gr::Var expected = gr::cross_entropy(model(gr::constant(x)), gr::constant(labels));

  answers(x, 2);
  ASSERT_TRUE(succeeded(gradine_network_replace_classifier(network, 3)));
  ASSERT_TRUE(succeeded(gradine_network_freeze(network, "0")));
  const Sized<gradine_step_options> options({.rate = 0.1, .weight_decay = 0.5});
  for (int step = 0; step < 5; ++step) {
    double loss = 0;
    ASSERT_TRUE(
        succeeded(gradine_network_step(network, Handle(x), Handle(labels), options, &loss)));
    EXPECT_NEAR(loss, optimizer.step(expected), 1e-5);
    EXPECT_TRUE(near(answers(x, 3), answers_of(model, x), 1e-4));
  }
  ASSERT_TRUE(succeeded(gradine_network_save(network, file.c_str())));
  gr::io::OnnxModel saved = gr::io::read_onnx(file);
  EXPECT_TRUE(near(answers_of(saved, x), answers(x, 3), 1e-5));
}

TEST_F(CNetwork, RefusesBadArguments) {
  const Handle x(random(gr::Spec({4, 3})));
  EXPECT_TRUE(refused(gradine_network_step(network, x, x, nullptr, nullptr), "options.rate is 0"));
  EXPECT_TRUE(
      refused(gradine_network_step(network, x, x,
                                   Sized<gradine_step_options>({.rate = 1, .loss = 3}), nullptr),
              "options.loss is 3"));
  EXPECT_TRUE(refused(gradine_network_freeze(network, "nowhere"), "nowhere"));
  EXPECT_TRUE(refused(gradine_network_save(nullptr, "x"), "network is null"));
  gradine_network* other = network;
  EXPECT_TRUE(
      refused(gradine_network_load("none.onnx", nullptr, &other), "none.onnx", GRADINE_FAILED));
  EXPECT_EQ(other, nullptr);
}

TEST(CCommands, TrainEvaluateAndStop) {
  const Folder folder;
  folder.write_quadrants();
  const std::string data = "--data=" + folder.path().string();
  const std::string model = (folder.path() / "net.onnx").string();
  const std::string out = "--out=" + model;
  std::vector<std::string> rows;
  gradine_listener listener{
      .size = sizeof listener,
      .result = [](void* user,
                   const char* json) { static_cast<decltype(rows)*>(user)->emplace_back(json); },
      .user = &rows};
  const std::array<const char*, 6> train{data.c_str(), out.c_str(), "--batch=8", "--overwrite",
                                         "--threads=1"};
  ASSERT_TRUE(succeeded(gradine_train(train.data(), &listener)));
  ASSERT_EQ(rows.size(), 3U);
  EXPECT_TRUE(rows[0].starts_with("{\"epoch\":1,"));

  const std::string trained = "--model=" + model;
  ASSERT_TRUE(succeeded(
      gradine_eval(std::array<const char*, 3>{data.c_str(), trained.c_str()}.data(), &listener)));
  EXPECT_TRUE(rows.back().starts_with("{\"accuracy\":"));

  listener.interrupt = [](void*) { return 2; };
  EXPECT_EQ(gradine_train(train.data(), &listener), GRADINE_FAILED);
  EXPECT_TRUE(refused(gradine_train(std::array<const char*, 2>{"--epoch=1"}.data(), nullptr),
                      "no flag '--epoch'"));
  EXPECT_TRUE(refused(gradine_train(std::array<const char*, 2>{"--epochs"}.data(), nullptr),
                      "needs a value"));
  EXPECT_TRUE(refused(gradine_eval(nullptr, nullptr), "--model"));
}

}  // namespace
}  // namespace test
