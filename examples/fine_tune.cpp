// Fine-tunes an ONNX network inside an application: it comes from memory, gets a new head, trains
// in a loop and with a loss of our own, is saved and resumed half way, and goes back to ONNX.
//
// So that this needs no download, the network is first trained here, to tell two kinds of stripes
// apart. It then learns three.
#include <gradine/gradine.h>
#include <gradine/io/checkpoint.h>
#include <gradine/io/onnx.h>

#include <cstdio>
#include <random>
#include <ranges>

namespace gr = gradine;

namespace {

constexpr std::int64_t kBatch = 32;
constexpr std::int64_t kSide = 8;
constexpr std::int64_t kSteps = 120;

struct Batch {
  /// Vertical, horizontal or diagonal stripes in noise. They depend on the step alone, so a run
  /// that is resumed sees what an unbroken one does.
  void draw(std::int64_t step, int classes) const {
    std::mt19937 random(step);
    std::normal_distribution<float> noise(0, 0.5);
    auto pixel = images.write<float>().begin();
    for (std::int64_t& label : labels.write<std::int64_t>()) {
      label = std::uniform_int_distribution(0, classes - 1)(random);
      for (std::int64_t i = 0; i < kSide * kSide; ++i) {
        const std::int64_t stripe = (label == 1 ? 0 : i % kSide) + (label == 0 ? 0 : i / kSide);
        *pixel++ = (stripe % 2 == 0 ? 1 : -1) + noise(random);
      }
    }
  }

  gr::Var images = gr::input({kBatch, 1, kSide, kSide});
  gr::Var labels = gr::input({kBatch}, gr::DType::i64);
};

/// The bytes of an ONNX file, whose layers are named "0", "1"...
std::vector<std::byte> pretrained_network() {
  gr::nn::Initializer init;
  gr::nn::Sequential model(
      gr::nn::Conv(init, 1, 8, {3, 3}), gr::nn::BatchNorm(init, 8), gr::relu,
      gr::nn::Conv(init, 8, 8, {3, 3}), gr::nn::BatchNorm(init, 8), gr::relu, gr::global_avg_pool,
      [](const gr::Var& x) { return gr::flatten(x); }, gr::nn::Linear(init, 8, 2));
  const Batch batch;
  const gr::Var loss = gr::cross_entropy(model(batch.images), batch.labels);
  gr::Optimizer optimizer = gr::Optimizer::adamw(model.parameters(), 0.01);
  for (int step = 0; step < 50; ++step) {
    batch.draw(step, 2);
    optimizer.step(loss);
  }
  return gr::io::to_onnx(model, {1, kSide, kSide}).serialize();
}

/// Cross-entropy that weighs the examples by how wrong they still are.
gr::Var focal_loss(const gr::Var& logits, const gr::Var& labels) {
  const gr::Var each = gr::cross_entropy(logits, labels, {.reduction = gr::LossReduction::none});
  return gr::mean(gr::pow(1 - gr::exp(-each), 2) * each);
}

/// Trains up to step `last`, from the checkpoint if there is one.
gr::io::OnnxModel fine_tune(std::span<const std::byte> onnx,
                            const std::filesystem::path& checkpoint, std::int64_t last) {
  gr::io::OnnxModel model = gr::io::parse_onnx(onnx);
  model.replace_classifier(3);
  model.freeze("0");
  model.freeze("1");
  model.freeze_statistics("1");

  // Each layer that trains takes half the rate of the next.
  gr::Optimizer optimizer = gr::Optimizer::adamw(model.parameters(), 0.05);
  const std::vector<gr::io::OnnxLayer> layers = model.layers();
  double factor = 1;
  for (const gr::io::OnnxLayer& layer : layers | std::views::reverse) {
    if (layer.parameters.empty() || layer.frozen) continue;
    for (const auto& [name, var] : layer.parameters) optimizer.set_rate_factor({var}, factor);
    factor /= 2;
  }

  const Batch batch;
  const gr::Var loss = focal_loss(model(batch.images), batch.labels);
  const gr::Schedule schedule = gr::cosine(0.05, kSteps);
  std::int64_t step = 0;
  if (exists(checkpoint)) step = gr::io::load_checkpoint(checkpoint, model, optimizer).step;
  for (; step < last; ++step) {
    batch.draw(step, 3);
    optimizer.set_rate(schedule(step));
    optimizer.step(loss);
  }
  gr::io::save_checkpoint(checkpoint, model, optimizer, {.step = step});
  return model;
}

}  // namespace

int main() {
  const std::vector<std::byte> onnx = pretrained_network();
  const std::filesystem::path checkpoint = "fine_tune.safetensors";

  remove(checkpoint);
  const gr::io::OnnxModel unbroken = fine_tune(onnx, checkpoint, kSteps);
  remove(checkpoint);
  fine_tune(onnx, checkpoint, kSteps / 2);
  gr::io::OnnxModel resumed = fine_tune(onnx, checkpoint, kSteps);
  const bool same = resumed.serialize() == unbroken.serialize();
  std::printf("the resumed run ends on %s bits\n", same ? "the same" : "OTHER");

  resumed.metadata["stripes"] = "vertical, horizontal, diagonal";
  gr::io::write_onnx("fine_tune.onnx", resumed);

  gr::io::OnnxModel tuned = gr::io::read_onnx("fine_tune.onnx");
  tuned.set_training(false);
  const Batch batch;
  batch.draw(kSteps, 3);
  const float unseen = gr::cross_entropy(tuned(batch.images), batch.labels).read<float>()[0];
  std::printf("the loss on new images is %.3f, and that of a guess 1.099\n", unseen);
  return same && unseen < 0.3 ? 0 : 1;
}
