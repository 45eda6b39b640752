#include <gradine/c_models.h>
#include <gradine/tasks.h>

#include "c/structs.h"

namespace gradine::c {
namespace {

template <class Flags>
Flags parsed(const char* const* words) {
  Flags flags;
  const std::vector<tasks::Flag> known = tasks::all_flags_of(flags);
  for (; words != nullptr && *words != nullptr; ++words) {
    const std::string word = *words;
    const std::size_t equals = word.find('=');
    const auto flag = std::ranges::find(known, word.substr(0, equals), &tasks::Flag::name);
    require(flag != known.end(), "there is no flag '{}' here", word.substr(0, equals));
    require(equals != std::string::npos || flag->type.empty(), "{0} needs a value, as {0}={1}",
            word, flag->type);
    flag->set(equals != std::string::npos ? word.substr(equals + 1) : "true");
  }
  return flags;
}

class CallersListener {
 public:
  explicit CallersListener(const gradine_listener* given) : own_(read_struct(given, "listener")) {}

  void tell(const tasks::Row& row) const {
    if (own_.result != nullptr && !row.json.empty()) own_.result(own_.user, row.json.c_str());
  }

  operator tasks::Listener() const {
    return {.message =
                [own = own_](const std::string& line) {
                  if (own.message != nullptr) own.message(own.user, line.c_str());
                },
            .epoch = [*this](const tasks::Epoch& epoch) { tell(row_of(epoch)); },
            .interrupt =
                [own = own_] { return own.interrupt != nullptr ? own.interrupt(own.user) : 0; }};
  }

 private:
  gradine_listener own_;
};

}  // namespace
}  // namespace gradine::c

namespace c = gradine::c;
namespace tasks = gradine::tasks;

struct gradine_predictor {
  c::CallersListener listener;
  tasks::Predictor predictor;
};

gradine_status gradine_train(const char* const* flags, const gradine_listener* listener) {
  return c::guarded([&] {
    const c::CallersListener own(listener);
    own.tell(row_of(tasks::train(c::parsed<tasks::TrainFlags>(flags), own)));
  });
}

gradine_status gradine_eval(const char* const* flags, const gradine_listener* listener) {
  return c::guarded([&] {
    const c::CallersListener own(listener);
    for (const tasks::Row& row : rows_of(tasks::evaluate(c::parsed<tasks::EvalFlags>(flags), own)))
      own.tell(row);
  });
}

gradine_status gradine_predictor_load(const char* const* flags, const gradine_listener* listener,
                                      gradine_predictor** predictor) {
  return c::guarded([&] {
    c::pointee(predictor, "predictor") = nullptr;
    const c::CallersListener own(listener);
    *predictor =
        new gradine_predictor{own, tasks::Predictor(c::parsed<tasks::PredictFlags>(flags), own)};
  });
}

gradine_status gradine_predict(gradine_predictor* predictor, const char* path,
                               const char* const* flags) {
  return c::guarded([&] {
    const gradine_predictor& own = c::pointee(predictor, "predictor");
    own.predictor.predict_all({&c::pointee(path, "path")}, c::parsed<tasks::AnswerFlags>(flags),
                              [&](const tasks::Prediction& one) {
                                own.listener.tell(row_of(one, own.predictor.classes()));
                              });
  });
}

void gradine_predictor_destroy(gradine_predictor* predictor) { delete predictor; }
