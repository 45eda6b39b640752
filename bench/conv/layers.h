#pragma once

#include "../../cli/bench_layers.h"

namespace gradine::bench {

using Layer = cli::BenchLayer;

/// The layers of a name or a class. "listed" stands for those of `gradine bench`, and "unlisted"
/// for the others. Any other layer is spelled as its input, output channels, kernel, stride and
/// groups: "16x64x56x56,o128,k3,s2,g4". Throws `std::invalid_argument` for anything else.
std::vector<Layer> find_layers(const std::string& word);

/// "3x3" at stride 1, other "dense" layers, or "grouped": each has its own target.
std::string class_of(const Layer& layer);

/// The layer as `find_layers` reads it.
std::string spell(const Layer& layer);

}  // namespace gradine::bench
