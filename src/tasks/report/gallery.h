// Examples as a model gets them, with their labels and its answers drawn on them.
#pragma once

#include "tasks/data/examples.h"
#include "tasks/report/markup.h"

namespace gradine::tasks {

/// A few of the training examples, augmented.
void add_samples(const Element& parent, const Examples& examples, const Model& model);
/// Those of the tally's examples with the greatest faults.
void add_worst(const Element& parent, const Examples& examples, const Model& model,
               const Tally& tally, const Context& context);

}  // namespace gradine::tasks
