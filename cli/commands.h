// The program's commands. Each returns the exit status, or throws.
#pragma once

#include <gradine/context.h>

#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

namespace gradine::cli {

inline constexpr int kDone = 0;
inline constexpr int kFailed = 1;
inline constexpr int kWrongUsage = 2;

/// A fault in the command line that only a command can see.
struct UsageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// The flags that every command takes.
struct Common {
  Context context;
  bool json = false;
};

struct TrainFlags {
  std::string model = "small-cnn";
  std::string data = "fashion-mnist";
  std::int64_t epochs = 2;
  std::optional<std::int64_t> steps;
  std::int64_t batch = 128;
  std::string optimizer = "adamw";
  std::optional<double> rate;
  std::int64_t seed = 0;
  std::optional<std::string> checkpoint;
};

int train(const Common& common, const TrainFlags& flags);
/// With no problems, these take their own.
int check_kernels(const Common& common, const std::vector<std::string>& problems);
int bench_kernels(const Common& common, const std::vector<std::string>& problems);
int show_info(const Common& common);

}  // namespace gradine::cli
