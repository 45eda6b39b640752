// Each command's flags, with their help and their ranges.
#include <gradine/names.h>

#include "tasks/flag_values.h"

namespace gradine::tasks {
namespace {

using Flags = std::vector<Flag>;

const Range<double> kShare{"0 to 1", [](double x) { return x >= 0 && x <= 1; }};
const Range<double> kBelowOne{"from 0 to below 1", [](double x) { return x >= 0 && x < 1; }};
const Range<double> kPositive{"a finite number above 0", [](double x) { return x > 0; }};
const Range<double> kNotNegative{"a finite number, 0 or more", [](double x) { return x >= 0; }};

void add_group(Flags& all, const std::string& heading, Flags group) {
  for (Flag& flag : group) {
    flag.group = heading;
    all.push_back(std::move(flag));
  }
}

Flags shape_flags(io::InputOptions& input) {
  static const Range<std::int64_t> sides{"N or HxW, from 1 to 16384",
                                         [](std::int64_t n) { return n >= 1 && n <= 16384; }};
  const auto parse = [](const std::string& word) {
    const auto size = parse_numbers("--size", word, sides, "xX,");
    if (size.size() > 2) refuse("--size", word, sides.words);
    return Shape{size.front(), size.back()};
  };
  using enum io::InputLayout;
  return {
      {"--size", "N|HxW",
       "Pixels of the input (the model's own, or else 224; a new detector's or segmenter's follow "
       "the data)",
       [=, &input](const std::string& word) { input.size = parse(word); },
       [=, &input] {
         if (input.size && parse(fmt::to_string(fmt::join(*input.size, "x"))) != *input.size) {
           refuse("--size", to_string(*input.size), "a height and a width");
         }
       }},
      choice_flag<io::InputLayout>("--layout", input.layout, {{"nchw", nchw}, {"nhwc", nhwc}},
                                   "The axes of the model's input, where its graph does not tell")};
}

void add_picture_flags(Flags& all, io::InputOptions& input) {
  const auto colours = [](const std::string& name, std::vector<double>& target,
                          const std::string& help, const Range<double>& range) -> Flag {
    return {
        name, "X|R,G,B", help,
        [=, &target](const std::string& word) { target = parse_numbers(name, word, range, ","); },
        [=, &target] {
          if (!target.empty())
            parse_numbers(name, fmt::to_string(fmt::join(target, ",")), range, ",");
        }};
  };
  const std::string heading =
      "Pictures (the defaults give way to what the model's graph and metadata say)";
  add_group(all, heading, shape_flags(input));
  add_group(
      all, heading,
      {choice_flag<io::Fit>(
           "--fit", input.fit, {{"crop", io::Fit::crop}, {"stretch", io::Fit::stretch}},
           "Classify the middle of a picture of other proportions, or all of it (crop)"),
       colours("--mean", input.scaling.mean, "Taken from values of 0 to 1 (0.485,0.456,0.406)",
               {"numbers from 0 to 1, such as 0.485,0.456,0.406", kShare.holds}),
       colours("--std", input.scaling.deviation, "Then divides them (0.229,0.224,0.225)",
               {"numbers above 0 and up to 1, such as 0.229,0.224,0.225",
                [](double deviation) { return deviation > 0 && deviation <= 1; }})});
}

std::string device_choices() {
  std::string choices;
  for (const Device each : all_devices()) choices += fmt::format("|{}", to_string(each));
  return choices.substr(1);
}

Flag column_flag(std::string& column) {
  return text_flag("--label-column", column, "NAME",
                   "The column of a CSV file that has the labels, where several could");
}

Flag report_flag(std::optional<std::string>& report) {
  return text_flag("--report", report, "FILE.html", "Write a page with the results, to look at");
}

Flag model_flag(std::string& model) {
  return required(
      text_flag("--model", model, "FILE", "ONNX, a checkpoint, or OWNER/NAME on the hub"), model);
}

Flags length_flags(TrainFlags& flags) {
  using enum TrainFlags::Keep;
  return {
      count_flag("--epochs", flags.epochs,
                 "Passes over the data (10 for a classifier of pictures, 2 on other data; for "
                 "boxes and masks, by their number)"),
      count_flag("--steps", flags.steps, "Batches to train on, in place of --epochs"),
      count_flag("--patience", flags.patience,
                 "Stop after this many epochs that are no better than the best"),
      number_flag("--minutes", flags.minutes, "Stop when training has taken this long", kPositive),
      choice_flag<TrainFlags::Keep>("--keep", flags.keep, {{"best", best}, {"last", last}},
                                    "The epoch that --out gets (best, if anything is held out)")};
}

Flags recipe_flags(TrainFlags& flags) {
  Flag optimizer =
      choice_flag<std::string>("--optimizer", flags.optimizer, {{"sgd", "sgd"}, {"adamw", "adamw"}},
                               "The optimiser (adamw)");
  optimizer.check = [&flags] {
    if (flags.optimizer != "sgd" && flags.optimizer != "adamw")
      refuse("--optimizer", flags.optimizer, "adamw|sgd");
  };
  const Flag freeze{.name = "--freeze",
                    .type = "NAME",
                    .help =
                        "Layers to leave as they are: names as `inspect` shows them, their "
                        "beginnings (layer1), or `backbone`",
                    .set =
                        [&flags](const std::string& names) {
                          std::ranges::copy(words_of(names, ","), std::back_inserter(flags.freeze));
                        },
                    .is_list = true};
  return {
      count_flag("--batch", flags.batch, "Examples in a step, on all ranks together"),
      optimizer,
      number_flag("--lr", flags.lr, "The peak learning rate", kPositive),
      number_flag("--backbone-rate", flags.backbone_rate, "The backbone's share of that rate",
                  kNotNegative),
      number_flag("--weight-decay", flags.weight_decay, "The optimiser's weight decay",
                  kNotNegative),
      number_flag("--clip", flags.clip, "The largest norm of all gradients (0 for any)",
                  kNotNegative),
      number_flag("--ema", flags.ema,
                  "The decay of the weights' moving average, which is what is judged and written "
                  "(0 for none)",
                  kBelowOne),
      number_flag("--balance", flags.balance,
                  "A class weighs its rarity to this power (0 for all alike)", kShare),
      count_flag("--seed", flags.seed, "Decides new weights, the split, order and augmentation (0)",
                 0, std::numeric_limits<std::int64_t>::max()),
      freeze,
      switch_flag("--freeze-statistics", flags.freeze_statistics,
                  "The model's batch norm uses its running statistics, and keeps them (on for tiny "
                  "batches and sets, unless --freeze-statistics=false)")};
}

Flags augmentation_flags(TrainFlags& flags) {
  return {
      number_flag("--flip", flags.flip, "The chance that a picture is mirrored (0.5; 0 for never)",
                  kShare),
      number_flag("--flip-vertical", flags.flip_vertical, "The same for top and bottom (0)",
                  kShare),
      number_flag<double>(
          "--crop", flags.crop,
          "The smallest share of the area that a random crop keeps (1 for no crop)",
          {"above 0 and up to 1", [](double share) { return share > 0 && share <= 1; }}),
      number_flag<double>("--zoom-out", flags.zoom_out,
                          "The largest multiple of the area that an example shows (1 for none)",
                          {"1 to 16", [](double area) { return area >= 1 && area <= 16; }}),
      number_flag("--colour", flags.colour,
                  "The most that brightness, contrast and saturation change (0 for not at all)",
                  kShare),
      number_flag("--val-share", flags.val_share,
                  "The chance that a picture is held out where there is no val/ (0.2)", kBelowOne)};
}

}  // namespace

std::string_view to_string(Task task) {
  return std::array{"classify", "detect", "segment"}.at(static_cast<std::size_t>(task));
}

Flags flags_of(TrainFlags& flags) {
  using enum Task;
  Flags all{
      text_flag("--model", flags.model, "FILE.onnx|OWNER/NAME|small-cnn",
                "The network, which may be a pretrained one on Hugging Face's hub (small-cnn; for "
                "boxes and masks timm/resnet18.a1_in1k)"),
      text_flag(
          "--data", flags.data, "DIR|FILE|fashion-mnist|synthetic",
          "Pictures with classes, boxes or masks, their label file, or IDX files (fashion-mnist)"),
      choice_flag<Task>("--task", flags.task,
                        {{"classify", classify}, {"detect", detect}, {"segment", segment}},
                        "For data that have several kinds of labels"),
      column_flag(flags.label_column),
      text_flag("--out", flags.out, "FILE.onnx", "Write the trained network here"),
      report_flag(flags.report),
      text_flag("--checkpoint", flags.checkpoint, "FILE",
                "Save the run here after each epoch and on Ctrl-C"),
      switch_flag("--resume", flags.resume, "Go on from the checkpoint, if there is one"),
      switch_flag("--overwrite", flags.overwrite,
                  "Replace an earlier run's checkpoint, or let --out replace --model")};
  add_group(all, "Length", length_flags(flags));
  add_group(all, "Recipe (the defaults depend on the task and the model, and a run prints them)",
            recipe_flags(flags));
  add_picture_flags(all, flags.input);
  add_group(all, "Training on pictures", augmentation_flags(flags));
  return all;
}

Flags flags_of(EvalFlags& flags) {
  Flags all{model_flag(flags.model),
            required(text_flag("--data", flags.data, "DIR|FILE|fashion-mnist",
                               "Its validation set is used, or else all of it"),
                     flags.data),
            choice_flag<std::string>("--split", flags.split,
                                     {{"train", "train"}, {"val", "val"}, {"test", "test"}},
                                     "Use this split of the pictures"),
            column_flag(flags.label_column),
            report_flag(flags.report),
            switch_flag("--include-trained", flags.include_trained,
                        "Also count the pictures that the model was trained on"),
            count_flag("--batch", flags.batch, "Examples at a time (32; for boxes and masks 8)")};
  add_picture_flags(all, flags.input);
  return all;
}

Flags flags_of(AnswerFlags& flags) {
  return {count_flag("--top", flags.top, "The likeliest classes to show (1)"),
          number_flag(
              "--threshold", flags.threshold,
              "The least score of an object, or of one of several labels (the model's own, or 0.5)",
              kShare),
          text_flag("--out", flags.out, "DIR",
                    "Write each picture here with what was found on it, or its mask"),
          switch_flag("--overwrite", flags.overwrite,
                      "Let --out replace files that Gradine did not write")};
}

Flags flags_of(PredictFlags& flags) {
  Flags all{model_flag(flags.model)};
  add_picture_flags(all, flags.input);
  return all;
}

Flags flags_of(ExportFlags& flags) {
  return {model_flag(flags.model),
          required(text_flag("--out", flags.out, "FILE.onnx", "Write its network here"), flags.out),
          switch_flag("--overwrite", flags.overwrite, "Let --out replace a checkpoint")};
}

Flags flags_of(InspectFlags& flags) {
  Flags all = shape_flags(flags.input);
  all.push_back(count_flag("--batch", flags.batch, "Examples at a time (1)"));
  all.push_back(
      switch_flag("--profile", flags.profile, "Run it, and time each layer and each kernel"));
  return all;
}

Flags flags_of(Context& context) {
  Flag threads = count_flag("--threads", context.threads, "Threads to use (all cores)", 1,
                            Context::kMaxThreads);
  // In a context, 0 stands for the default.
  threads.check = [] {};
  Flags all;
  add_group(all, "Everywhere",
            {threads,
             choice_flag("--device", context.device, device_choices(), device_named,
                         "Where kernels run (cpu)"),
             choice_flag("--precision", context.precision, "high|normal|fast|f16|bf16",
                         precision_named, "How exact they are (normal)")});
  return all;
}

}  // namespace gradine::tasks
