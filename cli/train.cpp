#include <fmt/format.h>
#include <gradine/check.h>
#include <gradine/io/idx.h>
#include <gradine/io/safetensors.h>

#include <algorithm>
#include <cmath>

#include "commands.h"
#include "output.h"
#include "progress_bar.h"
#include "small_cnn.h"

namespace gradine::cli {
namespace {

constexpr const char* kFashionMnist = "/usr/share/datasets/fashion-mnist";
/// The share of the steps over which the rate climbs to its peak.
constexpr std::int64_t kWarmUpPercent = 15;

/// One batch of noise in the shape of Fashion-MNIST, for timing.
Dataset synthetic(std::int64_t batch) {
  const Shape shape{1, 28, 28};
  constexpr std::int64_t kClasses = 10;
  const Tensor noise = Tensor::empty(Spec({batch, shape.product()}, DType::f64));
  const std::span values(noise.mutable_data<double>(), noise.count());
  check::normal().fill(values, noise.shape(), 0);
  const auto load = [noise, values](std::int64_t index, std::span<float> example) {
    std::ranges::copy(values.subspan(index * example.size(), example.size()), example.begin());
    return index % kClasses;
  };
  return {batch, shape, kClasses, load};
}

io::Datasets find_data(const TrainFlags& flags) {
  if (flags.data == "synthetic") return {synthetic(flags.batch), {}};
  if (flags.data.empty()) throw UsageError("--data is empty, expected a name or a folder");
  if (flags.data != "fashion-mnist") return io::read_idx_folder(flags.data);
  if (std::filesystem::exists(kFashionMnist)) return io::read_idx_folder(kFashionMnist);
  throw FileError(
      fmt::format("{} is missing: install the package dataset-fashion-mnist, or pass --data DIR",
                  kFashionMnist));
}

TrainOptions options_for(const Common& common, const TrainFlags& flags, const Dataset& data) {
  if (flags.batch > data.size) {
    throw UsageError(fmt::format("--batch is {}, but there are only {} training examples",
                                 flags.batch, data.size));
  }
  const std::int64_t steps = flags.steps.value_or(flags.epochs * (data.size / flags.batch));
  const std::int64_t warm = steps / 100 * kWarmUpPercent + steps % 100 * kWarmUpPercent / 100;
  const double peak = flags.rate.value_or(flags.optimizer == "sgd" ? 0.05 : 3e-3);
  return {.batch = flags.batch,
          .steps = steps,
          .seed = static_cast<std::uint64_t>(flags.seed),
          .schedule = warm_up(warm, cosine(peak, steps - warm)),
          .context = common.context};
}

/// Ends each epoch: evaluates, reports, and saves what is still good.
class Referee {
 public:
  Referee(const Common& common, const TrainFlags& flags, nn::Layer& model, const io::Datasets& data)
      : common_(common), flags_(flags), model_(model), data_(data) {}

  void end_epoch(const Progress& progress) {
    const bool held_out = data_.test.size > 0;
    const Metrics metrics =
        evaluate(model_, held_out ? data_.test : data_.train, flags_.batch, common_.context);
    if (!std::isfinite(metrics.loss) || !state_is_finite()) {
      throw Diverged(fmt::format(
          "training diverged at step {}: the model's loss or state is not finite; try a lower "
          "learning rate",
          progress.step));
    }
    if (flags_.checkpoint) {
      io::save(model_, *flags_.checkpoint,
               {{"model", flags_.model}, {"steps", std::to_string(progress.step)}});
      saved_step_ = progress.step;
    }
    const double step_seconds = progress.seconds / progress.step;
    print_result(
        common_,
        fmt::format("epoch {}/{}: {} accuracy {:.2f}%, loss {:.4g}, {:.1f} ms a step, "
                    "{:.1f} s so far",
                    progress.epoch, progress.epochs, held_out ? "test" : "training",
                    100 * metrics.accuracy, metrics.loss, 1e3 * step_seconds, progress.seconds),
        {{"epoch", progress.epoch},
         {"steps", progress.step},
         {"accuracy", metrics.accuracy},
         {"loss", metrics.loss},
         {"held_out", held_out},
         {"seconds_per_step", step_seconds}});
  }

  /// What to add to the message of a run that fails.
  std::string whereabouts() const {
    if (!flags_.checkpoint) return "";
    if (saved_step_ == 0) return fmt::format(" ({} was not written)", *flags_.checkpoint);
    return fmt::format(" ({} holds step {})", *flags_.checkpoint, saved_step_);
  }

 private:
  /// An infinite running variance gives a finite loss.
  bool state_is_finite() const {
    return std::ranges::all_of(model_.state(), [](const nn::NamedVar& entry) {
      return std::ranges::all_of(entry.var.read<float>(),
                                 [](float value) { return std::isfinite(value); });
    });
  }

  const Common& common_;
  const TrainFlags& flags_;
  nn::Layer& model_;
  const io::Datasets& data_;
  std::int64_t saved_step_ = 0;
};

}  // namespace

int train(const Common& common, const TrainFlags& flags) {
  if (flags.checkpoint) {
    if (flags.checkpoint->empty()) throw UsageError("--checkpoint is empty, expected a file");
    io::require_writable(*flags.checkpoint);
  }
  const io::Datasets data = find_data(flags);
  const Scope scope(common.context);
  nn::Sequential model = small_cnn(data.train.shape, data.train.classes, flags.seed);
  const TrainOptions options = options_for(common, flags, data.train);
  Optimizer optimizer = flags.optimizer == "sgd"
                            ? Optimizer::sgd(model.parameters(), options.schedule(0))
                            : Optimizer::adamw(model.parameters(), options.schedule(0));
  Trainer trainer(model, optimizer, data.train, options);

  ProgressBar bar(flags.batch);
  Referee referee(common, flags, model, data);
  const auto after_epoch = [&](const Progress& progress) {
    // Each step on synthetic data is an epoch, which is not worth a report.
    if (flags.data == "synthetic" && !trainer.done()) return;
    bar.clear();
    referee.end_epoch(progress);
  };
  try {
    trainer.run({.after_step = [&](const Progress& progress) { bar.update(progress); },
                 .after_epoch = after_epoch});
  } catch (const Diverged& error) {
    throw Diverged(error.what() + referee.whereabouts());
  }
  return kDone;
}

}  // namespace gradine::cli
