// What the commands of gradine::tasks are told. Each member is a flag of docs/command-line.md. One
// without a value has a default that depends on the model or the data. All may gain members.
#pragma once

#include <gradine/error.h>
#include <gradine/io/account.h>

namespace gradine::tasks {

/// A flag's value makes no sense, alone or with the others. The message names it, as `--batch`.
class GRADINE_API UsageError : public InvalidArgument {
 public:
  using InvalidArgument::InvalidArgument;
};

enum class Task : std::uint8_t { classify, detect, segment };

/// The enumerator's name.
GRADINE_API std::string_view to_string(Task task);

struct TrainFlags {
  enum class Keep : std::uint8_t { best, last };

  std::optional<std::string> model{};
  std::string data = "fashion-mnist";
  std::optional<Task> task{};
  std::string label_column{};
  std::optional<std::string> out{};
  std::optional<std::string> report{};
  std::optional<std::string> checkpoint{};
  bool resume = false;
  bool overwrite = false;

  std::optional<std::int64_t> epochs{};
  std::optional<std::int64_t> steps{};
  std::optional<std::int64_t> patience{};
  std::optional<double> minutes{};
  std::optional<Keep> keep{};

  std::optional<std::int64_t> batch{};
  std::string optimizer = "adamw";
  std::optional<double> lr{};
  std::optional<double> backbone_rate{};
  std::optional<double> weight_decay{};
  std::optional<double> clip{};
  std::optional<double> ema{};
  std::optional<double> balance{};
  std::int64_t seed = 0;
  std::vector<std::string> freeze{};
  std::optional<bool> freeze_statistics{};

  io::InputOptions input{};
  std::optional<double> flip{};
  std::optional<double> flip_vertical{};
  std::optional<double> crop{};
  std::optional<double> zoom_out{};
  std::optional<double> colour{};
  double val_share = io::FolderOptions().validation_share;

  Context context{};
};

struct EvalFlags {
  std::string model{};
  std::string data{};
  std::string split{};
  std::string label_column{};
  std::optional<std::string> report{};
  bool include_trained = false;
  std::optional<std::int64_t> batch{};
  io::InputOptions input{};
  Context context{};
};

/// The flags of `predict` that may change from picture to picture.
struct AnswerFlags {
  std::int64_t top = 1;
  std::optional<double> threshold{};
  std::optional<std::string> out{};
  bool overwrite = false;
};

struct PredictFlags {
  std::string model{};
  io::InputOptions input{};
  Context context{};
};

struct ExportFlags {
  std::string model{};
  std::string out{};
  bool overwrite = false;
};

struct InspectFlags {
  std::string model{};
  std::int64_t batch = 1;
  bool profile = false;
  io::InputOptions input{};
  Context context{};
};

/// One of those members, for a front end that has its value as text.
struct Flag {
  /// Such as "--val-share".
  std::string name;
  /// What a value looks like. It is empty for a switch, which takes "true" or "false".
  std::string type;
  std::string help;
  /// Sets the member, or for a list adds to it. Throws `UsageError`.
  std::function<void(const std::string&)> set;
  /// Throws `UsageError` if the member has a value that `set` would refuse.
  std::function<void()> check = [] {};
  /// The heading that it stands under.
  std::string group{};
  bool is_list = false;
  bool is_required = false;
};

/// The flags that set the argument's members, but for those of its context. It must outlive them.
GRADINE_API std::vector<Flag> flags_of(TrainFlags& flags);
GRADINE_API std::vector<Flag> flags_of(EvalFlags& flags);
GRADINE_API std::vector<Flag> flags_of(AnswerFlags& flags);
GRADINE_API std::vector<Flag> flags_of(PredictFlags& flags);
GRADINE_API std::vector<Flag> flags_of(ExportFlags& flags);
GRADINE_API std::vector<Flag> flags_of(InspectFlags& flags);
GRADINE_API std::vector<Flag> flags_of(Context& context);

/// Those of the argument, and of its context if it has one.
template <class Flags>
std::vector<Flag> all_flags_of(Flags& flags) {
  std::vector<Flag> all = flags_of(flags);
  if constexpr (requires { flags.context; }) {
    for (Flag& flag : flags_of(flags.context)) all.push_back(std::move(flag));
  }
  return all;
}

}  // namespace gradine::tasks
