// The commands of gradine::tasks, with their progress and their results on the terminal.
#include "commands.h"
#include "output.h"
#include "platform/console.h"
#include "progress_bar.h"

namespace gradine::cli {
namespace {

/// Shows what a command says of itself on standard error.
struct Terminal {
  explicit Terminal(std::string model) : downloads(std::move(model)) {}

  tasks::Listener listener() {
    return {.message =
                [this](const std::string& line) {
                  steps.clear();
                  print_message(line);
                },
            .download = [this](const io::Download& download) { downloads.update(download); },
            .start = platform::defer_interrupts,
            .step = [this](const tasks::Step& step) { steps.update(step); },
            .interrupt = platform::pending_interrupt};
  }

  DownloadBar downloads;
  ProgressBar steps;
};

}  // namespace

int train(const Common& common, tasks::TrainFlags flags) {
  tolerate_lost_output();
  flags.context = common.context;
  Terminal terminal(flags.model.value_or("the default model"));
  tasks::Listener listener = terminal.listener();
  listener.epoch = [&](const tasks::Epoch& epoch) {
    terminal.steps.clear();
    print_row(common, row_of(epoch));
  };
  tasks::train(flags, listener);
  return kDone;
}

int evaluate_model(const Common& common, tasks::EvalFlags flags) {
  flags.context = common.context;
  for (const tasks::Row& row : rows_of(evaluate(flags, Terminal(flags.model).listener())))
    print_row(common, row);
  return kDone;
}

int predict(const Common& common, tasks::PredictFlags flags, const tasks::AnswerFlags& answers,
            const std::vector<std::string>& pictures) {
  flags.context = common.context;
  Terminal terminal(flags.model);
  const tasks::Predictor predictor(flags, terminal.listener());
  int status = kDone;
  predictor.predict_all(
      {pictures.begin(), pictures.end()}, answers,
      [&](const tasks::Prediction& prediction) {
        print_row(common, row_of(prediction, predictor.classes()));
      },
      [&](const FileError& error) {
        print_message(error.what());
        status = kFailed;
      });
  return status;
}

int export_model(const tasks::ExportFlags& flags) {
  tasks::export_model(flags, Terminal(flags.model).listener());
  return kDone;
}

int inspect(const Common& common, tasks::InspectFlags flags) {
  flags.context = common.context;
  for (const tasks::Row& row : tasks::inspect(flags, Terminal(flags.model).listener()))
    print_row(common, row);
  return kDone;
}

}  // namespace gradine::cli
