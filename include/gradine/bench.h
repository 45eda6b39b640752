// Times kernels, and the limits of the machine that they run on.
#pragma once

#include <gradine/check.h>

namespace gradine::check {

/// What `time` measured.
struct Timing {
  std::string problem;
  std::string implementation;
  /// The median of the runs of one plan, on random data, after a warm-up.
  double seconds = 0;
  /// Operations of the direct algorithm; 0 for an operator that is bound by memory.
  double flops = 0;
  /// The size of the inputs and the outputs.
  double bytes = 0;
};

/// Runs the case for about `budget` seconds, and at least three times.
GRADINE_API Timing time(const Case& what, const Context& context = {}, double budget = 0.5);

/// The f32 operations a second of multiply-adds that touch no memory, on the context's threads.
/// At `Precision::fast` they are int16 ones, where the CPU gains by those.
GRADINE_API double peak_flops(const Context& context = {});

/// Bytes read plus bytes written a second by a parallel `memcpy` that moves `bytes` in all.
GRADINE_API double copy_bandwidth(double bytes, const Context& context = {});

}  // namespace gradine::check
