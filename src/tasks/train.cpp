// From the flags of `train` to a run, and from its end to files.
#include <gradine/io/files.h>

#include "tasks/budget.h"
#include "tasks/destinations.h"
#include "tasks/flag_values.h"
#include "tasks/models/small_cnn.h"
#include "tasks/report/report.h"
#include "tasks/rows.h"
#include "tasks/run/recipe.h"
#include "tasks/run/run.h"
#include "tasks/summary.h"

namespace gradine::tasks {
namespace {

using Lines = std::vector<std::string>;

void check_flags(const TrainFlags& flags) {
  check_values(flags);
  if (flags.epochs && flags.steps) throw UsageError("--epochs excludes --steps");
  if (flags.resume && !flags.checkpoint) throw UsageError("--resume requires --checkpoint");
  const std::string model = flags.model.value_or(kSmallCnn);
  if (model != kSmallCnn && model.find_first_of("./") == std::string::npos &&
      !std::filesystem::exists(model)) {
    throw UsageError("--model is '" + model +
                     "', expected small-cnn or an ONNX file, or OWNER/NAME on the hub");
  }
  const std::vector<std::pair<const char*, std::optional<std::string>>> files{
      {"--out", flags.out}, {"--checkpoint", flags.checkpoint}, {"--report", flags.report}};
  for (auto one = files.begin(); one != files.end(); ++one) {
    for (const auto& [flag, file] : std::span(one + 1, files.end())) {
      if (!one->second || !file || !io::same_file(*one->second, *file)) continue;
      throw UsageError(
          fmt::format("{} and {} are both {}, expected two files", one->first, flag, *one->second));
    }
  }
}

/// Nothing unless the data are pictures.
std::optional<io::LabelFiles> find_labels(const TrainFlags& flags) {
  if (source_of(flags.data) == Source::pictures) {
    return io::LabelFiles(
        flags.data,
        {flags.task ? std::optional(labels_for(*flags.task)) : std::nullopt, flags.label_column});
  }
  if (flags.task.value_or(Task::classify) == Task::classify) return {};
  throw UsageError(
      fmt::format("--task is {}, but {} has only classes", to_string(*flags.task), flags.data));
}

/// Reads the data, and settles how the learner takes them.
Data open_data(const TrainFlags& flags, const std::optional<io::LabelFiles>& labels,
               Learner& learner, const Ranks& ranks, const Listener& listener) {
  const Source source = source_of(flags.data);
  if (source == Source::idx) {
    Data data = read_idx_data(flags.data, flags.input);
    learner.read_account(source, &data);
    return data;
  }
  learner.read_account(source, nullptr);
  const io::ModelAccount& account = learner.account();
  if (source == Source::synthetic) {
    Data data{.name = flags.data, .identity = "noise of " + to_string(account.shape.value)};
    data.set.classes = account.classes.value.empty() ? numbered(10) : account.classes.value;
    return data;
  }
  // This much is known before a large folder has been read.
  const std::int64_t batch = Recipe::wanted_batch(flags, learner, source);
  require_memory(4.0 * account.shape.value.product() * batch / ranks.size(),
                 fmt::format("--batch {}", batch), ranks.on_this_machine());
  const io::FolderOptions options{.validation_share = flags.val_share,
                                  .seed = static_cast<std::uint64_t>(flags.seed),
                                  .context = flags.context};
  Data data = read_picture_data(flags.data, *labels, options, listener, ranks.leads());
  const Lines& classes = data.set.classes;
  if (std::ranges::all_of(data.counts(Split::train),
                          [](std::int64_t count) { return count == 0; })) {
    throw FileError(flags.data + ": has no labels to train on");
  }
  if (classes.size() >= 2 || learner.task() == Task::detect) return data;
  throw FileError(fmt::format(
      "{}: has only the class '{}', expected two or more{}", flags.data, classes[0],
      data.set.train_folder.empty() ? ""
                                    : " subfolders of pictures that can be read, or labels; no "
                                      "file there gives a picture a class, a box or a mask"));
}

/// Compares the data with those of the earlier run, and keeps what the learner was trained on from
/// counting as held out. Adds what is worth saying to `remarks`.
void join_history(const TrainFlags& flags, Data& data, Learner& learner, EarlierRun* earlier,
                  Lines& remarks) {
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
                      moved, learner.name()));
    }
  }
  if (earlier != nullptr) remarks.push_back(earlier->compare_data(data));
  learner.trained_on.add(data.to_train_on());
}

/// What decides a run's result beside its data, by name.
Notes settings_of(const TrainFlags& flags, const Recipe& recipe, Learner& learner, Source source,
                  int ranks) {
  Notes task;
  if (source != Source::synthetic && learner.account().takes_pictures())
    io::store_task({{}, learner.account().preprocessing()}, task);
  Notes settings{{"--seed", fmt::to_string(flags.seed)},
                 {"--task", std::string(to_string(learner.task()))},
                 {"--precision", std::string(to_string(flags.context.precision))},
                 {"the preprocessing", task["gradine.preprocessing"]},
                 {"the number of ranks", fmt::to_string(ranks)}};
  settings.merge(recipe.settings());
  settings.merge(learner.identity());
  return settings;
}

/// Returns the step to go on from. `notes` are those of this run.
std::int64_t resume(const TrainFlags& flags, const EarlierRun& earlier, const Recipe& recipe,
                    const Notes& notes, History& history) {
  if (earlier.has_note(kHistoryNote)) {
    const auto is_same = [&](const char* name) {
      return earlier.has_note(name) && earlier.note(name) == notes.at(name);
    };
    const bool is_comparable = std::ranges::all_of(
        std::array{"--data", kHeldOutNote, "the preprocessing", "--keep"}, is_same);
    about(*flags.checkpoint, [&] { history.restore(earlier.note(kHistoryNote), is_comparable); });
  }
  return earlier.first_step(flags, recipe.steps, recipe.steps_an_epoch);
}

/// The step's arena, the batch and the one that is loaded ahead, the state, its averages, and the
/// copy that is kept.
double planned_bytes(const Run& run) {
  double example = 0;
  for (const Spec& spec : run.examples.tensors().tensors)
    example += static_cast<double>(spec.size_bytes());
  const double batches = 2 * example * run.batch / run.ranks.size();
  if (run.flags.context.device != Device::cpu) return batches;
  const std::vector<Var>& parameters = run.optimizer.parameters();
  const std::size_t averages = run.optimizer.averages(parameters[0]).size() +
                               (run.optimizer.options().ema_decay > 0 ? 1 : 0);
  return run.trainer.program().planned_bytes() + batches + bytes_of(parameters) * averages +
         bytes_of(run.learner.layer()) * (run.checkpoints.has_place() ? 2 : 1);
}

void tell_start(const Run& run, const Data& data, const Recipe& recipe, const Lines& remarks) {
  if (data.source == Source::pictures) {
    for (const std::string& line : describe_pictures(data))
      say(run.listener, "{}: {}", data.name, line);
  }
  run.learner.report(data.source);
  std::ranges::for_each(recipe.describe(data.source), run.listener.message);
  for (const std::string& remark : remarks) {
    if (!remark.empty()) say(run.listener, "{}", remark);
  }
  if (!run.learner.is_small_cnn() && !run.checkpoints.has_place() &&
      data.source != Source::synthetic) {
    say(run.listener, "without --out, the trained network will not be written");
  }
}

/// The network that was kept is read again and judged, so that the page shows what the file does.
void write_run_report(const Run& run, const Data& data, const Recipe& recipe) {
  Network network(run.flags.out.value_or(run.learner.name()), io::parse_onnx(run.history.network));
  network.account = run.learner.account();
  network.purpose = stored_purpose(network.model.metadata).value_or(Purpose());
  const std::unique_ptr<Model> model = Model::of(network);
  const Examples exam =
      data.source == Source::synthetic
          ? Examples(data,
                     synthetic_dataset(run.batch, network.account.shape.value,
                                       std::ssize(data.set.classes)),
                     *model)
          : examples_of(data, &run.exam == &run.examples ? Split::train : Split::validation,
                        *model);
  Lines facts = data.source == Source::pictures ? describe_pictures(data) : Lines();
  for (const Lines& more :
       {data.set.notes, describe_account(network, data.source), recipe.describe(data.source)}) {
    facts.insert(facts.end(), more.begin(), more.end());
  }
  write_report(*run.flags.report, {.title = fmt::format("{} on {}", run.learner.name(), data.name),
                                   .facts = facts,
                                   .model = *model,
                                   .exam = exam,
                                   .is_held_out = &run.exam != &run.examples,
                                   .tally = exam.judge(run.batch / run.ranks.size(),
                                                       run.flags.context, run.listener, {}),
                                   .context = run.flags.context,
                                   .history = &run.history,
                                   .training = &run.examples});
}

void write_results(const Run& run, const Data& data, const Recipe& recipe) {
  const TrainFlags& flags = run.flags;
  const History& history = run.history;
  // The report then fits in the memory that training had.
  static_cast<void>(Optimizer(std::move(run.optimizer)));
  release_cached_memory();

  if (flags.out) {
    write_or_rescue(*flags.out,
                    [&](const std::string& file) { io::write_file(file, history.network); });
  }
  if (flags.out && recipe.keeps_best && history.has_best()) {
    say(run.listener, "{}: is epoch {}, the best, with {}", *flags.out,
        history.best().end.progress.epoch, describe_figures(history.best().scores.figures));
  }
  if (flags.report) write_run_report(run, data, recipe);
}

/// Throws if the run was stopped, or lacks something at its end.
void run_to_end(Run& run, const Data& data, const Recipe& recipe) {
  int signal = 0;
  try {
    run.listener.start();
    signal = run.finish();
    if (signal == 0 && run.ranks.leads() && (run.flags.out || run.flags.report))
      write_results(run, data, recipe);
  } catch (const Interrupted&) {
    throw;
  } catch (const Diverged& error) {
    throw Diverged(error.what() + run.checkpoints.whereabouts());
  } catch (const FileError& error) {
    throw FileError(error.what() + run.checkpoints.whereabouts());
  } catch (const std::bad_alloc&) {
    throw OutOfMemory("out of memory" + run.checkpoints.whereabouts());
  } catch (const Error& error) {
    throw Error(error.what() + run.checkpoints.whereabouts());
  }
  if (signal != 0) {
    throw Interrupted(run.ranks.leads()
                          ? fmt::format("interrupted after step {}{}", run.trainer.progress().step,
                                        run.checkpoints.whereabouts())
                          : "",
                      signal);
  }
  if (run.lacks_result) throw Error("the run has ended, but its last evaluation has failed");
  if (run.checkpoints.failed())
    throw FileError("the run has ended, but its last checkpoint was not written" +
                    run.checkpoints.whereabouts());
}

Epoch train_on_ranks(const TrainFlags& flags, const Ranks& ranks, const Listener& listener) {
  Checkpoints checkpoints(flags, ranks, listener);
  EarlierRun* const earlier = checkpoints.earlier();
  if (flags.out && ranks.leads()) check_out(*flags.out, flags.model.value_or(""), flags.overwrite);
  if (flags.report && ranks.leads()) check_report(*flags.report);

  const Scope scope(flags.context);
  std::optional<io::LabelFiles> labels = find_labels(flags);
  Learner learner(flags, labels ? task_for(labels->kind()) : Task::classify, earlier, listener);
  Data data = open_data(flags, std::exchange(labels, {}), learner, ranks, listener);
  Lines remarks;
  join_history(flags, data, learner, earlier, remarks);
  learner.fit_to(data);
  const Recipe recipe(flags, learner, data, ranks.size(), earlier);
  learner.freeze(recipe.freezes_statistics);

  const io::ModelAccount& account = learner.account();
  Notes notes = settings_of(flags, recipe, learner, data.source, ranks.size());
  if (earlier != nullptr)
    std::ranges::move(earlier->compare_settings(notes), std::back_inserter(remarks));
  notes.merge(notes_on(data, account.classes.value, learner.trained_on));
  notes[kEpochNote] = fmt::to_string(recipe.steps_an_epoch);
  History history(recipe.keeps_best);
  const std::int64_t first_step =
      earlier != nullptr ? resume(flags, *earlier, recipe, notes, history) : 0;
  if (earlier != nullptr) {
    remarks.push_back(fmt::format("{}: going on from step {} of {}", *flags.checkpoint, first_step,
                                  recipe.steps));
    if (earlier->began_in_version_1()) notes[kFirstVersionNote] = "";
  } else if (flags.resume) {
    remarks.push_back(*flags.checkpoint + ": is not there yet, so the run starts at its beginning");
  }

  const Model& model = learner.model();
  const bool is_noise = data.source == Source::synthetic;
  if (!is_noise) data.renumber(learner.adaptation().numbers, account.classes.value);
  const Examples examples = is_noise ? Examples(data,
                                                synthetic_dataset(recipe.batch, account.shape.value,
                                                                  std::ssize(data.set.classes)),
                                                model)
                                     : examples_of(data, Split::train, model, recipe.augmentation);
  const Examples held_out =
      is_noise ? Examples(data, {}, model) : examples_of(data, Split::validation, model);

  Optimizer optimizer = recipe.make_optimizer(learner);
  recipe.apply_to(optimizer, learner);
  ranks.connect(optimizer);
  checkpoints.begin(learner, optimizer, history, std::move(notes), first_step);
  // The flags go before the settings in a checkpoint.
  recipe.apply_to(optimizer, learner);
  const auto loss = [&, weights = recipe.class_weights(data)](const std::vector<Var>& batch) {
    return model.loss(model.results(batch[0]), std::span(batch).subspan(1), weights);
  };
  // Boxes and masks come with large pictures, of which a few tell the statistics.
  const TrainOptions options{.batch = recipe.batch,
                             .steps = recipe.steps,
                             .first_step = first_step,
                             .seed = static_cast<std::uint64_t>(flags.seed),
                             .worker = ranks.rank(),
                             .workers = ranks.size(),
                             .schedule = recipe.schedule(),
                             .context = flags.context,
                             .statistics_examples = learner.task() == Task::classify ? 256 : 48};
  model.layer().set_training(true);
  Trainer trainer =
      about(learner.name(), [&] { return Trainer(loss, optimizer, examples.tensors(), options); });
  Run run{flags,        listener,  ranks,   checkpoints, history,
          learner,      optimizer, trainer, examples,    held_out.size() > 0 ? held_out : examples,
          recipe.batch, !is_noise};
  require_memory(about(learner.name(), [&] { return planned_bytes(run); }),
                 fmt::format("{} at --batch {}", learner.name(), recipe.batch),
                 ranks.on_this_machine());
  if (flags.out && ranks.leads())
    io::require_writable(*flags.out, static_cast<std::uint64_t>(bytes_of(model.layer())));
  if (ranks.leads()) tell_start(run, data, recipe, remarks);

  run_to_end(run, data, recipe);
  Epoch kept = run.kept.value_or(history.best());
  kept.is_held_out = held_out.size() > 0;
  kept.best_epoch = kept.end.progress.epoch;
  return kept;
}

}  // namespace

Epoch train(const TrainFlags& flags, const Listener& listener) {
  check_flags(flags);
  const Ranks ranks;
  TrainFlags own = flags;
  if (own.context.threads == 0) own.context.threads = ranks.threads();
  return train_on_ranks(own, ranks, listener);
}

}  // namespace gradine::tasks
