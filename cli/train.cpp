// From the flags of `train` to a run, and from its end to a file.
#include <fmt/format.h>
#include <gradine/io/files.h>

#include "budget.h"
#include "interrupt.h"
#include "output.h"
#include "run.h"
#include "small_cnn.h"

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
    throw UsageError("--model is '" + flags.model + "', expected small-cnn or an ONNX file");
  }
  const auto resolved = [](const std::string& file) {
    std::error_code ignored;
    return weakly_canonical(std::filesystem::absolute(file), ignored);
  };
  if (flags.out && flags.checkpoint && resolved(*flags.out) == resolved(*flags.checkpoint)) {
    throw UsageError("--out and --checkpoint are both " + *flags.out + ", expected two files");
  }
}

Data open_data(const Common& common, const TrainFlags& flags, Source source, const Network* network,
               const Ranks& ranks) {
  if (source == Source::idx) return idx_data(flags.data, flags.pictures, network);
  const std::int64_t batch = wanted_batch(flags, source);
  if (source == Source::synthetic && network != nullptr) {
    const Shape example = network->example(flags.pictures);
    const auto classes =
        network->class_names(example, std::max<std::int64_t>(batch / ranks.size(), 1));
    Data data = synthetic_data(batch, example, std::ssize(classes));
    data.task = network->task;
    if (data.task) data.task->preprocessing.shape = example;
    return data;
  }
  if (source == Source::synthetic) {
    const Shape size = flags.pictures.size.value_or(Shape{28, 28});
    return synthetic_data(batch, {1, size[0], size[1]}, 10);
  }
  const Shape size = flags.pictures.size.value_or(Shape{64, 64});
  const io::Preprocessing preprocessing = network != nullptr
                                              ? network->preprocessing(flags.pictures)
                                              : with_flags({{3, size[0], size[1]}}, flags.pictures);
  // This much is known before a large folder has been read.
  require_memory(4.0 * preprocessing.shape.product() * batch / ranks.size(),
                 fmt::format("--batch {}", batch), ranks.on_this_machine());
  Data data = picture_data(flags, preprocessing, common.context);
  if (!ranks.leads()) return data;
  for (const io::SkippedImage& image : data.skipped) print_message("skipped " + image.message);
  print_message(fmt::format("{}: {} classes, {} pictures to train on and {} held out", flags.data,
                            data.train.classes, data.train.size, data.held_out.size));
  return data;
}

void freeze(io::OnnxModel& model, const std::string& name) {
  if (name == "backbone") return model.freeze_backbone();
  model.freeze(name);
  model.freeze_statistics(name);
}

/// Gives the network the data's size and number of classes, and freezes what is to be frozen.
void adapt(Network& network, const TrainFlags& flags, const Dataset& data, std::int64_t own_batch,
           const Ranks& ranks) {
  io::OnnxModel& model = network.model;
  const std::int64_t classes = std::ssize(network.class_names(data.shape, own_batch));
  if (flags.out && !network.declares(data.shape)) {
    about(network.file, [&] { model.set_input_shape(data.shape); });
  }
  if (classes != data.classes) {
    about(network.file, [&] { model.replace_classifier(data.classes, flags.seed); });
    if (ranks.leads()) {
      print_message(fmt::format("{}: the classifier {} had {} classes, and starts anew with {}",
                                network.file, model.classifier(), classes, data.classes));
    }
  }
  try {
    for (const std::string& name : flags.freeze) {
      if (!name.empty()) freeze(model, name);
    }
  } catch (const InvalidArgument& error) {
    throw UsageError(
        fmt::format("--freeze: {} (see `gradine inspect {}`)", error.what(), network.file));
  }
  if (flags.freeze_statistics) model.freeze_statistics("");
  if (model.parameters().empty())
    throw UsageError(network.file + " has no parameter left to train");
  model.set_training(true);
}

TrainOptions options_for(const Common& common, const TrainFlags& flags, Source source,
                         const Dataset& data, const Ranks& ranks) {
  const std::int64_t batch = flags.batch.value_or(std::min(wanted_batch(flags, source), data.size));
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

/// Differs for a network of other operators.
std::string structure_of(const Network& network, const Shape& batch) {
  std::int64_t operators = 0;
  for (const io::OnnxLayer& layer :
       about(network.file, [&] { return network.model.layers(input(batch)); })) {
    operators = digest(layer.op, operators);
  }
  return fmt::format("{:012x}", operators);
}

Settings settings_of(const TrainFlags& flags, const TrainOptions& options, const Data& data,
                     const std::string& structure) {
  Settings task;
  if (data.task) io::store_task(*data.task, task);
  return {{"--batch", fmt::to_string(options.batch)},
          {"--seed", fmt::to_string(options.seed)},
          {"--data", data.identity},
          {"--lr", fmt::to_string(peak_rate(flags))},
          {"--precision", std::string(to_string(options.context.precision))},
          {"--flip", fmt::to_string(flags.augmentation.flip)},
          {"--crop", fmt::to_string(flags.augmentation.crop)},
          {"--freeze-statistics", flags.freeze_statistics ? "on" : "off"},
          {"the network", structure},
          {"the preprocessing", task["gradine.preprocessing"]},
          {"the number of steps", fmt::to_string(options.steps)},
          {"the number of ranks", fmt::to_string(options.workers)}};
}

/// The step's arena, the batch and the one that is loaded ahead, the state, and its averages.
double planned_bytes(const Run& run) {
  const double example = 4.0 * run.data.train.shape.product();
  const double batches = 2 * example * run.batch / run.ranks.size();
  if (run.common.context.device != Device::cpu) return batches;
  const std::vector<Var>& parameters = run.optimizer.parameters();
  return run.trainer.program().planned_bytes() + batches + bytes_of(run.model) +
         bytes_of(parameters) * run.optimizer.averages(parameters[0]).size();
}

void write_model(const std::string& file, io::OnnxModel& model, const Data& data) {
  if (data.task) io::store_task(*data.task, model.metadata);
  io::write_onnx(file, model);
}

}  // namespace

int train(Common common, const TrainFlags& flags) {
  check_flags(flags);
  const Ranks ranks;
  if (common.context.threads == 0) common.context.threads = ranks.threads();
  Checkpoints checkpoints(flags, ranks);
  if (flags.out && ranks.leads()) io::require_writable(*flags.out);

  const Scope scope(common.context);
  std::optional<Network> network;
  if (flags.model != kSmallCnn) network.emplace(flags.model, flags.seed);
  const Source source = source_of(flags.data);
  const Data data = open_data(common, flags, source, network ? &*network : nullptr, ranks);
  TrainOptions options = options_for(common, flags, source, data.train, ranks);
  nn::Sequential own;
  std::string structure = kSmallCnn;
  if (network) {
    const std::int64_t own_batch = options.batch / ranks.size();
    adapt(*network, flags, data.train, own_batch, ranks);
    structure = structure_of(*network, batch_of(own_batch, data.train.shape));
  } else {
    own = small_cnn(data.train.shape, data.train.classes, flags.seed);
  }
  nn::Layer& model = network ? static_cast<nn::Layer&>(network->model) : own;

  Optimizer optimizer = about(flags.model, [&] {
    return flags.optimizer == "sgd" ? Optimizer::sgd(model.parameters(), 0)
                                    : Optimizer::adamw(model.parameters(), 0);
  });
  ranks.connect(optimizer);
  options.first_step = checkpoints.begin(
      model, optimizer, settings_of(flags, options, data, structure), options.steps);
  Trainer trainer =
      about(flags.model, [&] { return Trainer(model, optimizer, data.train, options); });
  Run run{common, ranks,         checkpoints,
          model,  optimizer,     trainer,
          data,   options.batch, source != Source::synthetic};
  require_memory(about(flags.model, [&] { return planned_bytes(run); }),
                 fmt::format("{} at --batch {}", flags.model, options.batch),
                 ranks.on_this_machine());
  if (network && !flags.out && source != Source::synthetic && ranks.leads()) {
    print_message("without --out, the trained network will not be written");
  }

  defer_interrupts();
  try {
    if (const int signal = run.finish(); signal != 0) {
      if (ranks.leads()) {
        print_message(fmt::format("interrupted after step {}{}", trainer.progress().step,
                                  checkpoints.whereabouts()));
      }
      return kInterrupted + signal;
    }
    if (!flags.out || !ranks.leads()) return kDone;
    // Writing then fits in the memory that training had.
    static_cast<void>(Optimizer(std::move(optimizer)));
    release_cached_memory();
    io::OnnxModel result = network ? std::move(network->model) : io::to_onnx(own, data.train.shape);
    write_model(*flags.out, result, data);
  } catch (const Error& error) {
    throw Error(error.what() + checkpoints.whereabouts());
  } catch (const std::bad_alloc&) {
    throw Error("out of memory" + checkpoints.whereabouts());
  }
  return kDone;
}

}  // namespace gradine::cli
