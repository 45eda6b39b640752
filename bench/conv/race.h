#pragma once

#include "runner.h"

namespace gradine::bench {

/// What a pass is timed beside: oneDNN, itself on one thread, or itself on ten times the batch.
enum class Rival : std::uint8_t { onednn, one_thread, tenfold_batch };

struct Rules {
  Rival rival = Rival::onednn;
  std::string dtype = "f32";
  /// As `Plan` takes it.
  std::string implementation;
  /// Seconds of turns. Each side has at least three.
  double budget = 0.5;
};

struct Entry {
  /// Empty if the rival cannot run the pass.
  std::string implementation;
  /// The median.
  double seconds = 0;
  std::size_t scratch_bytes = 0;
};

struct Outcome {
  Entry ours;
  Entry rival;
  /// The relative L2 distance between the results, where both compute the same.
  double difference = 0;
};

/// Compares the results, throws `std::runtime_error` if they differ, and times the two in turn.
Outcome race(const Layer& layer, Pass pass, const Rules& rules);

}  // namespace gradine::bench
