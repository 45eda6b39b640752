// Segmenters: a class for each pixel.
#include <gradine/gradine.h>

#include <algorithm>
#include <cmath>

#include "tasks/models/model.h"

namespace gradine::tasks {
namespace {

/// For each of `count` pixels across a window, the one of `extent` under its centre, or -1.
std::vector<std::int64_t> nearest_pixels(const io::AxisRange& range, std::int64_t count,
                                         std::int64_t extent) {
  std::vector<std::int64_t> places(count);
  for (std::int64_t i = 0; i < count; ++i) {
    const double at = std::lerp(range.begin, range.end, (i + 0.5) / count);
    places[i] = at >= 0 && at < 1 ? static_cast<std::int64_t>(at * extent) : -1;
  }
  return places;
}

/// The two of `extent` values around the centre of pixel `i` of `count`, and the second's weight.
struct Between {
  Between(std::int64_t i, std::int64_t count, std::int64_t extent) {
    const double at = std::clamp((i + 0.5) * extent / count - 0.5, 0.0, extent - 1.0);
    first = static_cast<std::int64_t>(at);
    second = std::min(first + 1, extent - 1);
    weight = static_cast<float>(at - first);
  }
  float of(float a, float b) const { return a + weight * (b - a); }

  std::int64_t first;
  std::int64_t second;
  float weight;
};

/// The best class of logits [classes, height, width] that are resized linearly to the mask's size.
/// It goes row by row, since all logits at the size of a photograph would take gigabytes.
void choose_classes(std::span<const float> logits, std::int64_t height, std::int64_t width,
                    io::Mask& mask) {
  const std::int64_t classes = std::ssize(logits) / (height * width);
  std::vector<Between> columns;
  columns.reserve(mask.width);
  for (std::int64_t x = 0; x < mask.width; ++x) columns.emplace_back(x, mask.width, width);
  std::vector<float> row(width);
  std::vector<float> best(mask.width);
  for (std::int64_t y = 0; y < mask.height; ++y) {
    const Between rows(y, mask.height, height);
    std::ranges::fill(best, -INFINITY);
    for (std::int64_t label = 0; label < classes; ++label) {
      const float* const above = &logits[(label * height + rows.first) * width];
      const float* const below = &logits[(label * height + rows.second) * width];
      for (std::int64_t x = 0; x < width; ++x) row[x] = rows.of(above[x], below[x]);
      for (std::int64_t x = 0; x < mask.width; ++x) {
        const float logit = columns[x].of(row[columns[x].first], row[columns[x].second]);
        if (logit <= best[x]) continue;
        best[x] = logit;
        mask.classes[y * mask.width + x] = static_cast<std::uint8_t>(label);
      }
    }
  }
}

class Segmenter final : public Model {
 public:
  explicit Segmenter(Network& network)
      : Model(network),
        class_axis_(network.class_axis()),
        height_(account().shape.value[1]),
        width_(account().shape.value[2]) {}

  Results results(const Var& pictures) const override {
    Var logits = io::outputs_for(network().model, account(), pictures)[0];
    if (class_axis_ == 3) logits = permute(logits, {0, 3, 1, 2});
    // A sigmoid is the softmax of a logit beside a zero.
    return {{logits.shape()[1] == 1 ? pad(logits, {.axes = 1, .before = 1}) : logits}};
  }

  Var loss(const Results& results, std::span<const Var> targets,
           const ClassWeights& weights) const override {
    Var logits = results.outputs[0];
    if (logits.shape()[2] != height_ || logits.shape()[3] != width_) {
      logits = resize(logits, {.size = {height_, width_}, .mode = Interpolation::linear});
    }
    // A mean over the labelled pixels would be NaN for a batch without any.
    const CrossEntropyOptions options{.ignore_index = io::Mask::kUnlabelled,
                                      .reduction = LossReduction::sum};
    const Var total = weights.empty()
                          ? cross_entropy(logits, targets[0], options)
                          : cross_entropy(logits, targets[0], constant_of(weights), options);
    return total / static_cast<double>(targets[0].spec().count());
  }

  std::vector<Spec> target_specs(const io::LabelledSet& /*set*/) const override {
    return {Spec({height_, width_}, DType::u8)};
  }

  void write_targets(const io::LabelledPicture& picture, const io::LabelledSet& set,
                     const io::Window& window, std::span<const Tensor> targets) const override {
    const io::Mask mask = io::read_mask(picture, set.coding);
    const std::vector<std::int64_t> columns = nearest_pixels(window.x, width_, mask.width);
    auto* label = targets[0].mutable_data<std::uint8_t>();
    for (const std::int64_t y : nearest_pixels(window.y, height_, mask.height)) {
      for (const std::int64_t x : columns)
        *label++ = x < 0 || y < 0 ? io::Mask::kUnlabelled : mask.classes[y * mask.width + x];
    }
  }

  Prediction truth_in(std::span<const Tensor> targets) const override {
    const auto* const labels = targets[0].data<std::uint8_t>();
    return {.task = Task::segment,
            .mask = {width_, height_, {labels, labels + targets[0].count()}}};
  }

  Prediction answer(const Outputs& outputs, std::int64_t width,
                    std::int64_t height) const override {
    Prediction prediction{.task = Task::segment,
                          .mask = {width, height, std::vector<std::uint8_t>(width * height)}};
    choose_classes(outputs[0], outputs.batch[0].shape()[2], outputs.batch[0].shape()[3],
                   prediction.mask);
    std::vector<std::int64_t> pixels(classes().size());
    for (const std::uint8_t label : prediction.mask.classes) ++pixels[label];
    for (std::int64_t label = 0; label < std::ssize(pixels); ++label) {
      if (pixels[label] > 0)
        prediction.guesses.push_back(
            {label, static_cast<double>(pixels[label]) / (width * height)});
    }
    sort_by_score(prediction.guesses);
    return prediction;
  }

  void judge(std::int64_t index, const Outputs& outputs, const io::LabelledPicture& truth,
             const io::LabelledSet& set, Tally& tally) const override {
    const io::Mask wanted = io::read_mask(truth, set.coding);
    const io::Mask got = answer(outputs, wanted.width, wanted.height).mask;
    const std::int64_t count = std::ssize(classes());
    std::vector<std::int64_t> cells(count * count);
    for (std::size_t i = 0; i < got.classes.size(); ++i) {
      if (wanted.classes[i] != io::Mask::kUnlabelled)
        ++cells[wanted.classes[i] * count + got.classes[i]];
    }
    double all = 0;
    double wrong = 0;
    for (std::int64_t i = 0; i < count * count; ++i) {
      if (cells[i] == 0) continue;
      tally.confusion[{i / count, i % count}] += cells[i];
      all += cells[i];
      if (i / count != i % count) wrong += cells[i];
    }
    tally.examples.push_back({index, share_of(wrong, all)});
  }

 private:
  void measure(const Tally& tally, Scores& scores) const override {
    double right = 0;
    double all = 0;
    for (const auto& [label, sums] : confusion_by_class(tally)) {
      if (sums.actual == 0) continue;
      right += sums.right;
      all += sums.actual;
      scores.classes.push_back({classes()[label],
                                {{"iou", sums.right / (sums.actual + sums.chosen - sums.right)},
                                 {"precision", share_of(sums.right, sums.chosen)},
                                 {"recall", sums.right / sums.actual},
                                 {"pixels", sums.actual, true}}});
    }
    scores.figures = {{"miou", mean_figure(scores.classes, 0)},
                      {"pixel_accuracy", share_of(right, all)}};
  }

  int class_axis_;
  std::int64_t height_;
  std::int64_t width_;
};

}  // namespace

std::unique_ptr<Model> make_segmenter(Network& network) {
  if (network.account.classes.value.size() <= io::Mask::kUnlabelled)
    return std::make_unique<Segmenter>(network);
  throw Unsupported(fmt::format("{}: has {} classes, and the limit for masks is {}", network.file,
                                network.account.classes.value.size(), io::Mask::kUnlabelled));
}

}  // namespace gradine::tasks
