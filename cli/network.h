#pragma once

#include <gradine/error.h>
#include <gradine/io/hub.h>
#include <gradine/io/text.h>

#include "commands.h"
#include "sketch.h"

namespace gradine::cli {

/// Calls `work`, and puts the file's name before what it says of a bad argument, or of memory.
template <class Work>
auto about(const std::string& file, const Work& work) {
  const auto named = [&](const std::string& message) {
    const std::string name = io::printable(file) + ": ";
    return message.starts_with(name) ? message : name + message;
  };
  try {
    return work();
  } catch (const InvalidArgument& error) {
    throw FileError(named(error.what()));
  } catch (const Unsupported& error) {
    throw Unsupported(named(error.what()));
  } catch (const OutOfMemory& error) {
    throw OutOfMemory(named(error.what()));
  } catch (const std::bad_alloc&) {
    throw OutOfMemory(named("out of memory"));
  }
}

/// The key of a model's metadata for the sketch of the pictures that it was trained on.
inline constexpr const char* kTrainedOnKey = "gradine.trained_on";

/// As `io::read_model`, with a bar for each download.
io::OnnxModel open_model(const std::string& name, io::ModelOptions options = {});

/// An ONNX file, a checkpoint or a pretrained network, with the account of what it takes and gives.
struct Network {
  /// Reads it, in the present scope, and leaves it in evaluation mode.
  explicit Network(const std::string& path, const io::ModelOptions& options);

  void read_account(const io::InputOptions& options);
  /// For examples that are not resized, which `data` has. Throws unless the network takes them.
  void read_account(io::InputOptions options, const Shape& example, const std::string& data);
  /// In evaluation mode. Throws for a backbone, and for anything else that does not tell classes
  /// apart.
  io::ImageClassifier classifier() const;
  /// The probabilities of the classes for a batch `x`. Throws if there is not the memory for them.
  Program program_for(const io::ImageClassifier& classifier, const Var& x,
                      const Context& context) const;

  std::string file;
  io::OnnxModel model;
  io::ModelAccount account;
  Sketch trained_on;
};

/// Throws if the account of the model `file` leaves open what a flag must settle, or if the flags
/// do not fit it.
void require_settled(const std::string& file, const io::ModelAccount& account);

/// "0", "1"...
std::vector<std::string> numbered(std::int64_t count);

Shape batch_of(std::int64_t batch, const Shape& example);

}  // namespace gradine::cli
