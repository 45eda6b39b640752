// From labelled pictures to a classifier, a detector or a segmenter. It is the library
// gradine::tasks, and all that the program's commands of these names do. docs/command-line.md
// says what each flag means.
//
//   gr::tasks::train({.data = "blood-cells", .out = "cells.onnx"});
//   gr::tasks::Predictor detector({.model = "cells.onnx"});
//   for (const auto& [label, score, box] : detector.predict("slide.jpg").guesses) ...
#pragma once

#include <gradine/error.h>
#include <gradine/tasks/flags.h>
#include <gradine/tasks/results.h>

namespace gradine::tasks {

/// `Listener::interrupt` has ended the work. A run has saved what it could, as the message says.
class GRADINE_API Interrupted : public Error {
 public:
  Interrupted(const std::string& message, int number) : Error(message), signal(number) {}

  int signal;
};

/// Hears how the work goes, on the calling thread. Under MPI, only rank 0 hears of steps and
/// epochs.
struct Listener {
  /// What was assumed, left out or changed, as one printable line.
  std::function<void(const std::string&)> message = [](const std::string&) {};
  std::function<void(const io::Download&)> download = [](const io::Download&) {};
  /// Training begins: from here on, `interrupt` loses no work.
  std::function<void()> start = [] {};
  std::function<void(const Step&)> step = [](const Step&) {};
  std::function<void(const Epoch&)> epoch = [](const Epoch&) {};
  /// Is asked between steps and between pictures. Any number but 0, such as a signal's, ends the
  /// work with `Interrupted`.
  std::function<int()> interrupt = [] { return 0; };
};

// All of these throw `UsageError` for flags that make no sense, and otherwise the library's errors.

/// Returns the epoch that it has kept. Under `mpirun`, the processes train together.
GRADINE_API Epoch train(const TrainFlags& flags, const Listener& listener = {});

GRADINE_API Scores evaluate(const EvalFlags& flags, const Listener& listener = {});

/// A model that is ready for pictures. Only one thread may use it at a time.
class GRADINE_API Predictor {
 public:
  /// It keeps a copy of the listener.
  explicit Predictor(const PredictFlags& flags, const Listener& listener = {});

  Task task() const;
  /// A label is a place in this list.
  const std::vector<std::string>& classes() const;

  Prediction predict(const std::filesystem::path& picture, const AnswerFlags& flags = {}) const;
  /// The same for each of these pictures, and for all at any depth of these folders. If there is
  /// `on_error`, it gets the error of a file that cannot be read or written, and the others go on.
  void predict_all(const std::vector<std::filesystem::path>& paths, const AnswerFlags& flags,
                   const std::function<void(const Prediction&)>& visit,
                   const std::function<void(const FileError&)>& on_error = {}) const;

 private:
  class State;

  std::shared_ptr<State> state_;
};

GRADINE_API void export_model(const ExportFlags& flags, const Listener& listener = {});

/// A row for each layer, and the totals.
GRADINE_API std::vector<Row> inspect(const InspectFlags& flags, const Listener& listener = {});

/// For `Context::threads`. Threads' stacks count against `ulimit`, so they get a quarter of what it
/// allows, and leave the rest to tensors. The default is lowered to that, and more throw
/// `OutOfMemory`.
GRADINE_API int threads_within_limit(int asked);

}  // namespace gradine::tasks
