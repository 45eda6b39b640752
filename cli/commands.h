// The program's commands. Each returns the exit status, or throws.
#pragma once

#include <gradine/io/account.h>

#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

namespace gradine::cli {

inline constexpr int kDone = 0;
inline constexpr int kFailed = 1;
inline constexpr int kWrongUsage = 2;
/// Plus the signal's number, as a shell has it.
inline constexpr int kInterrupted = 128;

inline constexpr const char* kSmallCnn = "small-cnn";

/// A fault in the command line that only a command can see.
struct UsageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// The flags that every command takes.
struct Common {
  Context context;
  bool json = false;
};

/// What has no value here has a default that depends on the model or the data.
struct TrainFlags {
  io::Augmentation augmentation() const {
    const io::Augmentation usual;
    return {flip.value_or(usual.flip), crop.value_or(usual.crop)};
  }

  std::string model = kSmallCnn;
  std::string data = "fashion-mnist";
  std::optional<std::int64_t> epochs;
  std::optional<std::int64_t> steps;
  std::optional<std::int64_t> batch;
  std::string optimizer = "adamw";
  std::optional<double> rate;
  std::int64_t seed = 0;
  std::vector<std::string> freeze;
  bool freeze_statistics = false;
  io::InputOptions input;
  std::optional<double> flip;
  std::optional<double> crop;
  double validation_share = io::FolderOptions().validation_share;
  std::optional<std::string> checkpoint;
  bool resume = false;
  std::optional<std::string> out;
  bool overwrite = false;
};

struct EvalFlags {
  std::string model;
  std::string data;
  std::int64_t batch = 32;
  bool include_trained = false;
  io::InputOptions input;
};

struct PredictFlags {
  std::string model;
  std::vector<std::string> images;
  std::int64_t top = 1;
  io::InputOptions input;
};

struct ExportFlags {
  std::string model;
  std::string out;
  bool overwrite = false;
};

struct InspectFlags {
  std::string model;
  std::int64_t batch = 1;
  io::InputOptions input;
  bool profile = false;
};

int train(Common common, const TrainFlags& flags);
int evaluate_model(const Common& common, const EvalFlags& flags);
int predict(const Common& common, const PredictFlags& flags);
int export_model(const ExportFlags& flags);
int inspect(const Common& common, const InspectFlags& flags);
/// With no problems, these take their own.
int check_kernels(const Common& common, const std::vector<std::string>& problems);
int bench_kernels(const Common& common, const std::vector<std::string>& problems);
int show_info(const Common& common);

}  // namespace gradine::cli
