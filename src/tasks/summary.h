// What a command takes a model and its data to be, in words, so that nothing is guessed in silence.
#pragma once

#include "tasks/data/data.h"
#include "tasks/models/network.h"

namespace gradine::tasks {

/// The input's size, layout and scaling, and the output's classes, each with where it came from.
std::vector<std::string> describe_account(const Network& network, Source source);
void tell_account(const Network& network, Source source, const Listener& listener);

/// The kind of labels, the splits, and the classes with their counts.
std::vector<std::string> describe_pictures(const Data& data);
/// How many of the model's tensors train.
std::string describe_state(const nn::Layer& model);

}  // namespace gradine::tasks
