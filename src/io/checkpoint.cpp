// A checkpoint's tensors are the model's under their own names, and the optimiser's under
// "optimizer/", and perhaps an ONNX file. Its metadata holds the numbers, and the caller's notes
// under "note/".
#include <gradine/io/checkpoint.h>
#include <gradine/io/safetensors.h>
#include <gradine/io/text.h>
#include <gradine/ops/layout.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "io/state.h"

namespace gradine::io {
namespace {

constexpr const char* kVersionKey = "gradine_checkpoint";
constexpr std::int64_t kCheckpointVersion = 2;
constexpr std::int64_t kMostSteps = std::int64_t{1} << 62;
constexpr std::string_view kNotePrefix = "note/";
/// These go before a parameter's name: three in the metadata, and two among the tensors.
constexpr const char* kRateFactorPrefix = "rate_factor/";
constexpr const char* kWeightDecayPrefix = "weight_decay/";
constexpr const char* kSkippedPrefix = "skipped/";
constexpr const char* kSumPrefix = "optimizer/sum/";
constexpr const char* kEmaPrefix = "optimizer/ema/";

/// What the file must hold, by name.
struct Contents {
  std::map<std::string, Var> vars;
  /// Those of `vars` that the optimiser has.
  std::map<std::string, Var> parameters;
  std::map<std::string, Tensor> averages;

  Contents(const Path& file, const nn::Layer& model, const Optimizer& optimizer)
      : vars(stored_state(file, model)) {
    if (optimizer.uses_ema()) {
      throw InvalidArgument(
          "a checkpoint needs the trained parameters, not their averages; call use_ema(false) "
          "first");
    }
    const std::vector<nn::NamedVar> state = model.state();
    for (int number = 0; const Var& parameter : optimizer.parameters()) {
      // A parameter from outside the model, such as one of the loss, goes by its number.
      const auto found = std::ranges::find(state, parameter, &nn::NamedVar::var);
      const std::string name =
          found != state.end() ? as_utf8(found->name) : fmt::format("parameter/{}", number++);
      vars.emplace(name, parameter);
      parameters.emplace(name, parameter);
      for (int i = 0; const Tensor& average : optimizer.averages(parameter)) {
        averages.emplace(fmt::format("optimizer/{}/{}", i++, name), average);
      }
    }
  }

  std::map<std::string, Tensor> tensors() const {
    std::map<std::string, Tensor> all = averages;
    for (const auto& [name, var] : vars) all.emplace(name, var.storage());
    return all;
  }
};

/// A checkpoint as it was read.
class Saved {
 public:
  Saved(const Path& file, Archive archive) : file_(file), archive_(std::move(archive)) {
    if (!archive_.metadata.contains(kVersionKey)) fail(file, "is not a checkpoint of Gradine's");
    if (const auto version = number<std::int64_t>(kVersionKey);
        version < 1 || version > kCheckpointVersion) {
      fail(file, "is a checkpoint of format {}, and this release reads formats 1 to {}", version,
           kCheckpointVersion);
    }
  }

  bool has(const std::string& name) const { return archive_.tensors.contains(name); }
  const Tensor& tensor(const std::string& name) const { return archive_.tensors.at(name); }

  bool has_key(const std::string& key) const { return archive_.metadata.contains(key); }

  const std::string& text(const std::string& key) const {
    const auto found = archive_.metadata.find(key);
    if (found == archive_.metadata.end()) fail(file_, "is damaged: it has no '{}'", key);
    return found->second;
  }

  /// Not negative, and finite. A count is far enough from overflow to go on counting.
  template <class T>
  T number(const std::string& key) const {
    const std::string& word = text(key);
    T value{};
    const auto [stop, error] = std::from_chars(word.data(), word.data() + word.size(), value);
    if (error != std::errc() || stop != word.data() + word.size() || value < 0 ||
        !std::isfinite(value) || (std::is_integral_v<T> && value > kMostSteps)) {
      fail(file_, "is damaged: its '{}' is '{}'", key, word);
    }
    return value;
  }

  Position position() const {
    Position position{number<std::int64_t>("steps")};
    for (const auto& [key, value] : archive_.metadata) {
      if (key.starts_with(kNotePrefix)) position.notes[key.substr(kNotePrefix.size())] = value;
    }
    return position;
  }

  void require_same(const std::map<std::string, Tensor>& wanted) const {
    for (const auto& [name, like] : wanted) {
      if (!has(name)) fail(file_, "is of another run: it lacks '{}'", name);
      if (tensor(name).shape() == like.shape() && tensor(name).dtype() == like.dtype()) continue;
      fail(file_, "is of another run: its '{}' is {}, expected {}", name, to_string(tensor(name)),
           to_string(Spec(like.shape(), like.dtype())));
    }
    for (const auto& [name, unused] : archive_.tensors) {
      if (wanted.contains(name) || name == kNetworkTensor) continue;
      fail(file_, "is of another run: this one has no '{}'", name);
    }
  }

 private:
  Path file_;
  Archive archive_;
};

void store_settings(const Optimizer& optimizer, const Contents& contents, Archive& archive) {
  const auto& [max_norm, accumulation, ema_decay] = optimizer.options();
  auto& [tensors, metadata] = archive;
  if (std::isfinite(max_norm)) metadata["max_gradient_norm"] = fmt::to_string(max_norm);
  metadata["accumulation"] = fmt::to_string(accumulation);
  metadata["accumulated"] = fmt::to_string(optimizer.counters().accumulated);
  metadata["ema_decay"] = fmt::to_string(ema_decay);
  for (const auto& [name, parameter] : contents.parameters) {
    const Optimizer::Record record = optimizer.record(parameter);
    metadata[kRateFactorPrefix + name] = fmt::to_string(record.rate_factor);
    metadata[kWeightDecayPrefix + name] = fmt::to_string(record.weight_decay);
    if (record.skipped > 0) metadata[kSkippedPrefix + name] = fmt::to_string(record.skipped);
    if (record.gradient_sum) tensors[kSumPrefix + name] = record.gradient_sum;
    if (record.ema) tensors[kEmaPrefix + name] = record.ema;
  }
}

/// What `store_settings` wrote, which older files lack.
bool has_settings(const Saved& saved) { return saved.has_key("accumulation"); }

StepOptions stored_options(const Saved& saved) {
  StepOptions options{.accumulation = saved.number<std::int64_t>("accumulation"),
                      .ema_decay = saved.number<double>("ema_decay")};
  if (saved.has_key("max_gradient_norm")) {
    options.max_gradient_norm = saved.number<double>("max_gradient_norm");
  }
  return options;
}

Optimizer::Record stored_record(const Saved& saved, const std::string& name) {
  const auto tensor = [&](const std::string& key) {
    return saved.has(key) ? saved.tensor(key) : Tensor();
  };
  const std::string skipped = kSkippedPrefix + name;
  return {saved.number<double>(kRateFactorPrefix + name),
          saved.number<double>(kWeightDecayPrefix + name), tensor(kSumPrefix + name),
          tensor(kEmaPrefix + name),
          saved.has_key(skipped) ? saved.number<std::int64_t>(skipped) : 0};
}

/// Sets both, or if either is out of range, neither.
void set_counters_and_options(const Path& file, const Saved& saved, Optimizer& optimizer) {
  const bool is_full = has_settings(saved);
  const Optimizer::Counters counters{
      .steps = saved.number<std::int64_t>("optimizer_steps"),
      .loss_scale = saved.number<double>("loss_scale"),
      .clean_steps = saved.number<std::int64_t>("clean_steps"),
      .accumulated = is_full ? saved.number<std::int64_t>("accumulated") : 0};
  const StepOptions options = is_full ? stored_options(saved) : optimizer.options();
  const Optimizer::Counters before = optimizer.counters();
  try {
    optimizer.set_counters(counters);
    optimizer.set_options(options);
  } catch (const InvalidArgument& error) {
    optimizer.set_counters(before);
    fail(file, "is damaged: {}", error.what());
  }
}

}  // namespace

void save_checkpoint(const Path& file, const nn::Layer& model, const Optimizer& optimizer,
                     const Position& position, std::span<const std::byte> network) {
  if (position.step < 0 || position.step > kMostSteps) {
    throw InvalidArgument(
        fmt::format("the step is {}, expected 0 to {}", position.step, kMostSteps));
  }
  if (std::error_code ignored; exists(file, ignored)) {
    try {
      read_position(file);
    } catch (const FileError& error) {
      throw FileError(fmt::format("{}, so it is not overwritten", error.what()));
    }
  }
  const Contents contents(file, model, optimizer);
  const Optimizer::Counters counters = optimizer.counters();
  // fmt prints the shortest digits that give the same double again.
  Archive archive{contents.tensors(),
                  {{kVersionKey, fmt::to_string(kCheckpointVersion)},
                   {"steps", fmt::to_string(position.step)},
                   {"optimizer", std::string(optimizer.name())},
                   {"optimizer_steps", fmt::to_string(counters.steps)},
                   {"clean_steps", fmt::to_string(counters.clean_steps)},
                   {"loss_scale", fmt::to_string(counters.loss_scale)},
                   {"rate", fmt::to_string(optimizer.rate())}}};
  store_settings(optimizer, contents, archive);
  for (const auto& [key, note] : position.notes) {
    archive.metadata[std::string(kNotePrefix) + key] = note;
  }
  if (!network.empty()) {
    archive.tensors[kNetworkTensor] =
        Tensor::wrap(network.data(), Spec({std::ssize(network)}, DType::u8));
  }
  write_safetensors(file, archive);
}

Position load_checkpoint(const Path& file, nn::Layer& model, Optimizer& optimizer) {
  const Saved saved(file, read_safetensors(file));
  if (saved.text("optimizer") != optimizer.name()) {
    fail(file, "is of another run: its optimiser is {}, expected {}", saved.text("optimizer"),
         optimizer.name());
  }
  const Contents contents(file, model, optimizer);
  std::map<std::string, Tensor> wanted = contents.tensors();
  for (const auto& [name, parameter] : contents.parameters) {
    for (const std::string& key : {kSumPrefix + name, kEmaPrefix + name}) {
      if (saved.has(key)) wanted[key] = optimizer.averages(parameter)[0];
    }
  }
  saved.require_same(wanted);
  Position position = saved.position();
  const auto rate = saved.number<double>("rate");
  std::vector<std::pair<Var, Optimizer::Record>> records;
  for (const auto& [name, parameter] : contents.parameters) {
    const Optimizer::Record own = optimizer.record(parameter);
    records.emplace_back(parameter, has_settings(saved)
                                        ? stored_record(saved, name)
                                        : Optimizer::Record{own.rate_factor, own.weight_decay});
  }
  set_counters_and_options(file, saved, optimizer);

  optimizer.set_rate(rate);
  for (const auto& [parameter, record] : records) optimizer.set_record(parameter, record);
  const auto restore = [&](const std::string& name, const Tensor& to) {
    ops::reorder(saved.tensor(name), to, {.threads = 1, .device = to.device()});
  };
  for (const auto& [name, var] : contents.vars) restore(name, var.mutable_storage());
  for (const auto& [name, average] : contents.averages) restore(name, average);
  return position;
}

Tensor network_in_checkpoint(const Path& file) {
  try {
    if (!read_metadata(file).contains(kVersionKey)) return {};
  } catch (const FileError&) {
    return {};
  }
  const Saved saved(file, read_safetensors(file));
  if (saved.has(kNetworkTensor)) return saved.tensor(kNetworkTensor);
  fail(file, "is a checkpoint without its network: resume its run with --out to get an ONNX file");
}

std::vector<std::byte> read_network(const Path& file) {
  read_position(file);
  const Tensor network = network_in_checkpoint(file);
  const auto* const first = static_cast<const std::byte*>(network.data());
  return {first, first + network.size_bytes()};
}

Position read_position(const Path& file) {
  return Saved(file, {.metadata = read_metadata(file)}).position();
}

}  // namespace gradine::io
