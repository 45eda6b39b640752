// Parses the command line, and turns every failure into one line and an exit status.
#include <gradine/cuda.h>
#include <gradine/info.h>
#include <gradine/names.h>

#include <csignal>

#include "budget.h"
#include "flags.h"
#include "output.h"

namespace gradine::cli {
namespace {

constexpr const char* kPictures =
    "Pictures (the defaults give way to what the model's graph and metadata say)";

void add_common_flags(CLI::App& app, Common& common) {
  Context& context = common.context;
  app.option_defaults()->group("Everywhere");
  add_count(app, "--threads", context.threads, "Threads to use (all cores)", 1,
            Context::kMaxThreads);
  add_choice(app, "--device", context.device, "cpu|cuda", device_named, "Where kernels run (cpu)");
  add_choice(app, "--precision", context.precision, "high|normal|fast|f16|bf16", precision_named,
             "How exact they are (normal)");
  app.add_flag("--json", common.json, "Print one JSON object a line");
}

void add_shape_flags(CLI::App& app, io::InputOptions& flags) {
  add_value(app, "--size", "N|HxW", "Pixels of the input (the model's own, or else 224)",
            [&](const std::string& word) {
              const Range<std::int64_t> sides{"N or HxW, from 1 to 16384",
                                              [](std::int64_t n) { return n >= 1 && n <= 16384; }};
              const auto size = parse_numbers("--size", word, sides, "xX,");
              if (size.size() > 2) refuse("--size", word, sides.words);
              flags.size = {size.front(), size.back()};
            });
  using enum io::InputLayout;
  add_choice<io::InputLayout>(app, "--layout", flags.layout, {{"nchw", nchw}, {"nhwc", nhwc}},
                              "The axes of the model's input, where its graph does not tell");
}

void add_picture_flags(CLI::App& app, io::InputOptions& flags) {
  app.option_defaults()->group(kPictures);
  add_shape_flags(app, flags);
  add_choice<io::Fit>(app, "--fit", flags.fit,
                      {{"crop", io::Fit::crop}, {"stretch", io::Fit::stretch}},
                      "Take the middle of a picture of other proportions, or all of it (crop)");
  const auto add_colours = [&](const std::string& name, std::vector<double>& target,
                               const std::string& help, const Range<double>& range) {
    add_value(app, name, "X|R,G,B", help, [=, &target](const std::string& word) {
      target = parse_numbers(name, word, range, ",");
    });
  };
  add_colours("--mean", flags.scaling.mean, "Taken from values of 0 to 1 (0.485,0.456,0.406)",
              {"numbers from 0 to 1, such as 0.485,0.456,0.406",
               [](double mean) { return mean >= 0 && mean <= 1; }});
  add_colours("--std", flags.scaling.deviation, "Then divides them (0.229,0.224,0.225)",
              {"numbers above 0 and up to 1, such as 0.229,0.224,0.225",
               [](double deviation) { return deviation > 0 && deviation <= 1; }});
}

void add_recipe_flags(CLI::App& app, TrainFlags& flags) {
  app.option_defaults()->group("Recipe");
  CLI::Option* const epochs =
      add_count(app, "--epochs", flags.epochs, "Passes over the data (10 on pictures, or else 2)");
  add_count(app, "--steps", flags.steps, "Batches to train on")->excludes(epochs);
  add_count(
      app, "--batch", flags.batch,
      "Examples in a step, on all ranks together (32; small-cnn on IDX or synthetic data 128)");
  add_choice<std::string>(app, "--optimizer", flags.optimizer, {{"sgd", "sgd"}, {"adamw", "adamw"}},
                          "The optimiser (adamw)");
  add_number<double>(app, "--lr", flags.rate,
                     "The peak rate (adamw 0.0003, sgd 0.005; ten times that for small-cnn)",
                     {"a finite number above 0", [](double rate) { return rate > 0; }});
  add_count(app, "--seed", flags.seed, "Decides new weights, the split, order and augmentation (0)",
            0, std::numeric_limits<std::int64_t>::max());
  app.add_option("--freeze", flags.freeze,
                 "Layers to leave as they are: names as `inspect` shows them, their beginnings "
                 "(layer1), or `backbone` for all but the classifier")
      ->delimiter(',')
      ->transform([](const std::string& name) { return CLI::detail::trim_copy(name); })
      ->type_name("NAME");
  app.add_flag("--freeze-statistics", flags.freeze_statistics,
               "All batch norm uses its running statistics, and keeps them");
}

void add_train_flags(CLI::App& app, TrainFlags& flags) {
  app.footer(
      "Example: gradine train --model timm/resnet18.a1_in1k --data photos/ --out tuned.onnx");
  add_path(app, "--model", flags.model, "FILE.onnx|OWNER/NAME|small-cnn",
           "The network, which may be a pretrained one on Hugging Face's hub (small-cnn)");
  add_path(app, "--data", flags.data, "fashion-mnist|synthetic|DIR",
           "A folder has a subfolder of pictures for each class, or IDX files (fashion-mnist)");
  add_path(app, "--out", flags.out, "FILE.onnx", "Write the trained network here");
  CLI::Option* const checkpoint = add_path(app, "--checkpoint", flags.checkpoint, "FILE",
                                           "Save the run here after each epoch and on Ctrl-C");
  app.add_flag("--resume", flags.resume, "Go on from the checkpoint, if there is one")
      ->needs(checkpoint);
  app.add_flag("--overwrite", flags.overwrite,
               "Replace an earlier run's checkpoint, or let --out replace --model");
  add_recipe_flags(app, flags);
  add_picture_flags(app, flags.input);
  app.option_defaults()->group("Training on pictures");
  add_number<double>(app, "--flip", flags.flip,
                     "The chance that a picture is mirrored (0.5; 0 for never)",
                     {"0 to 1", [](double chance) { return chance >= 0 && chance <= 1; }});
  add_number<double>(app, "--crop", flags.crop,
                     "The smallest share of the area that a random crop keeps (0.7; 1 for no crop)",
                     {"above 0 and up to 1", [](double share) { return share > 0 && share <= 1; }});
  add_number<double>(app, "--val-share", flags.validation_share,
                     "The chance that a picture is held out where there is no val/ (0.2)",
                     {"from 0 to below 1", [](double share) { return share >= 0 && share < 1; }});
}

void add_eval_flags(CLI::App& app, EvalFlags& flags) {
  app.footer("Example: gradine eval --model tuned.onnx --data photos/");
  add_path(app, "--model", flags.model, "FILE", "The classifier: ONNX, or a checkpoint")
      ->required();
  add_path(app, "--data", flags.data, "fashion-mnist|DIR",
           "Of a folder, its val/ or its IDX test set, or else all of it")
      ->required();
  app.add_flag("--include-trained", flags.include_trained,
               "Also count the pictures that the model was trained on");
  add_count(app, "--batch", flags.batch, "Examples at a time (32)");
  add_picture_flags(app, flags.input);
}

void add_predict_flags(CLI::App& app, PredictFlags& flags) {
  app.footer("Example: gradine predict --model tuned.onnx --top 3 new.jpg");
  add_path(app, "--model", flags.model, "FILE", "The classifier: ONNX, or a checkpoint")
      ->required();
  app.add_option("IMAGE", flags.images, "Pictures, or folders of them")->required()->type_name("");
  add_count(app, "--top", flags.top, "The likeliest classes to show (1)");
  add_picture_flags(app, flags.input);
}

void add_export_flags(CLI::App& app, ExportFlags& flags) {
  app.footer("Example: gradine export --model run.safetensors --out tuned.onnx");
  add_path(app, "--model", flags.model, "FILE", "A checkpoint, or OWNER/NAME on the hub")
      ->required();
  add_path(app, "--out", flags.out, "FILE.onnx", "Write its network here")->required();
  app.add_flag("--overwrite", flags.overwrite, "Let --out replace a checkpoint");
}

void add_inspect_flags(CLI::App& app, InspectFlags& flags) {
  app.footer("Example: gradine inspect resnet18.onnx --batch 16 --profile");
  add_path(app, "FILE", flags.model, "", "An ONNX network, or OWNER/NAME on the hub")->required();
  add_count(app, "--batch", flags.batch, "Examples at a time (1)");
  add_shape_flags(app, flags.input);
  app.add_flag("--profile", flags.profile, "Run it, and time each layer and each kernel");
}

int run(int argc, char** argv) {
  CLI::App app("Trains and runs convolutional networks, and checks and times their kernels.",
               "gradine");
  app.set_version_flag("--version", [] { return info().version; });
  app.require_subcommand(0, 1);
  Common common;
  TrainFlags train_flags;
  EvalFlags eval_flags;
  PredictFlags predict_flags;
  ExportFlags export_flags;
  InspectFlags inspect_flags;
  std::vector<std::string> problems;

  CLI::App& train_app = *app.add_subcommand("train", "Train or fine-tune a classifier");
  CLI::App& eval_app = *app.add_subcommand("eval", "Show a classifier's accuracy, class by class");
  CLI::App& predict_app = *app.add_subcommand("predict", "Classify pictures");
  CLI::App& export_app = *app.add_subcommand("export", "Write a checkpoint's network as ONNX");
  CLI::App& inspect_app =
      *app.add_subcommand("inspect", "Show a network's layers, sizes, memory and times");
  CLI::App& check_app = *app.add_subcommand("check", "Compare kernels with the reference");
  CLI::App& bench_app = *app.add_subcommand("bench", "Time kernels against the machine's limits");
  CLI::App& info_app = *app.add_subcommand("info", "Show what this build can do here");
  add_train_flags(train_app, train_flags);
  add_eval_flags(eval_app, eval_flags);
  add_predict_flags(predict_app, predict_flags);
  add_export_flags(export_app, export_flags);
  add_inspect_flags(inspect_app, inspect_flags);
  for (CLI::App* const command : {&check_app, &bench_app}) {
    command->add_option("PROBLEM", problems,
                        "Such as 'conv x=8x16x28x28:nhwc w=32x16x3x3 padding=1' (a built-in list)");
  }
  for (CLI::App* const command : app.get_subcommands({})) add_common_flags(*command, common);
  add_common_flags(app, common);

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    throw UsageError(std::string(error.what()) + " (see --help)");
  }
  common.context.threads = threads_within_limit(common.context.threads);
  // It throws what is missing, before anything else is printed.
  if (common.context.device == Device::cuda) cuda::describe();
  if (train_app) return train(common, train_flags);
  if (eval_app) return evaluate_model(common, eval_flags);
  if (predict_app) return predict(common, predict_flags);
  if (export_app) return export_model(export_flags);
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
  // Past a limit on the size of files, a write then fails as it does on a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
  occupy_standard_streams();
  try {
    return run(argc, argv);
  } catch (const UsageError& error) {
    print_message(error.what());
    return kWrongUsage;
  } catch (const std::bad_alloc&) {
    print_message("out of memory");
  } catch (const std::exception& error) {
    print_message(error.what());
  }
  return kFailed;
}
