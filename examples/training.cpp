// Trains a small network to tell horizontal from vertical stripes in noise.
#include <gradine/gradine.h>

#include <cstdio>
#include <random>

namespace gr = gradine;

namespace {

constexpr std::int64_t kBatch = 32;
constexpr std::int64_t kSide = 8;

void draw_batch(std::span<float> pixels, std::span<std::int64_t> labels) {
  static std::mt19937 random;
  std::normal_distribution<float> noise;
  auto pixel = pixels.begin();
  for (std::int64_t& vertical : labels) {
    vertical = std::bernoulli_distribution()(random);
    for (std::int64_t i = 0; i < kSide * kSide; ++i) {
      const std::int64_t stripe = vertical ? i % kSide : i / kSide;
      *pixel++ = (stripe % 2 == 0 ? 1 : -1) + noise(random);
    }
  }
}

}  // namespace

int main() {
  gr::nn::Initializer init;
  gr::nn::Sequential model(
      gr::nn::Conv(init, 1, 8, {3, 3}, {.padding = 1}), gr::nn::BatchNorm(init, 8), gr::relu,
      gr::global_avg_pool, [](const gr::Var& x) { return gr::flatten(x); },
      gr::nn::Linear(init, 8, 2));

  gr::Var images = gr::input({kBatch, 1, kSide, kSide});
  gr::Var labels = gr::input({kBatch}, gr::DType::i64);
  gr::Var loss = gr::cross_entropy(model(images), labels);
  gr::Optimizer optimizer = gr::Optimizer::adamw(model.parameters(), 0.03);
  const gr::Schedule schedule = gr::warm_up(10, gr::cosine(0.03, 90));

  for (int step = 0; step < 100; ++step) {
    draw_batch(images.write<float>(), labels.write<std::int64_t>());
    optimizer.set_rate(schedule(step));
    optimizer.step(loss);
  }

  // Expressions that are built from here on use the batch norm's running statistics.
  model.set_training(false);
  draw_batch(images.write<float>(), labels.write<std::int64_t>());
  const float unseen = gr::cross_entropy(model(images), labels).read<float>()[0];
  std::printf("the loss on new images is %.3f, and that of a guess 0.693\n", unseen);
  return unseen < 0.1 ? 0 : 1;
}
