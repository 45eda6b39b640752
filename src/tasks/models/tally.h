// What a model got right and wrong on some examples, and the measures that follow from that.
#pragma once

#include <gradine/tasks/results.h>

namespace gradine::tasks {

/// COCO's thresholds of IoU, from 0.5 to 0.95.
inline constexpr int kOverlaps = 10;

struct Tally {
  struct Example {
    std::int64_t index = 0;
    /// From 0 for a perfect answer to 1.
    double fault = 0;
  };
  /// An object that was found, or one of several labels.
  struct Claim {
    std::int64_t example = 0;
    std::int64_t label = 0;
    double score = 0;
    /// A bit for each of `kOverlaps`: it is right, and it does not count.
    std::uint32_t hits = 0;
    std::uint32_t ignored = 0;
  };

  /// As numbers, to send to other ranks, which `add` them.
  std::vector<double> flat() const;
  void add(std::span<const double> other);

  /// The sum over the examples.
  double loss = 0;
  std::vector<Example> examples;
  /// Pictures or pixels, by their true class and the one that the model chose.
  std::map<std::pair<std::int64_t, std::int64_t>, std::int64_t> confusion;
  std::vector<Claim> claims;
  /// By class, what there was to claim.
  std::map<std::int64_t, std::int64_t> truths;
};

/// A class's sums over the confusion matrix.
struct Confusion {
  double right = 0;
  double actual = 0;
  double chosen = 0;
};
std::map<std::int64_t, Confusion> confusion_by_class(const Tally& tally);

/// The claims of each class that has truths, from the highest score down.
std::map<std::int64_t, std::vector<Tally::Claim>> ranked_claims(const Tally& tally);

/// As in COCO: for each recall of 0, 0.01... 1, the best precision at that recall or more.
std::vector<double> precision_curve(std::span<const Tally::Claim> ranked, std::int64_t truths,
                                    int overlap);
/// The mean of that curve.
double average_precision(std::span<const Tally::Claim> ranked, std::int64_t truths, int overlap);

/// The least score that gives the best F1 at the first overlap, as a mean over the classes.
double best_threshold(const Tally& tally);

/// 0 for 0 / 0.
inline double share_of(double part, double whole) { return whole > 0 ? part / whole : 0; }
/// The mean of each class's figure in this place.
double mean_figure(const std::vector<Scores::OfClass>& classes, std::size_t place);

}  // namespace gradine::tasks
