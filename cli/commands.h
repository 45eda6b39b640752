// The program's commands. Each returns the exit status, or throws.
#pragma once

#include <gradine/tasks.h>

namespace gradine::cli {

inline constexpr int kDone = 0;
inline constexpr int kFailed = 1;
inline constexpr int kWrongUsage = 2;
/// Plus the signal's number, as a shell has it.
inline constexpr int kInterrupted = 128;

/// The flags that every command takes.
struct Common {
  Context context;
  bool json = false;
};

// These print what gradine::tasks does.
int train(const Common& common, tasks::TrainFlags flags);
int evaluate_model(const Common& common, tasks::EvalFlags flags);
int predict(const Common& common, tasks::PredictFlags flags, const tasks::AnswerFlags& answers,
            const std::vector<std::string>& pictures);
int export_model(const tasks::ExportFlags& flags);
int inspect(const Common& common, tasks::InspectFlags flags);

/// With no problems, these take their own.
int check_kernels(const Common& common, const std::vector<std::string>& problems);
int bench_kernels(const Common& common, const std::vector<std::string>& problems);
int show_info(const Common& common);

}  // namespace gradine::cli
