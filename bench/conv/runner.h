// One pass of a layer, set up by either library so that running it does nothing else.
#pragma once

#include <gradine/check.h>

#include "layers.h"

namespace gradine::bench {

enum class Pass : std::uint8_t { forward, data, weights };

struct Runner {
  std::string implementation;
  std::function<void()> run;
  /// The output of the last run, in the spec of ours.
  std::function<Tensor()> result;
  std::size_t scratch_bytes = 0;
};

/// oneDNN on channels-last data and in the layout that it prefers, unless they are the same. It
/// chooses the layout of the weights in both. There are none if it lacks the type on this CPU.
std::vector<Runner> onednn_runners(const Layer& layer, Pass pass, std::span<const Tensor> inputs,
                                   const Spec& output);

std::string onednn_version();

}  // namespace gradine::bench
