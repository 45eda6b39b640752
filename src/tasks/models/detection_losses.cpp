#include "tasks/models/detection_losses.h"

#include <gradine/custom.h>
#include <gradine/gradine.h>

#include <cmath>
#include <numeric>

#include "tasks/models/boxes.h"
#include "tasks/models/hungarian.h"

namespace gradine::tasks {
namespace {

/// One picture's answers and objects, and what each answer is to learn.
struct Lesson {
  Lesson(std::span<const Tensor> xs, std::span<const Tensor> ys, std::int64_t n)
      : answers(xs[0].shape()[1]),
        columns(xs[0].shape()[2]),
        logits(xs[0].data<float>() + n * answers * columns),
        boxes(xs[1].data<float>() + n * answers * 4),
        scores(ys[0].mutable_data<float>() + n * answers * columns),
        true_boxes(ys[1].mutable_data<float>() + n * answers * 4),
        box_weights(ys[2].mutable_data<float>() + n * answers),
        score_weights(ys[3].mutable_data<float>() + n * answers) {
    const std::int64_t places = xs[3].shape()[1];
    objects = objects_in(xs[2].data<float>() + n * places * 4,
                         std::span(xs[3].data<std::int32_t>() + n * places, places));
  }

  io::Box box(std::int64_t answer) const { return corners_of(boxes + 4 * answer); }
  double sigmoid_at(std::int64_t answer, std::int64_t label) const {
    return 1 / (1 + std::exp(-logits[answer * columns + label]));
  }

  /// An answer that stands for no object is background, unless its centre lies in a crowd.
  void teach_background(std::int64_t answer, double weight) const {
    const float* const centre = boxes + 4 * answer;
    const bool is_in_crowd = std::ranges::any_of(objects, [&](const io::Object& object) {
      const auto& [x1, y1, x2, y2] = object.box;
      return object.is_crowd && centre[0] > x1 && centre[0] < x2 && centre[1] > y1 &&
             centre[1] < y2;
    });
    score_weights[answer] = is_in_crowd ? 0 : static_cast<float>(weight);
  }

  void teach(std::int64_t answer, const io::Object& object, double score,
             const ClassWeights& weights) const {
    const double weight = weights.empty() ? 1 : weights[object.label];
    std::fill_n(scores + answer * columns, columns, 0);
    scores[answer * columns + object.label] = static_cast<float>(score);
    write_centred(object.box, true_boxes + 4 * answer);
    box_weights[answer] = static_cast<float>(score * weight);
    score_weights[answer] = static_cast<float>(weight);
  }

  std::int64_t answers;
  std::int64_t columns;
  const float* logits;
  const float* boxes;
  std::vector<io::Object> objects;
  float* scores;
  float* true_boxes;
  float* box_weights;
  float* score_weights;
};

/// A `Lesson`'s outputs for a batch. The weights are [N, answers], and 0 for a box that does not
/// count.
struct Targets {
  Targets(const DetectionBatch& batch, const std::string& name,
          const std::function<void(const Lesson&)>& plan) {
    const CustomOperator assignment{
        .name = name,
        .forward =
            [plan](std::span<const Tensor> xs, std::span<const Tensor> ys, const Context&) {
              for (std::int64_t n = 0; n < xs[0].shape()[0]; ++n) plan(Lesson(xs, ys, n));
            },
        .infer =
            [](std::span<const Spec> xs) {
              const Spec each({xs[0].shape()[0], xs[0].shape()[1]});
              return std::vector{Spec(xs[0].shape()), Spec(xs[1].shape()), each, each};
            }};
    const auto fixed = [](const Var& x) { return cast(detach(x), DType::f32); };
    const std::vector<Var> ys =
        assignment({fixed(batch.logits), fixed(batch.boxes), batch.true_boxes, batch.marks});
    scores = ys[0];
    boxes = ys[1];
    box_weights = ys[2];
    score_weights = ys[3];
  }

  /// What the losses are divided by: about the number of objects.
  Var total() const { return clip(sum(box_weights), {.min = 1}); }

  Var scores;
  Var boxes;
  Var box_weights;
  Var score_weights;
};

Var overlap_loss(const DetectionBatch& batch, const Targets& targets) {
  const auto corners = [](const Var& boxes) {
    const Var centre = slice(boxes, {.axes = 2, .end = 2});
    const Var half = slice(boxes, {.axes = 2, .begin = 2}) * 0.5;
    return concat({centre - half, centre + half}, 2);
  };
  return sum(generalized_box_iou_loss(corners(batch.boxes), corners(targets.boxes)) *
             targets.box_weights);
}

/// The cells of one axis whose centres lie between `begin` and `end`, or else the one in the
/// middle.
std::pair<std::int64_t, std::int64_t> cells_between(double begin, double end, std::int64_t cells) {
  const auto cell = [&](double at) {
    return std::clamp<std::int64_t>(std::llround(at), 0, cells - 1);
  };
  const std::int64_t middle = cell((begin + end) / 2 * cells - 0.5);
  return {std::min(middle, cell(std::ceil(begin * cells - 0.5))),
          std::max(middle, cell(std::floor(end * cells - 0.5)))};
}

struct Candidate {
  std::int64_t cell = 0;
  double overlap = 0;
  double fitness = 0;
};

/// The cells inside an object that know it best, by their scores and their boxes together. Those
/// near its centre go first while all know it equally little.
std::vector<Candidate> fittest_cells(const Lesson& lesson, const io::Object& object,
                                     const Shape& grid) {
  constexpr std::size_t kCellsAnObject = 9;
  const io::Box& box = object.box;
  const auto [top, bottom] = cells_between(box.y1, box.y2, grid[0]);
  const auto [left, right] = cells_between(box.x1, box.x2, grid[1]);
  const auto offset = [](std::int64_t cell, std::int64_t cells, double begin, double end) {
    return ((cell + 0.5) / cells - (begin + end) / 2) / std::max(end - begin, 1.0 / cells);
  };
  std::vector<Candidate> all;
  for (std::int64_t y = top; y <= bottom; ++y) {
    for (std::int64_t x = left; x <= right; ++x) {
      const std::int64_t cell = y * grid[1] + x;
      const double overlap = iou(lesson.box(cell), box);
      const double distance =
          std::hypot(offset(x, grid[1], box.x1, box.x2), offset(y, grid[0], box.y1, box.y2));
      const double fitness = std::sqrt(lesson.sigmoid_at(cell, object.label)) *
                             std::pow(overlap, 6) * std::exp(-8 * distance * distance);
      if (fitness > 0) all.push_back({cell, overlap, fitness});
    }
  }
  const auto end = all.begin() + std::min(all.size(), kCellsAnObject);
  std::ranges::partial_sort(all, end, {},
                            [](const Candidate& one) { return std::pair(-one.fitness, one.cell); });
  all.erase(end, all.end());
  return all;
}

/// Task-aligned assignment. A cell that several objects want goes to the one that its box fits
/// best, and learns a score that tells how well it fits.
void assign_cells(const Lesson& lesson, const Shape& grid, const ClassWeights& weights) {
  // With less, an object that no box fits yet would teach next to nothing.
  constexpr double kLeastScore = 0.2;
  for (std::int64_t cell = 0; cell < lesson.answers; ++cell) lesson.teach_background(cell, 1);
  std::vector<double> best(lesson.answers);
  for (const io::Object& object : lesson.objects) {
    if (object.is_crowd) continue;
    for (const auto& [cell, overlap, fitness] : fittest_cells(lesson, object, grid)) {
      if (overlap <= best[cell]) continue;
      best[cell] = overlap;
      lesson.teach(cell, object, std::max(overlap, kLeastScore), weights);
    }
  }
}

// DETR's weights, in the matching and in the loss alike.
constexpr double kDistanceWeight = 5;
constexpr double kOverlapWeight = 2;
constexpr double kNoObjectWeight = 0.1;
/// The focal loss is smaller than cross-entropy.
constexpr double kFocalWeight = 2;

double cost_of_box(const float* centred, const io::Box& truth) {
  std::array<float, 4> wanted{};
  write_centred(truth, wanted.data());
  double distance = 0;
  for (int i = 0; i < 4; ++i) distance += std::abs(centred[i] - wanted[i]);
  const io::Box box = corners_of(centred);
  const io::Box hull{std::min(box.x1, truth.x1), std::min(box.y1, truth.y1),
                     std::max(box.x2, truth.x2), std::max(box.y2, truth.y2)};
  const double covered = box.area() + truth.area() - intersection(box, truth).area();
  return kDistanceWeight * distance - kOverlapWeight * (iou(box, truth) + covered / hull.area());
}

void match_queries(const Lesson& lesson, bool has_no_object, const ClassWeights& weights) {
  std::vector<io::Object> objects = lesson.objects;
  std::erase_if(objects, [](const io::Object& object) { return object.is_crowd; });
  objects.resize(std::min<std::size_t>(objects.size(), lesson.answers));
  std::vector<double> costs(objects.size() * lesson.answers);
  for (std::int64_t query = 0; query < lesson.answers; ++query) {
    lesson.teach_background(query, has_no_object ? kNoObjectWeight : 1);
    if (has_no_object) lesson.scores[(query + 1) * lesson.columns - 1] = 1;
    const std::span logits(lesson.logits + query * lesson.columns, lesson.columns);
    const double top = std::ranges::max(logits);
    const double total =
        std::accumulate(logits.begin(), logits.end(), 0.0,
                        [&](double sum, float x) { return sum + std::exp(x - top); });
    for (std::size_t i = 0; const auto& [box, label, is_crowd] : objects) {
      const double odds = has_no_object ? std::exp(logits[label] - top) / total
                                        : kFocalWeight * lesson.sigmoid_at(query, label);
      const double cost = cost_of_box(lesson.boxes + 4 * query, box) - odds;
      // Outputs that are no numbers make the loss none, which is where that is reported.
      costs[i++ * lesson.answers + query] = std::isfinite(cost) ? cost : 0;
    }
  }
  const std::vector<std::int64_t> queries =
      cheapest_assignment(costs, std::ssize(objects), lesson.answers);
  for (std::size_t i = 0; i < objects.size(); ++i) lesson.teach(queries[i], objects[i], 1, weights);
}

/// `terms` are [N, answers, classes].
Var weighted_sum(const Var& terms, const Targets& targets) {
  return sum(sum(terms, {.axes = 2}) * targets.score_weights);
}

}  // namespace

Var grid_loss(const DetectionBatch& batch, const Shape& grid, const ClassWeights& weights) {
  const Targets targets(batch, "assign_cells",
                        [=](const Lesson& lesson) { assign_cells(lesson, grid, weights); });
  // The quality focal loss: what is nearly right counts little.
  const Var error = sigmoid(batch.logits) - targets.scores;
  const Var entropy = binary_cross_entropy_with_logits(batch.logits, targets.scores,
                                                       {.reduction = LossReduction::none});
  return (weighted_sum(entropy * error * error, targets) +
          kOverlapWeight * overlap_loss(batch, targets)) /
         targets.total();
}

Var query_loss(const DetectionBatch& batch, bool has_no_object, const ClassWeights& weights) {
  const Targets targets(batch, "match_queries", [=](const Lesson& lesson) {
    match_queries(lesson, has_no_object, weights);
  });
  const Var distance =
      sum(sum(abs(batch.boxes - targets.boxes), {.axes = 2}) * targets.box_weights);
  const Var of_boxes =
      (kDistanceWeight * distance + kOverlapWeight * overlap_loss(batch, targets)) /
      targets.total();
  if (has_no_object) {
    return of_boxes - weighted_sum(targets.scores * log_softmax(batch.logits), targets) /
                          clip(sum(targets.score_weights), {.min = 1});
  }
  return of_boxes + kFocalWeight *
                        weighted_sum(sigmoid_focal_loss(batch.logits, targets.scores), targets) /
                        targets.total();
}

}  // namespace gradine::tasks
