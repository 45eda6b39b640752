// Times the three passes of convolution beside oneDNN's. bench/README.md has examples.
#include <gradine/bench.h>
#include <gradine/info.h>

#include <CLI/CLI.hpp>
#include <nlohmann/json.hpp>

#include "race.h"

namespace gradine::bench {
namespace {

using Json = nlohmann::json;

const std::map<std::string, Pass> kPasses{
    {"forward", Pass::forward}, {"data", Pass::data}, {"weights", Pass::weights}};
const std::map<std::string, Rival> kRivals{{"onednn", Rival::onednn},
                                           {"one-thread", Rival::one_thread},
                                           {"tenfold-batch", Rival::tenfold_batch}};

struct Request {
  std::vector<std::string> layers{"listed"};
  std::vector<std::string> passes{"forward", "data", "weights"};
  std::string rival = "onednn";
  Rules rules;
  bool json = false;
  bool list = false;
};

/// The operations of the direct algorithm.
double flops_of(const Layer& layer) {
  return 2 * static_cast<double>(layer.y().product()) * static_cast<double>(layer.w().product()) /
         static_cast<double>(layer.out_channels);
}

Json to_json(const Entry& entry) {
  if (entry.implementation.empty()) return nullptr;
  return {{"implementation", entry.implementation},
          {"seconds", entry.seconds},
          {"scratch_bytes", entry.scratch_bytes}};
}

Json to_json(const Layer& layer) {
  return {{"class", class_of(layer)}, {"name", layer.name},
          {"layer", spell(layer)},    {"x", layer.x},
          {"w", layer.w()},           {"y", layer.y()},
          {"stride", layer.stride},   {"padding", layer.padding()},
          {"groups", layer.groups},   {"flops", flops_of(layer)}};
}

/// Of a parallel copy of as many bytes as the layer's three tensors hold.
double copy_seconds(const Layer& layer, const Rules& rules) {
  const auto count = layer.x.product() + layer.w().product() + layer.y().product();
  const double bytes = static_cast<double>(count) * (rules.dtype == "f32" ? 4 : 2);
  return bytes / check::copy_bandwidth(bytes);
}

void print_text(const Request& request, const std::vector<Layer>& layers) {
  const double peak = check::peak_flops();
  fmt::print("{:16} {:7} {:>8} {:>8} {:>6} {:>5} {:>7}  (peak {:.0f} GFLOP/s)\n", "layer", "pass",
             "ours, ms", "rival", "ratio", "peak", "differ", peak / 1e9);
  double logarithms = 0;
  for (const Layer& layer : layers) {
    for (const std::string& pass : request.passes) {
      const auto [ours, rival, difference] = race(layer, kPasses.at(pass), request.rules);
      logarithms += std::log(rival.seconds / ours.seconds);
      fmt::print("{:16} {:7} {:8.3f} {:8.3f} {:6.2f} {:4.0f}% {:7.0e}  {} | {}\n", layer.name, pass,
                 1e3 * ours.seconds, 1e3 * rival.seconds, rival.seconds / ours.seconds,
                 100 * flops_of(layer) / ours.seconds / peak, difference, ours.implementation,
                 rival.implementation.empty() ? "none on this CPU" : rival.implementation);
      std::fflush(stdout);
    }
  }
  const auto races = static_cast<double>(layers.size() * request.passes.size());
  fmt::print("geometric mean {:.2f}\n", std::exp(logarithms / races));
}

void print_json(const Request& request, const std::vector<Layer>& layers) {
  Json races = Json::array();
  double peak = 0;
  for (const Layer& layer : layers) {
    // A shared core can be slow for seconds on end.
    peak = std::max(peak, check::peak_flops());
    Json row = to_json(layer);
    row["copy_seconds"] = copy_seconds(layer, request.rules);
    for (const std::string& pass : request.passes) {
      const auto [ours, rival, difference] = race(layer, kPasses.at(pass), request.rules);
      row.update({{"pass", pass},
                  {"ours", to_json(ours)},
                  {"rival", to_json(rival)},
                  {"difference", difference}});
      races.push_back(row);
    }
  }
  const Json all{{"onednn", onednn_version()},
                 {"isa", info().instruction_sets.front()},
                 {"threads", info().threads},
                 {"peak_flops", peak},
                 {"races", races}};
  fmt::print("{}\n", all.dump());
}

void print_list(const Request&, const std::vector<Layer>& layers) {
  Json all = Json::array();
  for (const Layer& layer : layers) all.push_back(to_json(layer));
  fmt::print("{}\n", all.dump());
}

int run(int argc, char** argv) {
  Request request;
  CLI::App app("Times convolution beside a rival. OMP_NUM_THREADS sets the threads of both.");
  app.option_defaults()->always_capture_default();
  app.add_option("layers", request.layers,
                 "Names, classes, listed, unlisted, or layers such as 16x64x56x56,o128,k3,s2,g4");
  app.add_option("--pass", request.passes, "Some of the passes, with commas")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->check(CLI::IsMember(kPasses));
  app.add_option("--rival", request.rival, "oneDNN, or ourselves")->check(CLI::IsMember(kRivals));
  app.add_option("--dtype", request.rules.dtype)->check(CLI::IsMember({"f32", "bf16"}));
  app.add_option("--impl", request.rules.implementation, "Forces one of our implementations");
  app.add_option("--budget", request.rules.budget, "Seconds for each layer and pass")
      ->check(CLI::Range(0.0, 3600.0));
  app.add_flag("--json", request.json);
  app.add_flag("--list", request.list, "Only describes the layers, in JSON");
  CLI11_PARSE(app, argc, argv);

  request.rules.rival = kRivals.at(request.rival);
  std::vector<Layer> layers;
  for (const std::string& word : request.layers) {
    std::ranges::copy(find_layers(word), std::back_inserter(layers));
  }
  (request.list ? print_list : request.json ? print_json : print_text)(request, layers);
  return 0;
}

}  // namespace
}  // namespace gradine::bench

int main(int argc, char** argv) {
  try {
    return gradine::bench::run(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "bench_conv: %s\n", error.what());
    return 1;
  }
}
