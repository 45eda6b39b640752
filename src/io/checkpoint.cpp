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

/// What the file must hold, by name.
struct Contents {
  std::map<std::string, Var> vars;
  std::map<std::string, Tensor> averages;

  Contents(const Path& file, const nn::Layer& model, const Optimizer& optimizer)
      : vars(stored_state(file, model)) {
    const std::vector<nn::NamedVar> state = model.state();
    for (int number = 0; const Var& parameter : optimizer.parameters()) {
      // A parameter from outside the model, such as one of the loss, goes by its number.
      const auto found = std::ranges::find(state, parameter, &nn::NamedVar::var);
      const std::string name =
          found != state.end() ? as_utf8(found->name) : fmt::format("parameter/{}", number++);
      vars.emplace(name, parameter);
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

  const std::string& text(const char* key) const {
    const auto found = archive_.metadata.find(key);
    if (found == archive_.metadata.end()) fail(file_, "is damaged: it has no '{}'", key);
    return found->second;
  }

  /// Not negative, and finite. A count is far enough from overflow to go on counting.
  template <class T>
  T number(const char* key) const {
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
  const Optimizer::Counters counters = optimizer.counters();
  // fmt prints the shortest digits that give the same double again.
  Archive archive{Contents(file, model, optimizer).tensors(),
                  {{kVersionKey, fmt::to_string(kCheckpointVersion)},
                   {"steps", fmt::to_string(position.step)},
                   {"optimizer", std::string(optimizer.name())},
                   {"optimizer_steps", fmt::to_string(counters.steps)},
                   {"clean_steps", fmt::to_string(counters.clean_steps)},
                   {"loss_scale", fmt::to_string(counters.loss_scale)},
                   {"rate", fmt::to_string(optimizer.rate())}}};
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
  saved.require_same(contents.tensors());
  Position position = saved.position();
  const auto rate = saved.number<double>("rate");
  try {
    optimizer.set_counters({.steps = saved.number<std::int64_t>("optimizer_steps"),
                            .loss_scale = saved.number<double>("loss_scale"),
                            .clean_steps = saved.number<std::int64_t>("clean_steps")});
  } catch (const InvalidArgument& error) {
    fail(file, "is damaged: {}", error.what());
  }
  optimizer.set_rate(rate);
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

Position read_position(const Path& file) {
  return Saved(file, {.metadata = read_metadata(file)}).position();
}

}  // namespace gradine::io
