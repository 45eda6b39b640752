// How a training step reaches a GPU: in few launches, and as a graph.
#include <gradine/custom.h>

#include "device/device_fixture.h"

namespace test {
namespace {

using GpuStep = OnDevice;

/// As `device_context`, but without its observer, for which no program is replayed.
gr::Context unobserved(gr::Precision precision = gr::Precision::normal) {
  return {.precision = precision, .device = device(), .stream = host_run_stream()};
}

/// The kernels that `work` enqueues, and the calls by which it does.
std::pair<int, int> launches_of(const std::function<void()>& work) {
  host_run_stream()->kernels = host_run_stream()->submissions = 0;
  work();
  return {host_run_stream()->kernels, host_run_stream()->submissions};
}

/// torchvision's ResNet, of which `depths` and `width` make ResNet-50 by default.
class ResidualNetwork {
 public:
  explicit ResidualNetwork(const gr::Var& x, const std::vector<int>& depths = {3, 4, 6, 3},
                           std::int64_t width = 64) {
    gr::Var y = gr::max_pool(gr::relu(conv_and_norm(x, width, 7, 2)),
                             {.kernel = 3, .stride = 2, .padding = 1});
    for (std::size_t stage = 0; stage < depths.size(); ++stage, width *= 2) {
      for (int i = 0; i < depths[stage]; ++i) y = bottleneck(y, width, i == 0 && stage > 0 ? 2 : 1);
    }
    logits = add(gr::nn::Linear(init_, y.shape()[1], 1000), gr::mean(y, {.axes = {2, 3}}));
  }

  gr::Var logits;
  std::vector<gr::Var> parameters;
  std::vector<gr::Var> state;

 private:
  gr::Var add(const gr::nn::Layer& layer, const gr::Var& x) {
    for (const gr::Var& parameter : layer.parameters()) parameters.push_back(parameter);
    for (const gr::nn::NamedVar& entry : layer.state()) state.push_back(entry.var);
    return layer(x);
  }

  gr::Var conv_and_norm(const gr::Var& x, std::int64_t channels, std::int64_t kernel, int stride) {
    const gr::nn::Conv conv(init_, x.shape()[1], channels, {kernel, kernel},
                            {.stride = stride, .padding = kernel / 2}, gr::nn::Bias::without);
    const gr::Var y = add(conv, x);
    return add(gr::nn::BatchNorm(init_, channels), y);
  }

  gr::Var bottleneck(const gr::Var& x, std::int64_t width, int stride) {
    gr::Var y = gr::relu(conv_and_norm(x, width, 1, 1));
    y = gr::relu(conv_and_norm(y, width, 3, stride));
    y = conv_and_norm(y, 4 * width, 1, 1);
    return gr::relu(y + (x.shape() == y.shape() ? x : conv_and_norm(x, 4 * width, 1, stride)));
  }

  gr::nn::Initializer init_;
};

/// The kernels and the submissions of a steady step of ResNet-50, on 32 images of 224 x 224.
std::pair<int, int> resnet50_launches(gr::Precision precision) {
  const gr::Scope scope(unobserved(precision));
  host_run_stream()->is_dry = true;
  const auto empty = [](const gr::Spec& spec) {
    const gr::Var leaf = gr::input(spec.shape(), spec.dtype(), spec.layout());
    leaf.bind(gr::Tensor::empty(on_device(spec), unobserved()));
    return leaf;
  };
  const ResidualNetwork network(empty(gr::Spec({32, 3, 224, 224})));
  const gr::Var loss = gr::cross_entropy(network.logits, empty(gr::Spec({32}, gr::DType::i64)));
  EXPECT_EQ(network.parameters.size(), 161U);
  gr::Optimizer optimizer = gr::Optimizer::sgd(network.parameters, 0.1, {.momentum = 0.9});
  optimizer.step(loss);
  return launches_of([&] { optimizer.step(loss); });
}

TEST_F(GpuHostRun, AStepOfResNet50TakesFewKernels) {
  const auto count = [](gr::Precision precision) {
    const auto [kernels, submissions] = resnet50_launches(precision);
    host_run_stream()->is_dry = false;
    std::cout << to_string(precision) << ": " << kernels << " kernels in " << submissions
              << " submissions\n";
    // Each of the 53 convolutions has three passes, but the first has no data gradient.
    EXPECT_GT(kernels, 158);
    EXPECT_LE(submissions, 10);
    return kernels;
  };
  EXPECT_LE(count(gr::Precision::normal), 600);
  EXPECT_LE(count(gr::Precision::bf16), 600);
}

/// Every value that a few steps of a small network leave behind.
std::vector<Values> trained(const gr::Context& context, const gr::StepOptions& options) {
  const gr::Scope scope(context);
  const gr::Spec images({3, 2, 12, 12}, gr::DType::f32, "nhwc");
  const gr::Var x = gr::input(images.shape(), images.dtype(), images.layout());
  const ResidualNetwork network(x, {1}, 2);
  const gr::Var loss = gr::mean(network.logits * network.logits);
  gr::Optimizer optimizer = gr::Optimizer::sgd(network.parameters, 0.1, {.momentum = 0.9});
  optimizer.set_options(options);
  optimizer.set_rate_factor({network.parameters[3], network.parameters[4]}, 0.5);
  std::vector<Values> results(1);
  for (int step = 0; step < 4; ++step) {
    const Values batch = random(images, step).values();
    std::ranges::copy(batch, x.write<float>().begin());
    optimizer.set_rate(0.1 / (1 + step));
    results[0].push_back(optimizer.step(loss));
  }
  if (options.ema_decay > 0) optimizer.use_ema(true);
  for (const gr::Var& leaf : network.state) results.push_back(values(leaf));
  return results;
}

TEST_F(GpuStep, FollowsTheCpuAndHasTheSameBitsWhenReplayed) {
  gr::Context observed = unobserved();
  observed.observer = [](const gr::Event&) {};
  for (const gr::StepOptions& options :
       {gr::StepOptions(), {.max_gradient_norm = 0.01, .accumulation = 2, .ema_decay = 0.5}}) {
    const std::vector<Values> replayed = trained(unobserved(), options);
    EXPECT_TRUE(replayed == trained(observed, options));
    const std::vector<Values> expected = trained({}, options);
    for (std::size_t i = 0; i < expected.size(); ++i) {
      EXPECT_TRUE(near(replayed[i], expected[i], 1e-4)) << i;
    }
  }
}

TEST_F(GpuStep, RoundsItsWeightsAnewAtEachRunAndAsAKernelCallDoes) {
  const gr::Scope scope(unobserved(gr::Precision::bf16));
  const gr::Var x = gr::parameter(random(gr::Spec({2, 8, 5, 5}, gr::DType::bf16, "nhwc")));
  const std::vector weights{
      gr::parameter(random(gr::Spec({8, 8, 3, 3}))), gr::parameter(random(gr::Spec({8, 8, 1, 1}))),
      gr::parameter(random(gr::Spec({8, 4, 2, 2}))), gr::parameter(random(gr::Spec({4, 4, 1, 1})))};
  const gr::Var y = gr::conv(
      gr::conv_transpose(gr::conv(gr::conv(x, weights[0], {}), weights[1], {}), weights[2], {}),
      weights[3], {});
  const gr::Var dx = gr::grad(y, x, y);
  const gr::Program program({y, dx});
  for (int run = 0; run < 3; ++run) {
    for (const gr::Var& w : weights)
      std::ranges::copy(random(gr::Spec(w.shape()), run).values(), w.write<float>().begin());
    program.run();
    EXPECT_EQ(program.output(0).values(), values(y));
    EXPECT_EQ(program.output(1).values(), values(dx));
  }
}

TEST_F(GpuStep, AReplayFollowsItsInputToOtherMemoryAndThrowsFaults) {
  const gr::Scope scope(unobserved());
  const gr::Var indices = gr::input({1}, gr::DType::i64);
  const gr::Program program({-gr::gather(gr::parameter(tensor({3}, {5, 6, 7})), indices)});
  for (const double index : {0, 2}) {
    indices.bind(tensor({1}, {index}, {}, gr::DType::i64));
    for (int run = 0; run < 3; ++run) {
      program.run();
      EXPECT_TRUE(near(program.output(0).values(), {-5 - index}));
    }
  }
  indices.write<std::int64_t>()[0] = 9;
  const auto run_and_wait = [&] {
    program.run();
    synchronize(unobserved());
  };
  EXPECT_TRUE(fails(run_and_wait, {"gather", "9"}));
}

TEST_F(GpuStep, RunsAProgramThatNeedsTheHostWithoutAGraph) {
  const gr::Scope scope(unobserved());
  int calls = 0;
  const gr::CustomOperator count{
      .name = "count",
      .forward = [&](auto /*xs*/, std::span<const gr::Tensor> ys, const gr::Context&) {
        *ys[0].mutable_data<float>() = static_cast<float>(++calls);
      }};
  const gr::Program program({-count({gr::parameter(tensor({1}, {0}))})[0]});
  for (const double expected : {-1, -2, -3}) {
    program.run();
    EXPECT_TRUE(near(program.output(0).values(), {expected}));
  }
}

}  // namespace
}  // namespace test
