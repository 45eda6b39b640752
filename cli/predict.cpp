// The command that classifies pictures.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "output.h"
#include "summary.h"

namespace gradine::cli {
namespace {

void print_prediction(const Common& common, const std::string& file,
                      const std::vector<double>& odds, const std::vector<std::string>& names,
                      std::size_t top) {
  std::vector<std::size_t> order(odds.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t i) { return std::pair(-odds[i], i); });
  order.resize(std::min(top, order.size()));
  std::vector<std::string> classes;
  std::vector<double> probabilities;
  std::string line = io::printable(file) + ':';
  for (const std::size_t i : order) {
    line += fmt::format("{} {} {:.1f}%", classes.empty() ? "" : ",", io::printable(names[i]),
                        100 * odds[i]);
    classes.push_back(names[i]);
    probabilities.push_back(odds[i]);
  }
  print_result(common, line,
               {{"file", io::as_utf8(file)},
                {"class", classes[0]},
                {"probability", probabilities[0]},
                {"classes", classes},
                {"probabilities", probabilities}});
}

/// The file itself, or the pictures in a folder.
std::vector<std::filesystem::path> pictures_at(const std::string& path) {
  if (std::error_code ignored; !std::filesystem::is_directory(path, ignored)) return {path};
  std::vector<std::string> notes;
  std::vector<std::filesystem::path> files = io::list_images(path, &notes);
  std::ranges::for_each(notes, print_message);
  if (files.empty()) throw FileError(path + ": has no pictures");
  return files;
}

}  // namespace

int predict(const Common& common, const PredictFlags& flags) {
  const Scope scope(common.context);
  Network network(flags.model, {.size = flags.input.size});
  network.read_account(flags.input);
  require_settled(network.file, network.account);
  const io::Preprocessing preprocessing =
      about(network.file, [&] { return network.account.preprocessing(); });
  const io::ImageClassifier classifier = network.classifier();
  const Var x = input(batch_of(1, preprocessing.shape));
  const Program program = network.program_for(classifier, x, common.context);

  bool has_begun = false;
  const auto classify = [&](const std::string& file, const Tensor& image) {
    std::copy_n(image.data<float>(), image.count(), x.write<float>().begin());
    about(flags.model, [&] { program.run(); });
    const std::vector<double> odds = program.output(0).values();
    if (!std::isfinite(std::accumulate(odds.begin(), odds.end(), 0.0))) {
      throw Error(fmt::format("{}: gives values that are not finite for {}", flags.model, file));
    }
    if (!std::exchange(has_begun, true))
      print_account(network.file, network.account, Source::pictures);
    print_prediction(common, file, odds, network.account.classes.value, flags.top);
  };
  int status = kDone;
  // A file that cannot be read stops no other.
  const auto attempt = [&](const auto& work) {
    try {
      work();
    } catch (const FileError& error) {
      print_message(error.what());
      status = kFailed;
    }
  };
  for (const std::string& path : flags.images) {
    attempt([&] {
      for (const std::filesystem::path& file : pictures_at(path)) {
        attempt([&] { classify(file.string(), io::read_image(file, preprocessing)); });
      }
    });
  }
  return status;
}

}  // namespace gradine::cli
