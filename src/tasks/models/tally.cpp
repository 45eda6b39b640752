#include "tasks/models/tally.h"

#include <algorithm>
#include <numeric>

namespace gradine::tasks {

std::vector<double> Tally::flat() const {
  std::vector<double> all{loss};
  const auto put = [&](auto... values) { (all.push_back(static_cast<double>(values)), ...); };
  put(examples.size(), confusion.size(), claims.size(), truths.size());
  for (const auto& [index, fault] : examples) put(index, fault);
  for (const auto& [classes, count] : confusion) put(classes.first, classes.second, count);
  for (const Claim& c : claims) put(c.example, c.label, c.score, c.hits, c.ignored);
  for (const auto& [label, count] : truths) put(label, count);
  return all;
}

void Tally::add(std::span<const double> other) {
  auto at = other.begin();
  const auto whole = [&] { return static_cast<std::int64_t>(*at++); };
  const auto bits = [&] { return static_cast<std::uint32_t>(*at++); };
  loss += *at++;
  // Braces keep the order of the calls.
  const std::array sizes{whole(), whole(), whole(), whole()};
  for (std::int64_t i = 0; i < sizes[0]; ++i) examples.push_back({whole(), *at++});
  for (std::int64_t i = 0; i < sizes[1]; ++i) {
    const std::array cell{whole(), whole(), whole()};
    confusion[{cell[0], cell[1]}] += cell[2];
  }
  for (std::int64_t i = 0; i < sizes[2]; ++i)
    claims.push_back({whole(), whole(), *at++, bits(), bits()});
  for (std::int64_t i = 0; i < sizes[3]; ++i) {
    const std::array entry{whole(), whole()};
    truths[entry[0]] += entry[1];
  }
}

std::map<std::int64_t, Confusion> confusion_by_class(const Tally& tally) {
  std::map<std::int64_t, Confusion> sums;
  for (const auto& [classes, count] : tally.confusion) {
    sums[classes.first].actual += count;
    sums[classes.second].chosen += count;
    if (classes.first == classes.second) sums[classes.first].right += count;
  }
  return sums;
}

std::map<std::int64_t, std::vector<Tally::Claim>> ranked_claims(const Tally& tally) {
  std::map<std::int64_t, std::vector<Tally::Claim>> ranked;
  for (const auto& [label, count] : tally.truths) ranked[label];
  for (const Tally::Claim& claim : tally.claims) {
    if (ranked.contains(claim.label)) ranked[claim.label].push_back(claim);
  }
  for (auto& [label, claims] : ranked) {
    std::ranges::stable_sort(claims, {},
                             [](auto& claim) { return std::pair(-claim.score, claim.example); });
  }
  return ranked;
}

std::vector<double> precision_curve(std::span<const Tally::Claim> ranked, std::int64_t truths,
                                    int overlap) {
  std::vector<double> recalls;
  std::vector<double> precisions;
  double hits = 0;
  for (const Tally::Claim& claim : ranked) {
    if ((claim.ignored >> overlap & 1) != 0) continue;
    hits += claim.hits >> overlap & 1;
    recalls.push_back(hits / static_cast<double>(truths));
    precisions.push_back(hits / static_cast<double>(recalls.size()));
  }
  precisions.push_back(0);
  std::partial_sum(precisions.rbegin(), precisions.rend(), precisions.rbegin(), std::ranges::max);
  std::vector<double> curve(101);
  for (std::size_t i = 0; i < curve.size(); ++i) {
    // Rounded as COCO's own recalls are, which matters where one is just reached.
    curve[i] = precisions[std::ranges::lower_bound(recalls, 0.01 * static_cast<double>(i)) -
                          recalls.begin()];
  }
  return curve;
}

double average_precision(std::span<const Tally::Claim> ranked, std::int64_t truths, int overlap) {
  const std::vector<double> curve = precision_curve(ranked, truths, overlap);
  return std::accumulate(curve.begin(), curve.end(), 0.0) / static_cast<double>(curve.size());
}

double best_threshold(const Tally& tally) {
  constexpr int kSteps = 100;
  std::array<double, kSteps> sums{};
  for (const auto& [label, claims] : ranked_claims(tally)) {
    auto claim = claims.begin();
    double hits = 0;
    double counted = 0;
    for (int step = kSteps - 1; step > 0; --step) {
      for (; claim != claims.end() && claim->score * kSteps >= step; ++claim) {
        hits += claim->hits & 1;
        counted += ~claim->ignored & 1;
      }
      sums[step] += 2 * hits / (counted + static_cast<double>(tally.truths.at(label)));
    }
  }
  // The middle of the range in which it is all but the best is safer than the peak of a few
  // pictures.
  const double enough = 0.995 * std::ranges::max(sums);
  if (enough == 0) return 0.5;
  const auto is_good = [&](double sum) { return sum >= enough; };
  const auto first = std::ranges::find_if(sums, is_good) - sums.begin();
  const auto last = sums.rend() - std::find_if(sums.rbegin(), sums.rend(), is_good) - 1;
  return static_cast<double>(std::midpoint(first, last)) / kSteps;
}

double mean_figure(const std::vector<Scores::OfClass>& classes, std::size_t place) {
  double sum = 0;
  for (const Scores::OfClass& one : classes) sum += one.figures[place].value;
  return share_of(sum, static_cast<double>(classes.size()));
}

}  // namespace gradine::tasks
