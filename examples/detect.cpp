// Trains a detector from C++ on the scenes of make_pictures, and uses it. usage: detect FOLDER
#include <gradine/tasks.h>

#include <cmath>
#include <iostream>

namespace gr = gradine;

int main(int argc, char** argv) try {
  if (argc > 1) std::filesystem::current_path(argv[1]);

  const gr::tasks::Epoch best = gr::tasks::train(
      {.model = "small-cnn", .data = "scenes", .out = "detector.onnx", .epochs = 2},
      {.epoch = [](const gr::tasks::Epoch& epoch) { std::cout << row_of(epoch).text << '\n'; }});
  const gr::tasks::Predictor detector({.model = "detector.onnx"});
  for (const auto& [label, score, box] : detector.predict("scenes/val/images/0.jpg").guesses) {
    std::cout << detector.classes()[label] << " at " << box.x1 << ", " << box.y1 << '\n';
  }

  const gr::tasks::Scores again = gr::tasks::evaluate({.model = "detector.onnx", .data = "scenes"});
  return std::abs(again.loss - best.scores.loss) < 1e-4 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
