// All that a training run needs to go on where it stopped. Part of gradine::io.
//
//   std::int64_t step = exists(file) ? gr::io::load_checkpoint(file, model, optimizer).step : 0;
//   while (step < steps) {
//     ...draw the batch of `step`, and call optimizer.step(loss)...
//     if (++step % 1000 == 0) gr::io::save_checkpoint(file, model, optimizer, {.step = step});
//   }
#pragma once

#include <gradine/layers.h>
#include <gradine/optimizer.h>

#include <filesystem>
#include <map>

namespace gradine::io {

/// Where a run stands in its data.
struct Position {
  /// The batches that it has taken.
  std::int64_t step = 0;
  /// Whatever else the loop needs, in UTF-8: a seed, or the state of a generator of its own.
  std::map<std::string, std::string> notes{};
};

// All of these throw `FileError`, or `OutOfMemory`.

/// Writes a safetensors file with a format version, the model's state (and so its random counters),
/// the optimiser's averages, records, counters, rate and `StepOptions`, and the position. The file
/// is replaced whole or not at all, and never if it holds anything but a readable checkpoint. A
/// negative step throws `InvalidArgument`, as does here and below an optimiser that `uses_ema`.
/// `network` may be the model as an ONNX file, which `read_onnx` then finds here.
GRADINE_API void save_checkpoint(const std::filesystem::path& file, const nn::Layer& model,
                                 const Optimizer& optimizer, const Position& position,
                                 std::span<const std::byte> network = {});

/// The model and the optimiser must be made as those that were saved, with the same `SgdOptions` or
/// `AdamWOptions`. The `StepOptions`, rate factors and weight decays become the file's, unless it
/// is too old to have them. If their tensors differ from the file's in names or shapes, nothing
/// changes.
GRADINE_API Position load_checkpoint(const std::filesystem::path& file, nn::Layer& model,
                                     Optimizer& optimizer);

/// The bytes that `save_checkpoint` was given as the network.
GRADINE_API std::vector<std::byte> read_network(const std::filesystem::path& file);

/// Checks that the file is a whole checkpoint, and loads nothing.
GRADINE_API Position read_position(const std::filesystem::path& file);

}  // namespace gradine::io
