// What the commands of gradine::tasks give. All may gain members.
#pragma once

#include <gradine/io/hub.h>
#include <gradine/io/labels.h>
#include <gradine/tasks/flags.h>

namespace gradine::tasks {

/// A measure of quality, under its name in JSON.
struct Figure {
  std::string name;
  double value = 0;
  /// If not, it is a share from 0 to 1.
  bool is_count = false;
};

struct GRADINE_API Scores {
  struct OfClass {
    std::string name;
    std::vector<Figure> figures;
  };

  /// The figure of this name. Throws `InvalidArgument` if the task has none.
  double operator[](std::string_view name) const;

  /// The first decides which epoch is the best: "accuracy", "map" or "miou".
  std::vector<Figure> figures{};
  /// Those that have examples.
  std::vector<OfClass> classes{};
  double loss = 0;
  std::int64_t examples = 0;
  /// From `evaluate`: those that cannot be read, and those left out as the model was trained on
  /// them.
  std::int64_t skipped = 0;
  std::int64_t trained_on = 0;
};

struct Step {
  Progress progress;
  /// Of all ranks together.
  std::int64_t batch = 0;
  /// The mean time of a step.
  double seconds = 0;
};

struct Epoch {
  /// At its last step. Its loss is the mean of the epoch's steps.
  Step end;
  Scores scores;
  /// If not, the scores are those of the training set.
  bool is_held_out = false;
  /// The one that is kept so far.
  std::int64_t best_epoch = 0;
  /// Under MPI, a digest of each rank's weights.
  std::vector<std::string> weights_by_rank{};
};

/// A class with its probability, an object with its score, or a class with its share of a mask.
struct Guess {
  std::int64_t label = 0;
  double score = 0;
  /// Only an object has one.
  io::Box box{};
};

struct Prediction {
  Task task = Task::classify;
  std::filesystem::path file{};
  /// The highest score comes first.
  std::vector<Guess> guesses{};
  /// A segmenter's, at the picture's size.
  io::Mask mask{};
  /// What was written for it, if anything.
  std::filesystem::path out{};
};

/// A result as the program prints it. Neither has anything that could steer a terminal.
struct Row {
  std::string text;
  /// One object on one line. It is empty for a table's heading.
  std::string json{};
};

GRADINE_API Row row_of(const Epoch& epoch);
/// A heading, a row for each class, and one for all.
GRADINE_API std::vector<Row> rows_of(const Scores& scores);
GRADINE_API Row row_of(const Prediction& prediction, const std::vector<std::string>& classes);

/// As in "1.5 GB".
GRADINE_API std::string as_size(double bytes);

}  // namespace gradine::tasks
