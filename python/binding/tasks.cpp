// gradine::tasks. Flags come as text, as on the command line, and results go as the program's rows.
#include <gradine/tasks.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/function.h>

#include <algorithm>
#include <csignal>
#include <utility>

#include "binding.h"

namespace gradine::python {
namespace {

using std::filesystem::path;
/// Each flag's name, and its value. A path may have any bytes.
using Given = std::vector<std::tuple<std::string, nb::bytes>>;

template <class Flags>
Flags parsed(const Given& given) {
  Flags flags;
  const std::vector<tasks::Flag> known = tasks::all_flags_of(flags);
  for (const auto& [name, value] : given) {
    const auto flag = std::ranges::find(known, name, &tasks::Flag::name);
    if (flag == known.end()) throw nb::type_error(("there is no flag " + name + " here").c_str());
    flag->set({value.c_str(), value.size()});
  }
  return flags;
}

/// Passes what the library says to the methods of a Python object. An exception from one of those,
/// or from a signal's handler, interrupts the work, so that a run can save itself first.
class Relay {
 public:
  explicit Relay(nb::object target) : target_(std::move(target)) {}

  tasks::Listener listener() {
    return {.message = [this](const std::string& line) { call("message", line); },
            .download =
                [this](const io::Download& file) {
                  call("download", file.file, file.bytes, file.total, file.is_done);
                },
            .step =
                [this](const tasks::Step& step) {
                  const Progress& at = step.progress;
                  call("step", at.epoch, at.epochs, at.step, at.steps, at.loss, step.seconds);
                },
            .epoch =
                [this](const tasks::Epoch& epoch) {
                  const tasks::Row row = row_of(epoch);
                  call("epoch", row.text, row.json);
                },
            .interrupt =
                [this] {
                  const nb::gil_scoped_acquire held;
                  if (!raised_ && PyErr_CheckSignals() != 0)
                    raised_ = std::make_exception_ptr(nb::python_error());
                  return raised_ ? SIGINT : 0;
                }};
  }

  /// Does the work without the GIL.
  template <class Work>
  auto run(const Work& work) {
    std::optional<decltype(work())> result;
    try {
      const WithoutGil release;
      result.emplace(work());
    } catch (const tasks::Interrupted& stop) {
      target_.attr("message")(stop.what());
    } catch (...) {
      raised_ = nullptr;
      throw;
    }
    if (raised_) std::rethrow_exception(std::exchange(raised_, nullptr));
    // Another rank was interrupted.
    if (!result) throw Error("interrupted");
    return std::move(*result);
  }

 private:
  void call(const char* method, const auto&... arguments) {
    const nb::gil_scoped_acquire held;
    try {
      target_.attr(method)(arguments...);
    } catch (const nb::python_error&) {
      if (!raised_) raised_ = std::current_exception();
    }
  }

  nb::object target_;
  std::exception_ptr raised_;
};

std::string train(const Given& given, nb::object target) {
  const auto flags = parsed<tasks::TrainFlags>(given);
  Relay relay(std::move(target));
  return row_of(relay.run([&] { return tasks::train(flags, relay.listener()); })).json;
}

std::vector<std::string> evaluate_model(const Given& given, nb::object target) {
  const auto flags = parsed<tasks::EvalFlags>(given);
  Relay relay(std::move(target));
  std::vector<std::string> rows;
  for (const tasks::Row& row :
       rows_of(relay.run([&] { return tasks::evaluate(flags, relay.listener()); }))) {
    if (!row.json.empty()) rows.push_back(row.json);
  }
  return rows;
}

struct LoadedModel {
  LoadedModel(const Given& given, nb::object target)
      : relay(std::move(target)),
        predictor(relay.run([&, flags = parsed<tasks::PredictFlags>(given)] {
          return tasks::Predictor(flags, relay.listener());
        })) {}

  std::vector<std::string> predict(const std::vector<path>& paths, const Given& given) {
    return relay.run([&, flags = parsed<tasks::AnswerFlags>(given)] {
      std::vector<std::string> rows;
      predictor.predict_all(paths, flags, [&](const tasks::Prediction& one) {
        rows.push_back(row_of(one, predictor.classes()).json);
      });
      return rows;
    });
  }

  std::tuple<std::int64_t, std::int64_t, nb::bytes> mask(const path& picture) {
    const io::Mask found = relay.run([&] { return predictor.predict(picture).mask; });
    return {found.height, found.width, nb::bytes(found.classes.data(), found.classes.size())};
  }

  Relay relay;
  tasks::Predictor predictor;
};

}  // namespace

void bind_tasks(nb::module_& module) {
  module.def("train", &train, "flags"_a, "listener"_a);
  module.def("evaluate", &evaluate_model, "flags"_a, "listener"_a);
  nb::class_<LoadedModel>(module, "Predictor", "A model that is ready for pictures.")
      .def(nb::init<const Given&, nb::object>(), "flags"_a, "listener"_a)
      .def("task", [](const LoadedModel& self) { return to_string(self.predictor.task()); })
      .def("classes", [](const LoadedModel& self) { return self.predictor.classes(); })
      .def("predict", &LoadedModel::predict, "paths"_a, "flags"_a)
      .def("mask", &LoadedModel::mask, "picture"_a);
}

}  // namespace gradine::python
