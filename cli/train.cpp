// From the flags of `train` to a run, and from its end to a file.
#include <fmt/format.h>
#include <gradine/io/files.h>

#include "budget.h"
#include "destinations.h"
#include "interrupt.h"
#include "output.h"
#include "run.h"
#include "summary.h"

namespace gradine::cli {
namespace {

/// The share of the steps over which the rate climbs to its peak.
constexpr std::int64_t kWarmUpPercent = 15;

std::int64_t wanted_batch(const TrainFlags& flags, Source source) {
  return flags.batch.value_or(flags.model == kSmallCnn && source != Source::pictures ? 128 : 32);
}

double peak_rate(const TrainFlags& flags) {
  const bool sgd = flags.optimizer == "sgd";
  if (flags.model == kSmallCnn) return flags.rate.value_or(sgd ? 0.05 : 3e-3);
  return flags.rate.value_or(sgd ? 5e-3 : 3e-4);
}

void check_flags(const TrainFlags& flags) {
  if (flags.model == kSmallCnn && (!flags.freeze.empty() || flags.freeze_statistics)) {
    throw UsageError("only an ONNX model can be frozen: small-cnn starts from random weights");
  }
  if (flags.model != kSmallCnn && flags.model.find_first_of("./") == std::string::npos &&
      !std::filesystem::exists(flags.model)) {
    throw UsageError("--model is '" + flags.model +
                     "', expected small-cnn or an ONNX file, or OWNER/NAME on the hub");
  }
  if (flags.out && flags.checkpoint && io::same_file(*flags.out, *flags.checkpoint)) {
    throw UsageError("--out and --checkpoint are both " + *flags.out + ", expected two files");
  }
}

/// Reads the data, and settles how the learner takes them.
Data open_data(const Common& common, const TrainFlags& flags, Learner& learner,
               const Ranks& ranks) {
  const Source source = source_of(flags.data);
  if (source == Source::idx) {
    Data data = read_idx_data(flags.data, flags.input);
    learner.read_account(source, &data);
    return data;
  }
  learner.read_account(source, nullptr);
  const io::ModelAccount& account = learner.account();
  if (source == Source::synthetic) {
    return {.name = flags.data,
            .classes = account.classes.value.empty() ? numbered(10) : account.classes.value,
            .identity = "noise of " + to_string(account.shape.value)};
  }
  // This much is known before a large folder has been read.
  const std::int64_t batch = wanted_batch(flags, source);
  require_memory(4.0 * account.shape.value.product() * batch / ranks.size(),
                 fmt::format("--batch {}", batch), ranks.on_this_machine());
  Data data = read_picture_data(flags.data,
                                {.validation_share = flags.validation_share,
                                 .seed = static_cast<std::uint64_t>(flags.seed),
                                 .context = common.context},
                                ranks.leads());
  if (data.classes.size() >= 2) return data;
  throw FileError(
      fmt::format("{}: has only the class '{}', expected two or more subfolders of "
                  "pictures that can be read",
                  flags.data, data.classes[0]));
}

/// Compares the data with those of the earlier run, and keeps what the learner was trained on from
/// counting as held out. Adds what is worth saying to `remarks`.
void join_history(const TrainFlags& flags, Data& data, Learner& learner, EarlierRun* earlier,
                  std::vector<std::string>& remarks) {
  Sketch held_out;
  if (earlier != nullptr) {
    earlier->migrate(flags, data);
    learner.trained_on.add(earlier->sketch(kTrainedNote));
    held_out = earlier->sketch(kHeldOutNote);
  }
  if (data.source == Source::pictures) {
    const std::int64_t moved = settle_split(data, learner.trained_on, held_out);
    if (moved > 0 && earlier == nullptr) {
      remarks.push_back(
          fmt::format("{}: {} pictures are not held out, since {} was trained on them", data.name,
                      moved, flags.model));
    }
  }
  if (earlier != nullptr) remarks.push_back(earlier->compare_data(data));
  learner.trained_on.add(data.to_train_on());
}

TrainOptions options_for(const Common& common, const TrainFlags& flags, Source source,
                         const Dataset& data, const Ranks& ranks, const EarlierRun* earlier) {
  std::int64_t batch = flags.batch.value_or(std::min(wanted_batch(flags, source), data.size));
  // A batch that was all of a few pictures stays when more come.
  if (earlier != nullptr && !flags.batch) batch = std::min(batch, earlier->number("--batch"));
  if (batch > data.size) {
    throw UsageError(
        fmt::format("--batch is {}, but there are only {} training examples", batch, data.size));
  }
  if (batch < ranks.size()) {
    throw UsageError(fmt::format("--batch is {}, too few for {} ranks", batch, ranks.size()));
  }
  const std::int64_t epochs = flags.epochs.value_or(source == Source::pictures ? 10 : 2);
  const std::int64_t steps = flags.steps.value_or(epochs * (data.size / batch));
  const std::int64_t warm = steps / 100 * kWarmUpPercent + steps % 100 * kWarmUpPercent / 100;
  return {.batch = batch,
          .steps = steps,
          .seed = static_cast<std::uint64_t>(flags.seed),
          .worker = ranks.rank(),
          .workers = ranks.size(),
          .schedule = warm_up(warm, cosine(peak_rate(flags), steps - warm)),
          .context = common.context};
}

/// What decides a run's result beside its data, by name.
Notes settings_of(const TrainFlags& flags, const TrainOptions& options, const Learner& learner,
                  Source source) {
  Notes task;
  if (source != Source::synthetic && learner.account().takes_pictures()) {
    io::store_task({{}, learner.account().preprocessing()}, task);
  }
  Notes settings{{"--batch", fmt::to_string(options.batch)},
                 {"--seed", fmt::to_string(options.seed)},
                 {"--lr", fmt::to_string(peak_rate(flags))},
                 {"--precision", std::string(to_string(options.context.precision))},
                 {"--flip", fmt::to_string(flags.augmentation().flip)},
                 {"--crop", fmt::to_string(flags.augmentation().crop)},
                 {"--freeze-statistics", flags.freeze_statistics ? "on" : "off"},
                 {"the preprocessing", task["gradine.preprocessing"]},
                 {"the number of steps", fmt::to_string(options.steps)},
                 {"the number of ranks", fmt::to_string(options.workers)}};
  settings.merge(learner.identity());
  return settings;
}

/// The step's arena, the batch and the one that is loaded ahead, the state, and its averages.
double planned_bytes(const Run& run) {
  const double example = 4.0 * run.exam.for_training().shape.product();
  const double batches = 2 * example * run.batch / run.ranks.size();
  if (run.common.context.device != Device::cpu) return batches;
  const std::vector<Var>& parameters = run.optimizer.parameters();
  return run.trainer.program().planned_bytes() + batches + bytes_of(run.judge.model) +
         bytes_of(parameters) * run.optimizer.averages(parameters[0]).size();
}

void report_start(const TrainFlags& flags, const Data& data, Learner& learner,
                  const std::vector<std::string>& remarks) {
  if (data.source == Source::pictures) print_pictures(data);
  learner.report(data.source);
  if (data.source == Source::pictures) print_augmentation(flags);
  for (const std::string& remark : remarks) {
    if (!remark.empty()) print_message(remark);
  }
  if (flags.model != kSmallCnn && !flags.out && !flags.checkpoint &&
      data.source != Source::synthetic) {
    print_message("without --out, the trained network will not be written");
  }
}

/// Returns the exit status.
int run_to_end(const TrainFlags& flags, Run& run, Learner& learner, Optimizer& optimizer) {
  defer_interrupts();
  const int signal = run.finish();
  if (signal != 0 && run.ranks.leads()) {
    print_message(fmt::format("interrupted after step {}{}", run.trainer.progress().step,
                              run.checkpoints.whereabouts()));
  }
  if (signal != 0) return kInterrupted + signal;
  if (flags.out && run.ranks.leads()) {
    // Writing then fits in the memory that training had.
    static_cast<void>(Optimizer(std::move(optimizer)));
    release_cached_memory();
    const auto model = learner.as_onnx();
    write_or_rescue(*flags.out, [&](const std::string& file) { io::write_onnx(file, *model); });
  }
  return run.lacks_result || run.checkpoints.failed() ? kFailed : kDone;
}

}  // namespace

int train(Common common, const TrainFlags& flags) {
  check_flags(flags);
  tolerate_lost_output();
  const Ranks ranks;
  if (common.context.threads == 0) common.context.threads = ranks.threads();
  Checkpoints checkpoints(flags, ranks);
  EarlierRun* const earlier = checkpoints.earlier();
  if (flags.out && ranks.leads()) check_out(*flags.out, flags.model, flags.overwrite);

  const Scope scope(common.context);
  Learner learner(flags, earlier);
  Data data = open_data(common, flags, learner, ranks);
  std::vector<std::string> remarks;
  join_history(flags, data, learner, earlier, remarks);
  const std::vector<std::int64_t> numbers = learner.fit_to(data, common.context);
  const io::ModelAccount& account = learner.account();
  const bool is_noise = data.source == Source::synthetic;
  const Examples examples(
      is_noise ? synthetic_dataset(wanted_batch(flags, data.source), account.shape.value,
                                   std::ssize(data.classes))
               : dataset_of(data, Split::train, account, numbers, flags.augmentation()));
  const Examples held_out(is_noise ? Dataset()
                                   : dataset_of(data, Split::validation, account, numbers));

  TrainOptions options =
      options_for(common, flags, data.source, examples.for_training(), ranks, earlier);
  options.loss = learner.loss();
  Notes notes = settings_of(flags, options, learner, data.source);
  const std::int64_t steps_an_epoch = examples.size() / options.batch;
  if (earlier != nullptr) {
    std::ranges::move(earlier->compare_settings(notes), std::back_inserter(remarks));
    options.first_step = earlier->first_step(flags, options.steps, steps_an_epoch);
    remarks.push_back(fmt::format("{}: going on from step {} of {}", *flags.checkpoint,
                                  options.first_step, options.steps));
    if (earlier->began_in_version_1()) notes[kFirstVersionNote] = "";
  } else if (flags.resume) {
    remarks.push_back(*flags.checkpoint + ": is not there yet, so the run starts at its beginning");
  }
  notes.merge(notes_on(data, account.classes.value, learner.trained_on));
  notes[kEpochNote] = fmt::to_string(steps_an_epoch);

  nn::Layer& model = learner.layer();
  Optimizer optimizer = about(flags.model, [&] {
    return flags.optimizer == "sgd" ? Optimizer::sgd(model.parameters(), 0)
                                    : Optimizer::adamw(model.parameters(), 0);
  });
  ranks.connect(optimizer);
  checkpoints.begin(learner, optimizer, std::move(notes), options.first_step);
  Trainer trainer = about(
      flags.model, [&] { return Trainer(model, optimizer, examples.for_training(), options); });
  Run run{.common = common,
          .ranks = ranks,
          .checkpoints = checkpoints,
          .optimizer = optimizer,
          .trainer = trainer,
          .judge = {model, options.loss, options.batch / ranks.size(), common.context},
          .exam = held_out.size() > 0 ? held_out : examples,
          .is_held_out = held_out.size() > 0,
          .batch = options.batch,
          .reports_epochs = !is_noise};
  require_memory(about(flags.model, [&] { return planned_bytes(run); }),
                 fmt::format("{} at --batch {}", flags.model, options.batch),
                 ranks.on_this_machine());
  if (flags.out && ranks.leads())
    io::require_writable(*flags.out, static_cast<std::uint64_t>(bytes_of(model)));
  if (ranks.leads()) report_start(flags, data, learner, remarks);

  try {
    return run_to_end(flags, run, learner, optimizer);
  } catch (const std::bad_alloc&) {
    throw Error("out of memory" + checkpoints.whereabouts());
  } catch (const std::exception& error) {
    throw Error(error.what() + checkpoints.whereabouts());
  }
}

}  // namespace gradine::cli
