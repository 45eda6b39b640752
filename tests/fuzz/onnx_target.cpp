// A model's bytes, or a sketch of them, through all that the command line does with a model.
#include <gradine/gradine.h>
#include <gradine/io/images.h>
#include <gradine/io/onnx.h>

#include <algorithm>

#include "fuzz/onnx_seeds.h"
#include "fuzz/sketch.h"
#include "fuzz/targets.h"

namespace test::fuzz {
namespace {

namespace gr = gradine;

/// Larger programs are compiled, and not run.
constexpr std::size_t kSmallArena = 1 << 20;

void train_once(const gr::io::OnnxModel& model) {
  gr::Shape batch{3};
  for (const std::int64_t extent : model.input_shape()) batch.push_back(extent < 0 ? 8 : extent);
  const gr::Var x = gr::input(batch);
  std::vector<gr::Var> leaves = model.parameters();
  leaves.push_back(x);
  const gr::Program step(grad(sum(model(x)), leaves));
  if (step.planned_bytes() > kSmallArena) return;
  std::ranges::fill(x.write<float>(), 0.5F);
  step.run();
}

void use(gr::io::OnnxModel& model, const Path& file) {
  accepts([&] { gr::io::stored_task(model.metadata); });
  accepts([&] { model.layers(); }, file);
  accepts([&] { train_once(model); });
  accepts([&] { model.replace_classifier(model.classes() % 5 + 2); }, file);
  accepts([&] { model.set_input_shape({4, 8, 5}); }, file);
  std::vector<std::byte> written;
  if (!accepts([&] { written = model.serialize(); }, file)) return;
  // Nothing catches a refusal of what we wrote ourselves.
  gr::io::parse_onnx(written);
}

bool run_onnx(const std::string& input) {
  // A model begins with its IR version, which is field 1.
  const bool is_model = input.starts_with('\x08');
  const Path file = scratch_folder().write("model.onnx", is_model ? input : onnx_from(input));
  static const Path external = scratch_folder().write("data.bin", std::string(64, '\0'));
  std::optional<gr::io::OnnxModel> model;
  if (accepts([&] { model = gr::io::read_onnx(file); }, file)) use(*model, file);
  return model.has_value();
}

Inputs onnx_seeds() {
  Inputs seeds(std::begin(kWholeSketches), std::end(kWholeSketches));
  for (const char* const nodes : kOnImages) {
    seeds.push_back(std::string("input f32:2x4x6x6; ") + nodes);
  }
  for (const int sketch : {0, 4, 6}) seeds.push_back(onnx_from(seeds[sketch]));
  return seeds;
}

}  // namespace

Target onnx_target() {
  return {"onnx", run_onnx, onnx_seeds,
          "$0 $1 $2 $3 - >0 >2 f32: f32:0 i64:0 i64:1:0 bool:1 allowzero=1 axis=0 axes=0, mode=edge"
          " auto_pad=VALID fmod=1 half_pixel_symmetric asymmetric pytorch_half_pixel floor to=10"};
}

}  // namespace test::fuzz
