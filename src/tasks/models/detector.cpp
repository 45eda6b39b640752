// Detectors: logits [N, answers, classes] and boxes [N, answers, 4].
#include <gradine/gradine.h>

#include <cmath>
#include <numeric>

#include "tasks/models/boxes.h"
#include "tasks/models/detection_losses.h"

namespace gradine::tasks {
namespace {

/// The most guesses that non-maximum suppression sees, and that an answer has.
constexpr std::size_t kMostCandidates = 3000;
constexpr std::size_t kMostGuesses = 300;

/// The box in coordinates from 0 to 1 across the window.
io::Box seen_through(const io::Window& window, const io::Box& box, double width, double height) {
  const auto along = [](const io::AxisRange& range, double first, double second) {
    const double extent = range.end - range.begin;
    return std::pair<double, double>(
        std::minmax({(first - range.begin) / extent, (second - range.begin) / extent}));
  };
  const auto [x1, x2] = along(window.x, box.x1 / width, box.x2 / width);
  const auto [y1, y2] = along(window.y, box.y1 / height, box.y2 / height);
  return {x1, y1, x2, y2};
}

/// Rounds to a thousandth of a pixel, so that the boxes that are scored are those that are printed.
io::Box in_pixels(const io::Box& box, std::int64_t width, std::int64_t height) {
  const auto scaled = [](double share, std::int64_t extent) {
    return std::round(1000 * std::clamp(share, 0.0, 1.0) * extent) / 1000;
  };
  return {scaled(box.x1, width), scaled(box.y1, height), scaled(box.x2, width),
          scaled(box.y2, height)};
}

void suppress_overlaps(std::vector<Guess>& guesses) {
  std::vector<Guess> kept;
  for (const Guess& guess : guesses) {
    const auto covers = [&](const Guess& better) {
      return better.label == guess.label && iou(better.box, guess.box) > kSuppressedOverlap;
    };
    if (kept.size() < kMostGuesses && std::ranges::none_of(kept, covers)) kept.push_back(guess);
  }
  guesses = std::move(kept);
}

/// As COCO's evaluation does at one overlap: each guess in turn takes the free object of its class
/// that it fits best, or else is ignored if it lies in a crowd.
void match_guesses(std::span<const Guess> guesses, std::span<const io::Object> objects, int overlap,
                   std::span<Tally::Claim> claims) {
  const double least = 0.5 + overlap * (0.45 / (kOverlaps - 1));
  std::vector<bool> is_taken(objects.size());
  for (std::size_t i = 0; i < guesses.size(); ++i) {
    const io::Box& box = guesses[i].box;
    std::optional<std::size_t> match;
    double best = least;
    bool is_in_crowd = false;
    for (std::size_t j = 0; j < objects.size(); ++j) {
      if (objects[j].label != guesses[i].label || is_taken[j]) continue;
      if (objects[j].is_crowd) {
        is_in_crowd = is_in_crowd || intersection(box, objects[j].box).area() >= least * box.area();
      } else if (const double own = iou(box, objects[j].box); own >= best) {
        best = own;
        match = j;
      }
    }
    if (match) is_taken[*match] = true;
    if (match || is_in_crowd) (match ? claims[i].hits : claims[i].ignored) |= 1U << overlap;
  }
}

class Detector final : public Model {
 public:
  explicit Detector(Network& network) : Model(network), purpose_(network.purpose) {}

  Results results(const Var& pictures) const override {
    const std::vector<Var> outputs = io::outputs_for(network().model, account(), pictures);
    const Var& logits = outputs[0];
    return {{purpose_.has_no_object ? softmax(logits) : sigmoid(logits), outputs[1]}, logits};
  }

  Var loss(const Results& results, std::span<const Var> targets,
           const ClassWeights& weights) const override {
    const DetectionBatch batch{results.logits, results.outputs[1], targets[0], targets[1]};
    return purpose_.grid ? grid_loss(batch, *purpose_.grid, weights)
                         : query_loss(batch, purpose_.has_no_object, weights);
  }

  std::vector<Spec> target_specs(const io::LabelledSet& set) const override {
    std::int64_t most = 1;
    for (const auto* const pictures : {&set.train, &set.validation}) {
      for (const io::LabelledPicture& picture : *pictures)
        most = std::max(most, std::ssize(picture.objects));
    }
    return {Spec({most, 4}), Spec({most}, DType::i32)};
  }

  void write_targets(const io::LabelledPicture& picture, const io::LabelledSet& /*set*/,
                     const io::Window& window, std::span<const Tensor> targets) const override {
    // An object of which less is in sight may or may not be told, as one in a crowd.
    constexpr double kLeastInSight = 0.4;
    std::int64_t count = 0;
    for (io::Object object : picture.objects) {
      const io::Box whole = seen_through(window, object.box, picture.width, picture.height);
      const io::Box box = intersection(whole, {0, 0, 1, 1});
      if (box.area() <= 0) continue;
      object.is_crowd = object.is_crowd || box.area() < kLeastInSight * whole.area();
      write_centred(box, targets[0].mutable_data<float>() + 4 * count);
      targets[1].mutable_data<std::int32_t>()[count++] = mark_of(object);
    }
  }

  Prediction truth_in(std::span<const Tensor> targets) const override {
    Prediction truth{Task::detect};
    const std::span marks(targets[1].data<std::int32_t>(), targets[1].count());
    for (const auto& [box, label, is_crowd] : objects_in(targets[0].data<float>(), marks)) {
      if (!is_crowd)
        truth.guesses.push_back(
            {label, 1, in_pixels(box, account().shape.value[2], account().shape.value[1])});
    }
    return truth;
  }

  Prediction answer(const Outputs& outputs, std::int64_t width,
                    std::int64_t height) const override {
    const std::span<const float> scores = outputs[0];
    const std::int64_t columns = outputs.batch[0].shape()[2];
    std::vector<std::int64_t> order(scores.size());
    std::iota(order.begin(), order.end(), 0);
    std::erase_if(order, [&](std::int64_t i) { return i % columns >= std::ssize(classes()); });
    const auto end =
        order.begin() + std::min(order.size(), purpose_.grid ? kMostCandidates : kMostGuesses);
    std::ranges::partial_sort(order, end, {},
                              [&](std::int64_t i) { return std::pair(-scores[i], i); });
    Prediction prediction{Task::detect};
    for (const std::int64_t i : std::span(order.begin(), end)) {
      const io::Box box = in_pixels(corners_of(&outputs[1][i / columns * 4]), width, height);
      if (box.x2 > box.x1 && box.y2 > box.y1)
        prediction.guesses.push_back({i % columns, scores[i], box});
    }
    if (purpose_.grid) suppress_overlaps(prediction.guesses);
    return prediction;
  }

  void judge(std::int64_t index, const Outputs& outputs, const io::LabelledPicture& truth,
             const io::LabelledSet& /*set*/, Tally& tally) const override {
    // COCO counts this many of each class in a picture.
    constexpr int kMostClaims = 100;
    std::vector<Guess> guesses;
    std::vector<Tally::Claim> claims;
    std::map<std::int64_t, int> counts;
    for (const Guess& guess : answer(outputs, truth.width, truth.height).guesses) {
      if (++counts[guess.label] > kMostClaims) continue;
      guesses.push_back(guess);
      claims.push_back({index, guess.label, guess.score});
    }
    for (int overlap = 0; overlap < kOverlaps; ++overlap)
      match_guesses(guesses, truth.objects, overlap, claims);

    // The picture's fault is 1 − F1.
    double hits = 0;
    double all = 0;
    for (const io::Object& object : truth.objects) {
      if (object.is_crowd) continue;
      ++tally.truths[object.label];
      ++all;
    }
    for (const Tally::Claim& claim : claims) {
      tally.claims.push_back(claim);
      if (claim.score < purpose_.threshold || (claim.ignored & 1) != 0) continue;
      hits += claim.hits & 1;
      ++all;
    }
    tally.examples.push_back({index, share_of(all - 2 * hits, all)});
  }

 private:
  void measure(const Tally& tally, Scores& scores) const override {
    for (const auto& [label, claims] : ranked_claims(tally)) {
      const std::int64_t objects = tally.truths.at(label);
      double sum = 0;
      for (int overlap = 0; overlap < kOverlaps; ++overlap)
        sum += average_precision(claims, objects, overlap);
      scores.classes.push_back({classes()[label],
                                {{"ap", sum / kOverlaps},
                                 {"ap50", average_precision(claims, objects, 0)},
                                 {"objects", static_cast<double>(objects), true}}});
    }
    scores.figures = {{"map", mean_figure(scores.classes, 0)},
                      {"map50", mean_figure(scores.classes, 1)}};
  }

  const Purpose& purpose_;
};

}  // namespace

std::unique_ptr<Model> make_detector(Network& network) {
  return std::make_unique<Detector>(network);
}

}  // namespace gradine::tasks
