#include "summary.h"

#include <fmt/ranges.h>

#include "output.h"

namespace gradine::cli {
namespace {

std::string_view whence(io::Origin origin) {
  return std::array{"ambiguous", "assumed", "from the graph", "from the metadata", "as asked"}.at(
      static_cast<std::size_t>(origin));
}

std::string describe_scaling(const io::ModelAccount& account, Source source) {
  io::Scaling scaling = account.scaling.value;
  const io::Origin origin = account.scaling.origin;
  if (account.layout.origin == io::Origin::ambiguous) return "a scaling that depends on that";
  if (origin == io::Origin::ambiguous) return "its own scaling, from a range that cannot be told";
  if (source == Source::pictures) {
    const io::Preprocessing whole = account.preprocessing();
    scaling = {whole.mean, whole.deviation};
  }
  const std::string_view assumed = source == Source::idx
                                       ? "from the data"
                                       : "assumed: ImageNet's, unless --mean and --std are given";
  return fmt::format("mean {:.4g}, std {:.4g} ({})", fmt::join(scaling.mean, ","),
                     fmt::join(scaling.deviation, ","),
                     origin == io::Origin::assumed ? assumed : whence(origin));
}

std::string describe_input(const io::ModelAccount& account, Source source) {
  const bool is_idx = source == Source::idx;
  std::string line = fmt::format(
      "input: size {} ({}), layout {}{} ({})", fmt::join(account.shape.value, "x"),
      is_idx ? "from the data" : whence(account.shape.origin), to_string(account.layout.value),
      account.bgr ? " in BGR" : "", whence(account.layout.origin));
  if (source == Source::pictures) {
    line += fmt::format(", fit {} ({})", account.fit.value == io::Fit::crop ? "crop" : "stretch",
                        whence(account.fit.origin));
  }
  return source == Source::synthetic ? line : line + ", " + describe_scaling(account, source);
}

std::string describe_output(const io::ModelAccount& account) {
  const std::vector<std::string>& head = account.head.value;
  if (head.empty() && (account.head.origin == io::Origin::graph || account.classes.value.empty())) {
    return fmt::format("output: features of shape {}", to_string(account.output));
  }
  const io::Origin origin = account.classes.origin;
  return fmt::format(
      "output: {} classes ({}){}, final activation {}, {}", account.classes.value.size(),
      origin == io::Origin::assumed  ? "without names"
      : origin == io::Origin::caller ? "from the data"
                                     : whence(origin),
      account.output.product() == 1 ? " from one score" : "", to_string(account.activation),
      head.empty() ? "no head found, so these may be a backbone's features"
                   : fmt::format("head {}", fmt::join(head, " and ")));
}

}  // namespace

std::vector<std::string> describe_account(const io::ModelAccount& account, Source source) {
  return {describe_input(account, source), describe_output(account)};
}

void print_account(const std::string& file, const io::ModelAccount& account, Source source) {
  for (const std::string& line : describe_account(account, source)) {
    print_message(fmt::format("{}: {}", file, line));
  }
}

void print_pictures(const Data& data) {
  const io::FolderSurvey& folder = data.folder;
  print_message(
      fmt::format("{}: {} classes, {} pictures to train on and {} held out{}", data.name,
                  data.classes.size(), folder.train.size(), folder.validation.size(),
                  folder.has_validation_folder ? " in " + folder.validation_folder.string() : ""));
  std::vector<std::array<std::int64_t, 2>> counts(data.classes.size());
  for (const io::SurveyedImage& image : folder.train) ++counts[image.label][0];
  for (const io::SurveyedImage& image : folder.validation) ++counts[image.label][1];
  std::vector<std::string> entries;
  entries.reserve(counts.size());
  for (const auto& [train, held_out] : counts) {
    entries.push_back(fmt::format("{} {} + {}", data.classes[entries.size()], train, held_out));
  }
  print_message(fmt::format("{}: {}", data.name, fmt::join(entries, ", ")));
}

void print_augmentation(const TrainFlags& flags) {
  const auto origin = [](const std::optional<double>& flag) {
    return flag ? whence(io::Origin::caller) : "the default";
  };
  print_message(fmt::format("augmentation: flip {} ({}), crop {} ({})", flags.augmentation().flip,
                            origin(flags.flip), flags.augmentation().crop, origin(flags.crop)));
}

void print_state(const std::string& file, const nn::Layer& model) {
  const std::vector<Var> parameters = model.parameters();
  std::int64_t values = 0;
  for (const Var& parameter : parameters) values += parameter.spec().count();
  print_message(
      fmt::format("{}: {} tensors of {} values train; {} are statistics, buffers or frozen", file,
                  parameters.size(), values, model.state().size() - parameters.size()));
}

}  // namespace gradine::cli
