// What a command takes a model and its data to be, said on standard error so that nothing is
// guessed in silence.
#pragma once

#include "data.h"

namespace gradine::cli {

/// The input's size, layout and scaling, and the output's classes, each with where it came from.
std::vector<std::string> describe_account(const io::ModelAccount& account, Source source);
/// Prints those lines about `file`.
void print_account(const std::string& file, const io::ModelAccount& account, Source source);

/// The classes and their counts.
void print_pictures(const Data& data);
void print_augmentation(const TrainFlags& flags);
/// How many of the model's tensors train.
void print_state(const std::string& file, const nn::Layer& model);

}  // namespace gradine::cli
