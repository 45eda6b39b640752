// Parses the command line, and turns every failure into one line and an exit status.
#include <gradine/cuda.h>
#include <gradine/info.h>

#include <CLI/CLI.hpp>
#include <charconv>
#include <cmath>

#include "commands.h"
#include "output.h"

namespace gradine::cli {
namespace {

/// Adds a flag that takes a decimal number for which `is_valid` holds. CLI11's own conversion
/// would read "010" as 8.
template <class T, class Target>
CLI::Option* add_number(CLI::App& app, const std::string& name, Target& target,
                        const std::string& help, const std::string& expected,
                        const std::function<bool(T)>& is_valid) {
  const auto parse = [=, &target](const std::string& word) {
    T value{};
    const char* const end = word.data() + word.size();
    const auto [stop, error] = std::from_chars(word.data(), end, value);
    if (error != std::errc() || stop != end || !is_valid(value)) {
      throw UsageError(name + " is '" + word + "', expected " + expected);
    }
    target = value;
  };
  return app.add_option_function<std::string>(name, parse, help)
      ->type_name(std::is_integral_v<T> ? "N" : "X");
}

template <class Target>
CLI::Option* add_count(CLI::App& app, const std::string& name, Target& target,
                       const std::string& help, std::int64_t low = 1,
                       std::int64_t high = 1'000'000'000) {
  return add_number<std::int64_t>(
      app, name, target, help,
      "a whole number from " + std::to_string(low) + " to " + std::to_string(high),
      [=](std::int64_t value) { return value >= low && value <= high; });
}

template <class T>
void add_choice(CLI::App& app, const std::string& name, T& target, const std::vector<T>& choices,
                const std::string& help) {
  const auto word_for = [](const T& choice) {
    if constexpr (std::is_enum_v<T>) {
      return std::string(to_string(choice));
    } else {
      return choice;
    }
  };
  std::string words;
  for (const T& choice : choices) words += (words.empty() ? "" : "|") + word_for(choice);
  const auto parse = [=, &target](const std::string& word) {
    const auto found = std::ranges::find(choices, word, word_for);
    if (found == choices.end()) throw UsageError(name + " is '" + word + "', expected " + words);
    target = *found;
  };
  app.add_option_function<std::string>(name, parse, help + " (" + word_for(target) + ")")
      ->type_name(words);
}

void add_common_flags(CLI::App& app, Common& common) {
  using enum Precision;
  Context& context = common.context;
  add_count(app, "--threads", context.threads, "Threads to use (all cores)", 1,
            Context::kMaxThreads);
  add_choice(app, "--device", context.device, {Device::cpu, Device::cuda}, "Where kernels run");
  add_choice(app, "--precision", context.precision, {high, normal, f16, bf16},
             "How exact they are");
  app.add_flag("--json", common.json, "Print one JSON object a line");
}

void add_train_flags(CLI::App& app, TrainFlags& flags) {
  add_choice<std::string>(app, "--model", flags.model, {"small-cnn"}, "The network");
  app.add_option("--data", flags.data,
                 "fashion-mnist, synthetic, or a folder of IDX files (fashion-mnist)")
      ->type_name("NAME|DIR");
  add_count(app, "--epochs", flags.epochs, "Passes over the data (2)")
      ->excludes(add_count(app, "--steps", flags.steps, "Batches to train on"));
  add_count(app, "--batch", flags.batch, "Examples in a step (128)");
  add_choice<std::string>(app, "--optimizer", flags.optimizer, {"sgd", "adamw"}, "The optimiser");
  add_number<double>(app, "--lr", flags.rate, "The peak learning rate (adamw 0.003, sgd 0.05)",
                     "a finite number above 0",
                     [](double rate) { return rate > 0 && std::isfinite(rate); });
  add_count(app, "--seed", flags.seed, "Decides the first weights and the data's order (0)", 0,
            std::numeric_limits<std::int64_t>::max());
  app.add_option_function<std::string>(
         "--checkpoint", [&](const std::string& file) { flags.checkpoint = file; },
         "Write the weights here, as safetensors, after each epoch")
      ->type_name("FILE");
}

int run(int argc, char** argv) {
  CLI::App app("Trains convolutional networks, and checks and times their kernels.", "gradine");
  app.set_version_flag("--version", [] { return info().version; });
  app.require_subcommand(0, 1);
  Common common;
  TrainFlags train_flags;
  std::vector<std::string> problems;

  CLI::App& train_app = *app.add_subcommand("train", "Train a classifier");
  CLI::App& check_app = *app.add_subcommand("check", "Compare kernels with the reference");
  CLI::App& bench_app = *app.add_subcommand("bench", "Time kernels against the machine's limits");
  CLI::App& info_app = *app.add_subcommand("info", "Show what this build can do here");
  add_train_flags(train_app, train_flags);
  for (CLI::App* const command : {&check_app, &bench_app}) {
    command->add_option("PROBLEM", problems,
                        "Such as 'conv x=8x16x28x28:nhwc w=32x16x3x3 padding=1' (a built-in list)");
  }
  for (CLI::App* const command : {&app, &train_app, &check_app, &bench_app, &info_app}) {
    add_common_flags(*command, common);
  }

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    throw UsageError(std::string(error.what()) + " (see --help)");
  }
  // It throws what is missing, before anything else is printed.
  if (common.context.device == Device::cuda) cuda::describe();
  if (train_app) return train(common, train_flags);
  if (check_app) return check_kernels(common, problems);
  if (bench_app) return bench_kernels(common, problems);
  if (info_app) return show_info(common);
  throw UsageError("expected a command: train, check, bench or info (see --help)");
}

}  // namespace
}  // namespace gradine::cli

int main(int argc, char** argv) {
  using namespace gradine::cli;
  try {
    return run(argc, argv);
  } catch (const UsageError& error) {
    print_error(error.what());
    return kWrongUsage;
  } catch (const std::bad_alloc&) {
    print_error("out of memory");
  } catch (const std::exception& error) {
    print_error(error.what());
  }
  return kFailed;
}
