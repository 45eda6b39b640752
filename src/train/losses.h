// What training and evaluation ask of a model and of a loss.
#pragma once

#include <gradine/ops/reduce.h>
#include <gradine/trainer.h>

#include "core/index.h"
#include "core/text.h"

namespace gradine {

inline Var logits_of(const nn::Layer& model, const Var& examples, Index classes) {
  Var logits = model(examples);
  require(logits.spec().rank() == 2 && logits.shape()[1] >= classes,
          "the model's output has shape {}, expected a logit for each of {} classes",
          logits.shape(), classes);
  return logits;
}

inline Var mean_of(const BatchLoss& loss, const std::vector<Var>& batch) {
  require(loss != nullptr, "the loss is an empty function");
  const Var terms = loss(batch);
  return terms.shape().empty() ? terms : mean(terms);
}

}  // namespace gradine
