// Fitting a network to the task and the classes of the data, before it is trained.
#pragma once

#include "tasks/models/model.h"

namespace gradine::tasks {

/// What a backbone is made of, which tells how fast it may learn.
struct Makeup {
  bool has_batch_norm = false;
  /// Some of that has the statistics of earlier training.
  bool has_statistics = false;
  bool has_attention = false;
};
Makeup makeup_of(const Network& network);

struct Adaptation {
  /// The model's number for each of the data's classes.
  std::vector<std::int64_t> numbers{};
  /// What was changed, to follow the model's name.
  std::string change{};
  Makeup makeup{};
  /// Names in the model's state. The head is new, or has new rows. Between it and the backbone,
  /// DETR has its transformer.
  std::set<std::string> backbone{};
  std::set<std::string> head{};
};

// These leave the network with its new account and purpose.

Adaptation adapt_classifier(Network& network, const Data& data, std::uint64_t seed,
                            const Context& context);
/// Ends a classifier with a sigmoid for each class.
void give_several_labels(Network& network);

/// For boxes and masks. `size` is the input's, if the user has chosen one.
Adaptation adapt_dense(Network& network, const Data& data, const std::optional<Shape>& size,
                       std::uint64_t seed);
/// The height and the width that suit the data, as multiples of this stride.
Shape size_for(const Data& data, std::int64_t stride);
/// The input's pixels across one of the map's cells.
std::int64_t stride_of(const io::FeatureMap& map, const io::ModelAccount& account);

/// Leaves a network with a head of ours only its backbone, which then gives its feature maps.
void strip_head(Network& network);
/// All of the network's state that is not among `names`.
std::set<std::string> state_but(const Network& network, const std::set<std::string>& names);
/// As in "the head fc keeps 2 of its 5 classes, and gets 1 new ones".
std::string describe_rows(const std::string& layer, std::int64_t before,
                          const std::vector<std::int64_t>& known);

}  // namespace gradine::tasks
