// Trains a position-sensitive detection head to name the items in sloppy boxes, once with fixed
// bins and once with learned offsets, and draws where the bins moved.
//
//     deformable_head [--steps N] [--data DIR] [--out FILE.png]
#include <gradine/gradine.h>
#include <gradine/layers.h>
#include <gradine/optimizer.h>

#include <charconv>
#include <cstdio>
#include <optional>

#include "support/canvas.h"
#include "support/scenes.h"

namespace {

namespace gr = gradine;
namespace nn = gradine::nn;

constexpr std::int64_t kClasses = 10;
/// A box is cut into kGrid x kGrid bins.
constexpr std::int64_t kGrid = 4;
constexpr std::int64_t kBins = kGrid * kGrid;
const gr::DeformPsRoiPoolOptions kPooling{.output_size = kGrid,
                                          .spatial_scale = 1.0 / 4,
                                          .group_size = kGrid,
                                          .sample_per_part = 2,
                                          .trans_std = 0.1};

enum class Bins : std::uint8_t { fixed, learned };

/// As R-FCN: each bin of a box reads class scores from maps of its own, and the bins vote. To learn
/// offsets, a first pooling looks at the box as it is, and says where the second shall look.
struct Detector {
  Detector(const Batch& batch, Bins bins) {
    nn::Initializer init;
    const nn::Sequential score_maps(nn::Conv(init, 1, 16, {3, 3}, {.stride = 2, .padding = 1}),
                                    gr::relu,
                                    nn::Conv(init, 16, 32, {3, 3}, {.stride = 2, .padding = 1}),
                                    gr::relu, nn::Conv(init, 32, 32, {3, 3}, {.padding = 1}),
                                    gr::relu, nn::Conv(init, 32, kClasses * kBins, {1, 1}));
    parameters = score_maps.parameters();
    const gr::Var maps = score_maps(batch.images);
    gr::Var votes = gr::deform_ps_roi_pool(maps, batch.rois, {}, kPooling);

    if (bins == Bins::learned) {
      const nn::Sequential shifts(nn::Linear(init, kClasses * kBins, 64), gr::relu,
                                  nn::Linear(init, 64, 2 * kBins));
      for (const gr::Var& parameter : shifts.parameters()) parameters.push_back(parameter);
      offsets = gr::reshape(shifts(gr::flatten(votes)), {-1, 2, kGrid, kGrid});
      votes = gr::deform_ps_roi_pool(maps, batch.rois, offsets, kPooling);
    }
    logits = gr::mean(votes, {.axes = {2, 3}});
  }

  std::vector<gr::Var> parameters;
  /// [box, x or y, bin row, bin column], or none.
  gr::Var offsets;
  gr::Var logits;
};

void train(const Detector& detector, Batch& batch, Scenes scenes, std::int64_t steps) {
  const gr::Var loss = gr::cross_entropy(detector.logits, batch.labels);
  const gr::Schedule rate = gr::cosine(5e-3, steps);
  gr::Optimizer optimizer = gr::Optimizer::adamw(detector.parameters, rate(0));
  for (std::int64_t step = 0; step < steps; ++step) {
    scenes.fill(batch);
    optimizer.set_rate(rate(step));
    const double value = optimizer.step(loss);
    if (step % 250 == 0)
      std::fprintf(stderr, "step %5d  loss %.3f\n", static_cast<int>(step), value);
  }
}

/// The centre of a bin, in the scene's pixels.
struct Move {
  Point from;
  Point to;
};

Move move_of(const Detector& detector, const Batch& batch, int item, int bin) {
  const Placement& place = batch.placements[item];
  const Point size = place.high - place.low;
  const auto [row, column] = std::div(std::int64_t{bin}, kGrid);
  const Point from =
      place.low + Point{size.x * (column + 0.5), size.y * (row + 0.5)} * (1.0 / kGrid);
  if (!detector.offsets) return {from, from};
  const float* const shift = &detector.offsets.read<float>()[2 * kBins * item + bin];
  return {from, from + Point{size.x * shift[0], size.y * shift[kBins]} * kPooling.trans_std};
}

/// Prints the accuracy, and how far the middle of a box's bins is from that of its item.
void evaluate(const char* name, const Detector& detector, Batch& batch, Scenes scenes,
              std::int64_t batches) {
  double right = 0;
  double miss = 0;
  for (std::int64_t i = 0; i < batches; ++i) {
    scenes.fill(batch);
    for (int item = 0; item < Batch::kItems; ++item) {
      const std::int32_t label = batch.labels.read<std::int32_t>()[item];
      const auto scores = detector.logits.read<float>().subspan(item * kClasses, kClasses);
      right += std::ranges::max_element(scores) - scores.begin() == label ? 1 : 0;
      Point sum;
      for (int bin = 0; bin < kBins; ++bin) sum = sum + move_of(detector, batch, item, bin).to;
      miss += (sum * (1.0 / kBins) - batch.placements[item].item_centre).length();
    }
  }
  const double items = static_cast<double>(batches) * Batch::kItems;
  std::printf("%-16s accuracy %.1f%% on %.0f test items; the bins are %.1f pixels off the item\n",
              name, 100 * right / items, items, miss / items);
}

/// The batch's first scenes, with each box, and a line from each bin to where it went.
Canvas picture(const Detector& detector, const Batch& batch) {
  constexpr int kZoom = 4;
  constexpr int kAcross = 3;
  constexpr int kDown = 2;
  constexpr int kPitch = (Batch::kSide + 1) * kZoom;
  constexpr Colour kYellow{255, 210, 0};
  constexpr Colour kBlue{40, 160, 255};
  constexpr Colour kRed{255, 50, 40};
  Canvas canvas(kAcross * kPitch - kZoom, kDown * kPitch - kZoom, {255, 255, 255});
  const auto on_canvas = [&](int scene, Point point) {
    const auto [row, column] = std::div(scene, kAcross);
    return Point(column, row) * kPitch + point * kZoom;
  };

  const std::span<const float> pixels = batch.images.read<float>();
  for (int i = 0; i < kAcross * kDown * Batch::kSide * Batch::kSide; ++i) {
    const auto [scene, pixel] = std::div(i, Batch::kSide * Batch::kSide);
    const auto [y, x] = std::div(pixel, Batch::kSide);
    const auto grey = static_cast<std::uint8_t>(200 * pixels[i]);
    canvas.square(on_canvas(scene, Point(x, y)), kZoom, {grey, grey, grey});
  }
  for (int item = 0; item < kAcross * kDown * Batch::kItemsPerScene; ++item) {
    const int scene = item / Batch::kItemsPerScene;
    const Placement& place = batch.placements[item];
    canvas.frame(on_canvas(scene, place.low), on_canvas(scene, place.high), kYellow);
    for (int bin = 0; bin < kBins; ++bin) {
      const auto [from, to] = move_of(detector, batch, item, bin);
      canvas.line(on_canvas(scene, from), on_canvas(scene, to), kBlue);
      canvas.square(on_canvas(scene, to) - Point{2, 2}, 5, kRed);
    }
  }
  return canvas;
}

struct Arguments {
  std::int64_t steps = 1500;
  std::string data = "/usr/share/datasets/fashion-mnist";
  std::string out = "deformable-head.png";
};

std::optional<Arguments> parse(std::span<char*> words) {
  Arguments arguments;
  for (; words.size() >= 2; words = words.subspan(2)) {
    const std::string_view flag = words[0];
    const std::string_view value = words[1];
    if (flag == "--data") {
      arguments.data = value;
    } else if (flag == "--out") {
      arguments.out = value;
    } else if (flag == "--steps") {
      const char* const end = words[1] + value.size();
      const auto parsed = std::from_chars(words[1], end, arguments.steps);
      if (parsed.ec != std::errc() || parsed.ptr != end || arguments.steps < 1) return {};
    } else {
      return {};
    }
  }
  return words.empty() ? std::optional(arguments) : std::nullopt;
}

void run(const Arguments& arguments) {
  const Scenes training(arguments.data + "/train");
  const Scenes test(arguments.data + "/t10k");
  // A short run gets a short test.
  const std::int64_t test_batches = std::min(test.size() / Batch::kItems, arguments.steps);
  Batch batch;
  for (const Bins bins : {Bins::fixed, Bins::learned}) {
    const Detector detector(batch, bins);
    train(detector, batch, training, arguments.steps);
    evaluate(bins == Bins::fixed ? "fixed bins:" : "learned offsets:", detector, batch, test,
             test_batches);
    if (bins == Bins::learned) picture(detector, batch).save(arguments.out);
  }
  std::printf("wrote %s\n", arguments.out.c_str());
}

}  // namespace

int main(int argc, char** argv) try {
  const std::optional<Arguments> arguments = parse({argv + 1, argv + argc});
  if (!arguments) {
    std::fputs("usage: deformable_head [--steps N] [--data DIR] [--out FILE.png]\n", stderr);
    return 2;
  }
  run(*arguments);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "deformable_head: %s\n", error.what());
  return 1;
}
