// A model's answers for pictures, and the files that show them.
#include <gradine/io/drawing.h>
#include <gradine/io/files.h>

#include <algorithm>

#include "tasks/flag_values.h"
#include "tasks/models/model.h"
#include "tasks/summary.h"

namespace gradine::tasks {
namespace {

using std::filesystem::path;

/// A picture, and the name under which its result goes into --out.
struct Job {
  path file;
  path name;
};

/// The files that one call must not write.
struct Reserved {
  /// With all links resolved.
  std::set<path> pictures;
  std::set<path> results;
};

path resolved(const path& file) {
  std::error_code ignored;
  return weakly_canonical(file, ignored);
}

/// The file itself, or the pictures in a folder, whose subfolders --out then has too.
std::vector<Job> jobs_at(const path& place, const AnswerFlags& flags, const Listener& listener) {
  if (std::error_code ignored; !is_directory(place, ignored)) return {{place, place.filename()}};
  std::vector<std::string> notes;
  std::vector<Job> jobs;
  for (const path& file : io::list_images(place, &notes)) {
    // Earlier results may lie in the same folder.
    const bool is_in_out =
        flags.out &&
        !resolved(file).lexically_relative(resolved(*flags.out)).string().starts_with("..");
    if (!is_in_out || !io::is_own_png(file)) jobs.push_back({file, file.lexically_relative(place)});
  }
  std::ranges::for_each(notes, listener.message);
  if (jobs.empty()) throw FileError(io::printable(place.string()) + ": has no pictures");
  return jobs;
}

/// STEM.png, or where several pictures have one stem, STEM-2.png and so on.
path destination_of(const Job& job, const AnswerFlags& flags, Reserved& reserved) {
  const path stem = path(*flags.out) / job.name.parent_path() / job.name.stem();
  path file = stem.string() + ".png";
  for (int number = 2; !reserved.results.insert(file).second; ++number)
    file = fmt::format("{}-{}.png", stem.string(), number);
  std::error_code error;
  const bool is_picture = reserved.pictures.contains(resolved(file));
  if (is_picture || (!flags.overwrite && exists(file, error) && !io::is_own_png(file))) {
    throw FileError(io::printable(
        fmt::format("{}: is no earlier result, and --out would replace it; name another folder{}",
                    file.string(), is_picture ? "" : ", or add --overwrite")));
  }
  create_directories(file.parent_path(), error);
  if (error)
    throw FileError(io::printable(fmt::format("{}: cannot make the folder: {}",
                                              file.parent_path().string(), error.message())));
  return file;
}

std::vector<std::byte> drawing_of(const Prediction& prediction,
                                  const std::vector<std::string>& classes) {
  if (prediction.task == Task::segment) return io::encode_png(prediction.mask);
  io::Bitmap bitmap = io::read_bitmap(prediction.file);
  const auto caption_of = [&](const Guess& guess) {
    return fmt::format("{} {:.0f}%", classes[guess.label], 100 * guess.score);
  };
  std::vector<std::string> captions;
  // The surest is drawn last, and so lies on top.
  for (auto guess = prediction.guesses.rbegin(); guess != prediction.guesses.rend(); ++guess) {
    captions.insert(captions.begin(), caption_of(*guess));
    if (prediction.task == Task::detect)
      io::draw_box(bitmap, guess->box, io::colour_of(guess->label), captions[0]);
  }
  if (prediction.task == Task::classify && !captions.empty()) {
    const io::Box all{0, 0, static_cast<double>(bitmap.width), static_cast<double>(bitmap.height)};
    io::draw_box(bitmap, all, io::colour_of(prediction.guesses[0].label),
                 fmt::to_string(fmt::join(captions, ", ")));
  }
  return io::encode_png(bitmap);
}

}  // namespace

class Predictor::State {
 public:
  State(const PredictFlags& flags, const Listener& given)
      : listener(given),
        network(flags.model, open_model(flags.model, {.size = flags.input.size}, given)) {
    network.prepare_for_pictures(flags.input);
    model = Model::of(network);
    picture_ = input(batch_of(1, network.account.shape.value));
    program_ = model->program_for(picture_, flags.context);
  }

  Prediction predict(const Job& job, const AnswerFlags& flags, Reserved& reserved) {
    stop_if_interrupted(listener);
    const io::View view = io::load_picture(job.file, network.account.preprocessing(), {}, {},
                                           picture_.write<float>());
    const std::vector<Tensor> outputs = about(network.file, [&] { return program_->run(); });
    if (!Outputs{outputs}.are_numbers()) {
      throw Error(fmt::format("{}: gives values that are not finite for {}", network.file,
                              job.file.string()));
    }
    if (!std::exchange(has_begun_, true)) tell_account(network, Source::pictures, listener);
    Prediction prediction = model->answer({outputs}, view.width, view.height);
    prediction.file = job.file;
    model->select(prediction, flags);
    if (!flags.out) return prediction;
    prediction.out = destination_of(job, flags, reserved);
    io::write_file(prediction.out, drawing_of(prediction, model->classes()));
    return prediction;
  }

  Listener listener;
  Network network;
  std::unique_ptr<Model> model;

 private:
  Var picture_;
  std::optional<Inference> program_;
  bool has_begun_ = false;
};

Predictor::Predictor(const PredictFlags& flags, const Listener& listener) {
  check_values(flags);
  const Scope scope(flags.context);
  state_ = std::make_shared<State>(flags, listener);
}

Task Predictor::task() const { return state_->network.purpose.task; }

const std::vector<std::string>& Predictor::classes() const { return state_->model->classes(); }

Prediction Predictor::predict(const path& picture, const AnswerFlags& flags) const {
  check_values(flags);
  Reserved reserved{{resolved(picture)}, {}};
  return state_->predict({picture, picture.filename()}, flags, reserved);
}

void Predictor::predict_all(const std::vector<path>& paths, const AnswerFlags& flags,
                            const std::function<void(const Prediction&)>& visit,
                            const std::function<void(const FileError&)>& on_error) const {
  check_values(flags);
  const auto attempt = [&](const auto& work) {
    try {
      work();
    } catch (const FileError& error) {
      if (!on_error) throw;
      on_error(error);
    }
  };
  std::vector<Job> jobs;
  for (const path& place : paths)
    attempt([&] {
      std::ranges::move(jobs_at(place, flags, state_->listener), std::back_inserter(jobs));
    });
  Reserved reserved;
  for (const Job& job : jobs) {
    if (flags.out) reserved.pictures.insert(resolved(job.file));
  }
  for (const Job& job : jobs) attempt([&] { visit(state_->predict(job, flags, reserved)); });
}

}  // namespace gradine::tasks
