// The model's own interface. tests/python/onnx compares with PyTorch and ONNX Runtime.
#include <gradine/io/onnx.h>

#include "fuzz/sketch.h"
#include "support/files.h"
#include "support/testing.h"

namespace test {
namespace {

/// Its layers with weights are "0", "1", "4" and "10".
gr::nn::Sequential onnx_sample() {
  gr::nn::Initializer init;
  const auto flat = [](const gr::Var& x) { return gr::flatten(x); };
  return gr::nn::Sequential(gr::nn::Conv(init, 2, 4, {3, 3}), gr::nn::BatchNorm(init, 4), gr::relu,
                            gr::nn::Dropout(init), gr::nn::BatchNorm(init, 4), gr::relu, gr::silu,
                            gr::relu6, gr::global_avg_pool, flat, gr::nn::Linear(init, 4, 3),
                            [](const gr::Var& x) { return gr::softmax(x); });
}

class Onnx : public testing::Test {
 protected:
  Onnx() { x.bind(random(gr::Spec({5, 2, 6, 6}))); }

  /// The names of the state that a training step changes.
  std::vector<std::string> changed_by_a_step() {
    std::map<std::string, Values> before;
    for (const auto& [name, var] : model.state()) before[name] = values(var);
    gr::Optimizer::sgd(model.parameters(), 0.01).step(gr::sum(gr::exp(model(x))));
    std::vector<std::string> changed;
    for (const auto& [name, var] : model.state()) {
      if (values(var) != before[name]) changed.push_back(name);
    }
    return changed;
  }

  gr::nn::Sequential original = onnx_sample();
  gr::io::OnnxModel model = gr::io::to_onnx(original, {2, 6, 6});
  gr::Var x = gr::input({5, 2, 6, 6});
};

TEST_F(Onnx, GivesLogitsAndKeepsTheSoftmax) {
  EXPECT_TRUE(original.training());
  original.set_training(false);
  model = gr::io::parse_onnx(model.serialize());
  model.set_training(false);
  EXPECT_TRUE(near(values(model.outputs({x})[0]), values(original(x)), 1e-6));
  EXPECT_TRUE(near(values(gr::softmax(model(x))), values(original(x)), 1e-6));
  EXPECT_FALSE(near(values(model(x)), values(original(x)), 0.01));
}

TEST_F(Onnx, FollowsAResizeOfItsInput) {
  model.set_training(false);
  const gr::Var logits = model(x);
  const Values all = values(logits);
  Values pixels = values(x);
  pixels.resize(pixels.size() / 5 * 2);
  x.bind(tensor({2, 2, 6, 6}, pixels));
  EXPECT_TRUE(near(values(logits), Values(all.begin(), all.begin() + 6), 1e-6));
}

TEST_F(Onnx, DescribesItsLayers) {
  EXPECT_EQ(model.input_shape(), gr::Shape({2, 6, 6}));
  EXPECT_EQ(model.classes(), 3);
  EXPECT_EQ(model.classifier(), "10");
  model.freeze("0.weight");
  model.freeze("1");
  const std::vector<gr::io::OnnxLayer> layers = model.layers();
  EXPECT_EQ(layers[0].name + " " + layers[0].op, "0 Conv");
  EXPECT_EQ(layers[0].output.shape(), gr::Shape({1, 4, 4, 4}));
  EXPECT_EQ(layers[1].parameters.size(), 2);
  EXPECT_TRUE(!layers[0].frozen && layers[1].frozen && !layers[2].frozen);
  EXPECT_EQ(model.layers(x).back().output.shape(), gr::Shape({5, 3}));
}

TEST_F(Onnx, FreezesParametersAndStatisticsApart) {
  using Changed = std::vector<std::string>;
  model.freeze("0");
  model.freeze("1");
  model.freeze_statistics("4");
  EXPECT_EQ(changed_by_a_step(), Changed({"4.weight", "4.bias", "10.weight", "10.bias",
                                          "1.running_mean", "1.running_var"}));
  model.freeze("");
  model.freeze("1.bias", false);
  model.freeze_statistics("");
  model.set_training(true);
  EXPECT_EQ(changed_by_a_step(), Changed({"1.bias"}));
  EXPECT_TRUE(fails([&] { model.freeze("1.b"); }, {"'1.b'"}));
}

gr::io::OnnxModel sketched(std::string_view sketch) {
  const std::string bytes = fuzz::onnx_from(sketch);
  return gr::io::parse_onnx(std::as_bytes(std::span(bytes)));
}

TEST(OnnxFreezing, LeavesJustTheClassifiersWeightAndBias) {
  gr::io::OnnxModel model = sketched(
      "input f32:1x3; MatMul $1 f32:3x4 'head.pre; MatMul $1 f32:4x5 'head; Add $1 f32:5 'shift");
  model.freeze_backbone();
  ASSERT_EQ(model.parameters().size(), 2U);
  EXPECT_EQ(model.parameters()[0].shape(), gr::Shape({4, 5}));
  EXPECT_EQ(model.parameters()[1].shape(), gr::Shape({5}));
}

TEST(OnnxFreezing, ReachesATiedWeightThroughEitherLayer) {
  for (const char* const layer : {"first", "second"}) {
    gr::io::OnnxModel model =
        sketched("input f32:1x2; f32:2x2:1,2,3,4; MatMul $2 $1 'first; MatMul $1 $2 'second");
    ASSERT_EQ(model.parameters().size(), 1U);
    model.freeze(layer);
    EXPECT_TRUE(model.parameters().empty()) << layer;
  }
}

TEST(OnnxImport, TheNormOfZerosHasAGradientOfZero) {
  const gr::io::OnnxModel model = sketched("opset 17; input f32:2x2; ReduceL2 $1 axes=1,");
  const gr::Var x = gr::parameter(tensor({2, 2}, {0, 0, 3, -4}));
  EXPECT_TRUE(near(values(model(x)), {0, 5}));
  const gr::Var slope = gr::grad(gr::sum(model(x)), x);
  EXPECT_TRUE(near(values(slope), {0, 0, 0.6, -0.8}, 1e-6));
  const gr::Program compiled({slope});
  compiled.run();
  EXPECT_TRUE(near(compiled.output(0).values(), {0, 0, 0.6, -0.8}, 1e-6));
}

TEST(OnnxBatch, AConstantIsJoinedToEachExample) {
  const gr::io::OnnxModel model = sketched("input f32:1x2; Concat $1 f32:1x1:7 axis=1");
  const gr::Var x = gr::input({1, 2});
  const gr::Program program({model(x)});
  x.bind(tensor({2, 2}, {1, 2, 3, kInfinity}));
  program.run();
  EXPECT_EQ(program.output(0).values(), Values({1, 2, 7, 3, kInfinity, 7}));
}

TEST(OnnxBatch, EachLayerHasOneExampleAfterTheOther) {
  const gr::io::OnnxModel model = sketched("input f32:1x2; Transpose $1; ReduceSum $1 keepdims=0");
  const std::vector<gr::io::OnnxLayer> layers =
      model.layers(gr::constant(tensor({2, 2}, {1, 2, 3, 4})));
  ASSERT_EQ(layers.size(), 2U);
  EXPECT_EQ(layers[0].output.shape(), gr::Shape({4, 1}));
  EXPECT_EQ(values(layers[0].output), Values({1, 2, 3, 4}));
  EXPECT_EQ(values(layers[1].output), Values({3, 7}));
}

TEST(OnnxBatch, AnotherImageSizeIsFollowedOrIsAnError) {
  const auto resized = [](const std::string& nodes) {
    const gr::Var x = gr::input({2, 2, 4, 4});
    const gr::Var y = sketched("input f32:1x2x4x4; " + nodes)(x);
    x.resize({3, 2, 8, 8});
    return y.shape();
  };
  EXPECT_EQ(resized("Conv $1 f32:5x2x1x1; GlobalAveragePool $1; Flatten $1"), gr::Shape({3, 5}));
  for (const char* const nodes :
       {"Reshape $1 i64:3:1,2,16", "Resize $1 - f32:4:1,1,2,2", "Transpose $1 perm=2,3,0,1",
        "MaxPool $1 kernel_shape=3,3 strides=2,2 auto_pad=SAME_UPPER", "Split $1 axis=2 >2",
        "Size $1; Cast $1 to=1; Div $3 $1"}) {
    EXPECT_TRUE(fails([&] { resized(nodes); }, {"[3, 2, 8, 8]", "2, 4, 4]"})) << nodes;
  }
}

TEST(OnnxBatch, ALayerThatKnowsItsBatchSizeIsEvaluatedOnAShortBatch) {
  gr::nn::Sequential layer([](const gr::Var& y) { return reshape(y, {y.shape()[0], -1}); });
  const auto load = [](std::int64_t index, std::span<float> example) {
    for (int i = 0; i < 3; ++i) example[i] = i == index % 3;
    return index % 3;
  };
  const gr::Dataset data{.size = 7, .shape = {3, 1}, .classes = 3, .load = load};
  for (const int batch : {1, 3, 5}) EXPECT_EQ(gr::evaluate(layer, data, batch).accuracy, 1);
}

TEST_F(Onnx, ReplacesItsClassifierAlone) {
  const Values first = values(model.parameters()[0]);
  model.freeze("10");
  model.replace_classifier(7, 1);
  EXPECT_EQ(model.parameters().back().shape(), gr::Shape({7}));
  EXPECT_EQ(values(model.parameters()[0]), first);
  EXPECT_EQ(gr::io::parse_onnx(model.serialize())(x).shape(), gr::Shape({5, 7}));
  EXPECT_TRUE(fails([&] { model.replace_classifier(0); }, {"classes is 0"}));
  EXPECT_EQ(model.classes(), 7);
}

TEST_F(Onnx, DeclaresAnotherInputAndTheOutputThatFollows) {
  gr::nn::Sequential pooling([](const gr::Var& y) { return max_pool(y, {.kernel = 2}); });
  gr::io::OnnxModel changed = gr::io::to_onnx(pooling, {2, 6, 6});
  changed.set_input_shape({2, 8, 12});
  EXPECT_EQ(changed.serialize(), gr::io::to_onnx(pooling, {2, 8, 12}).serialize());

  EXPECT_TRUE(fails([&] { model.set_input_shape({3, 8, 8}); }, {"Conv", "3 channels"}));
  EXPECT_TRUE(fails([&] { model.set_input_shape({8, 8}); }, {"no examples of [8, 8]"}));
  EXPECT_EQ(model.input_shape(), gr::Shape({2, 6, 6}));
}

TEST_F(Onnx, WritesTheFilesOwnTypeAndItsMetadata) {
  const Folder folder;
  model.metadata["classes"] = "ü";
  gr::io::write_onnx(folder.path() / "a.onnx", model);
  const auto wide = gr::io::read_onnx(folder.path() / "a.onnx", {.dtype = gr::DType::f64});
  EXPECT_EQ(wide(x).dtype(), gr::DType::f64);
  EXPECT_EQ(wide.metadata, model.metadata);
  EXPECT_EQ(wide.serialize(), model.serialize());
  EXPECT_TRUE(fails([&] { wide(gr::input({1, 3, 6, 6})); }, {"a.onnx", "Conv"}));
  EXPECT_TRUE(
      fails<gr::FileError>([&] { write_onnx(folder.path() / "no/b.onnx", model); }, {"b.onnx"}));
}

TEST_F(Onnx, ListsWhatCannotBeExported) {
  gr::nn::Sequential losses([](const gr::Var& y) { return mse_loss(y, y) + smooth_l1_loss(y, y); });
  EXPECT_TRUE(
      fails<gr::Unsupported>([&] { gr::io::to_onnx(losses, {3}); }, {"mse_loss, smooth_l1"}));
}

TEST_F(Onnx, RefusesACustomOperatorButNotACustomGradient) {
  gr::nn::Sequential own([](const gr::Var& y) {
    return gr::CustomOperator{.name = "relu", .forward = [](auto&&...) {}}({y})[0];
  });
  EXPECT_TRUE(fails<gr::Unsupported>([&] { gr::io::to_onnx(own, {3}); }, {"custom:relu"}));
  gr::nn::Sequential straight([](const gr::Var& y) {
    return gr::with_gradient(gr::relu(y), {y}, [](auto&, auto&, auto& dys) { return dys; });
  });
  const gr::Var row = gr::constant(tensor({1, 3}, {-1, 0, 2}));
  EXPECT_TRUE(near(values(gr::io::to_onnx(straight, {3})(row)), {0, 0, 2}));
}

TEST_F(Onnx, ExportsNoNumberThatComesFromTheBatchSize) {
  gr::nn::Sequential scaled([](const gr::Var& y) { return y / y.shape()[0]; });
  EXPECT_TRUE(fails<gr::Unsupported>([&] { gr::io::to_onnx(scaled, {3}); }, {"batch size"}));

  for (const auto& across : std::initializer_list<std::function<gr::Var(const gr::Var&)>>{
           [](const gr::Var& y) { return y - gr::mean(y, {.axes = 0}); },
           [](const gr::Var& y) { return y / gr::max(y); },
           [](const gr::Var& y) { return gr::cumsum(y); },
           [](const gr::Var& y) { return gr::slice(y, {.step = -1}); },
           [](const gr::Var& y) { return gr::slice(y, {.end = y.shape()[0] / 2}); },
           [](const gr::Var& y) { return gr::matmul(y, gr::permute(y, {1, 0})); }}) {
    gr::nn::Sequential mixing(across);
    EXPECT_TRUE(
        fails<gr::Unsupported>([&] { gr::io::to_onnx(mixing, {3}); }, {"across the batch"}));
  }
}

TEST_F(Onnx, LoadsOrRefusesEveryDamagedCopy) {
  const std::vector<std::byte> bytes = model.serialize();
  int refused = 0;
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    EXPECT_THROW(gr::io::parse_onnx(std::span(bytes).first(i)), gr::FileError) << i;
    std::vector<std::byte> damaged = bytes;
    damaged[i] ^= std::byte{1} << i % 8;
    try {
      gr::io::parse_onnx(damaged).serialize();
    } catch (const gr::Error& error) {
      EXPECT_TRUE(std::string(error.what()).starts_with("the ONNX model in memory: ")) << i;
      ++refused;
    }
  }
  EXPECT_GT(refused, 100);
}

}  // namespace
}  // namespace test
