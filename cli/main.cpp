// Parses the command line, and turns every failure into one line and an exit status.
#include <gradine/cuda.h>
#include <gradine/info.h>
#include <gradine/opencl.h>

#include <CLI/CLI.hpp>

#include "commands.h"
#include "output.h"
#include "platform/console.h"

namespace gradine::cli {
namespace {

using tasks::UsageError;

void add_flags(CLI::App& app, const std::vector<tasks::Flag>& flags) {
  for (const tasks::Flag& flag : flags) {
    const auto set_each = [set = flag.set](const CLI::results_t& words) {
      std::ranges::for_each(words, set);
      return true;
    };
    CLI::Option* const option = app.add_option(flag.name, set_each, flag.help)
                                    ->type_name(flag.type)
                                    ->required(flag.is_required);
    if (flag.type.empty()) option->expected(0)->take_last();
    if (flag.is_list) option->expected(1, -1)->allow_extra_args();
    if (!flag.group.empty()) option->group(flag.group);
  }
}

void add_common_flags(CLI::App& app, Common& common) {
  add_flags(app, tasks::flags_of(common.context));
  app.add_flag("--json", common.json, "Print one JSON object a line")->group("Everywhere");
}

template <class Flags>
CLI::App& add_command(CLI::App& app, const std::string& name, const std::string& help, Flags& flags,
                      const std::string& example) {
  CLI::App& command = *app.add_subcommand(name, help);
  command.footer("Example: gradine " + name + " " + example);
  add_flags(command, tasks::flags_of(flags));
  return command;
}

int run(const std::vector<std::string>& arguments) {
  CLI::App app("Trains and runs vision networks, and checks and times their kernels.", "gradine");
  app.set_version_flag("--version", [] { return info().version; });
  app.require_subcommand(0, 1);
  Common common;
  tasks::TrainFlags train_flags;
  tasks::EvalFlags eval_flags;
  tasks::PredictFlags predict_flags;
  tasks::AnswerFlags answer_flags;
  tasks::ExportFlags export_flags;
  tasks::InspectFlags inspect_flags;
  std::vector<std::string> pictures;
  std::vector<std::string> problems;

  CLI::App& train_app = add_command(
      app, "train", "Train a classifier, a detector or a segmenter", train_flags,
      "--model timm/resnet18.a1_in1k --data photos/ --out tuned.onnx --report tuned.html");
  CLI::App& eval_app = add_command(app, "eval", "Show how good a model is, class by class",
                                   eval_flags, "--model tuned.onnx --data photos/");
  CLI::App& predict_app =
      add_command(app, "predict", "Find the classes, the objects or the masks of pictures",
                  predict_flags, "--model tuned.onnx --out marked/ new-photos/");
  add_flags(predict_app, tasks::flags_of(answer_flags));
  predict_app.add_option("IMAGE", pictures, "Pictures, or folders of them")
      ->required()
      ->type_name("");
  CLI::App& export_app = add_command(app, "export", "Write a checkpoint's network as ONNX",
                                     export_flags, "--model run.safetensors --out tuned.onnx");
  CLI::App& inspect_app =
      add_command(app, "inspect", "Show a network's layers, sizes, memory and times", inspect_flags,
                  "resnet18.onnx --batch 16 --profile");
  inspect_app.add_option("FILE", inspect_flags.model, "An ONNX network, or OWNER/NAME on the hub")
      ->required()
      ->type_name("");
  CLI::App& check_app = *app.add_subcommand("check", "Compare kernels with the reference");
  CLI::App& bench_app = *app.add_subcommand("bench", "Time kernels against the machine's limits");
  CLI::App& info_app = *app.add_subcommand("info", "Show what this build can do here");
  for (CLI::App* const command : {&check_app, &bench_app}) {
    command->add_option("PROBLEM", problems,
                        "Such as 'conv x=8x16x28x28:nhwc w=32x16x3x3 padding=1' (a built-in list)");
  }
  for (CLI::App* const command : app.get_subcommands({})) add_common_flags(*command, common);
  add_common_flags(app, common);

  try {
    // CLI11 takes them from the back.
    app.parse(std::vector(arguments.rbegin(), arguments.rend()));
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    throw UsageError(std::string(error.what()) + " (see --help)");
  }
  common.context.threads = tasks::threads_within_limit(common.context.threads);
  // It throws what is missing, before anything else is printed.
  if (common.context.device == Device::cuda) cuda::describe();
  if (common.context.device == Device::opencl) opencl::describe();
  if (train_app) return train(common, train_flags);
  if (eval_app) return evaluate_model(common, eval_flags);
  if (predict_app) return predict(common, predict_flags, answer_flags, pictures);
  if (export_app) return cli::export_model(export_flags);
  if (inspect_app) return inspect(common, inspect_flags);
  if (check_app) return check_kernels(common, problems);
  if (bench_app) return bench_kernels(common, problems);
  if (info_app) return show_info(common);
  throw UsageError(
      "expected a command: train, eval, predict, export, inspect, check, bench or info (see "
      "--help)");
}

}  // namespace
}  // namespace gradine::cli

int main(int argc, char** argv) {
  using namespace gradine::cli;
  try {
    return run(gradine::platform::start_program(argc, argv));
  } catch (const UsageError& error) {
    print_message(error.what());
    return kWrongUsage;
  } catch (const gradine::tasks::Interrupted& stop) {
    // Under MPI, only one rank has something to say.
    if (*stop.what() != 0) print_message(stop.what());
    return kInterrupted + stop.signal;
  } catch (const std::bad_alloc&) {
    print_message("out of memory");
  } catch (const std::exception& error) {
    print_message(error.what());
  }
  return kFailed;
}
