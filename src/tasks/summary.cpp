#include "tasks/summary.h"

#include <fmt/ranges.h>

namespace gradine::tasks {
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

std::string_view whence_classes(io::Origin origin) {
  return origin == io::Origin::assumed  ? "without names"
         : origin == io::Origin::caller ? "from the data"
                                        : whence(origin);
}

std::string describe_dense_output(const Network& network) {
  const auto& [task, is_multi_label, has_no_object, grid, threshold, features] = network.purpose;
  const auto& [classes, origin] = network.account.classes;
  std::string line =
      fmt::format("output: {} of {} classes ({})", task == Task::detect ? "boxes" : "masks",
                  classes.size(), whence_classes(origin));
  if (task == Task::segment) return line;
  return fmt::format("{} from {} {}, scored by a {}", line, network.account.output[0],
                     grid ? "cells" : "queries", has_no_object ? "softmax" : "sigmoid");
}

std::string describe_output(const io::ModelAccount& account) {
  const std::vector<std::string>& head = account.head.value;
  if (head.empty() && (account.head.origin == io::Origin::graph || account.classes.value.empty())) {
    return fmt::format("output: features of shape {}", to_string(account.output));
  }
  return fmt::format("output: {} classes ({}){}, final activation {}, {}",
                     account.classes.value.size(), whence_classes(account.classes.origin),
                     account.output.product() == 1 ? " from one score" : "",
                     to_string(account.activation),
                     head.empty() ? "no head found, so these may be a backbone's features"
                                  : fmt::format("head {}", fmt::join(head, " and ")));
}

}  // namespace

std::vector<std::string> describe_account(const Network& network, Source source) {
  return {describe_input(network.account, source), network.purpose.task == Task::classify
                                                       ? describe_output(network.account)
                                                       : describe_dense_output(network)};
}

void tell_account(const Network& network, Source source, const Listener& listener) {
  for (const std::string& line : describe_account(network, source))
    say(listener, "{}: {}", network.file, line);
}

std::vector<std::string> describe_pictures(const Data& data) {
  const io::LabelledSet& set = data.set;
  const std::string labels = set.kind == io::LabelKind::boxes   ? set.format + " boxes, "
                             : set.is_multi_label               ? "several labels a picture, "
                             : set.kind == io::LabelKind::masks ? set.format + ", "
                                                                : "";
  const std::vector<std::int64_t> train = data.counts(Split::train);
  const std::vector<std::int64_t> held_out = data.counts(Split::validation);
  std::vector<std::string> entries;
  entries.reserve(train.size());
  for (const std::string& name : set.classes) {
    entries.push_back(
        fmt::format("{} {} + {}", name, train[entries.size()], held_out[entries.size()]));
  }
  return {
      fmt::format("{}{} classes, {} pictures to train on and {} held out{}", labels,
                  set.classes.size(), set.train.size(), set.validation.size(),
                  set.validation_split.empty() ? "" : " in " + set.validation_split),
      fmt::format("{}{}",
                  std::array{"", "objects: ", "pixels: "}.at(static_cast<std::size_t>(set.kind)),
                  fmt::join(entries, ", "))};
}

std::string describe_state(const nn::Layer& model) {
  const std::vector<Var> parameters = model.parameters();
  std::int64_t values = 0;
  for (const Var& parameter : parameters) values += parameter.spec().count();
  return fmt::format("{} tensors of {} values train; {} are statistics, buffers or frozen",
                     parameters.size(), values, model.state().size() - parameters.size());
}

}  // namespace gradine::tasks
