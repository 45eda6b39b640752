#pragma once

#include <gradine/io/heads.h>

#include "tasks/data/sketch.h"
#include "tasks/messages.h"
#include "tasks/models/purpose.h"

namespace gradine::tasks {

/// As `io::read_model`, for a listener.
io::OnnxModel open_model(const std::string& name, io::ModelOptions options,
                         const Listener& listener);

/// An ONNX file, a checkpoint or a pretrained network, with the account of what it takes and gives.
struct Network {
  /// Leaves the model in evaluation mode. Messages call it `name`.
  Network(std::string name, io::OnnxModel read);

  /// Also reads the purpose, if the metadata has it.
  void read_account(const io::InputOptions& options);
  /// For examples that are not resized, which `data` has. Throws unless the network takes them.
  void read_account(io::InputOptions options, const Shape& example, const std::string& data);
  /// Reads the account and the purpose of a network that is to answer as it is. Throws unless it
  /// takes pictures.
  void prepare_for_pictures(const io::InputOptions& options);

  /// Tells another program's detector or segmenter by its outputs, and leaves it only its logits
  /// and boxes. Throws if the flags do not fit such a network.
  void recognise_purpose();
  /// Makes it give these values as they are, under these names.
  void keep_outputs(const std::vector<std::string>& values, const std::vector<std::string>& names);
  /// Its outputs for one picture.
  std::vector<Var> trial_outputs() const;
  /// The axis of a segmenter's logits that has the classes.
  int class_axis() const;

  /// Writes the account, the purpose and `trained_on` into the model's metadata.
  void store();

  std::string file;
  io::OnnxModel model;
  io::ModelAccount account;
  Purpose purpose;
  Sketch trained_on;
};

/// Throws if the account of the model `file` leaves open what a flag must settle, or if the flags
/// do not fit it.
void require_settled(const std::string& file, const io::ModelAccount& account);

/// Boxes and masks cover all of a picture. Throws `UsageError` if the flags ask for a crop.
void take_whole_pictures(io::ModelAccount& account);

Shape batch_of(std::int64_t batch, const Shape& example);
inline Shape example_of(const Shape& batch) { return Shape(std::span(batch).subspan(1)); }

}  // namespace gradine::tasks
