#include "tasks/report/gallery.h"

#include <fmt/ranges.h>
#include <yaml-cpp/binary.h>

#include <algorithm>
#include <cmath>

namespace gradine::tasks {
namespace {

constexpr std::int64_t kShown = 12;

std::string data_url(const char* type, const std::vector<std::byte>& bytes) {
  return fmt::format(
      "data:image/{};base64,{}", type,
      YAML::EncodeBase64(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size()));
}

std::vector<Tensor> example_at(const Examples& examples, std::int64_t index,
                               std::optional<std::uint64_t> seed) {
  std::vector<Tensor> tensors;
  for (const Spec& spec : examples.tensors().tensors) tensors.push_back(Tensor::zeros(spec));
  examples.tensors().load(index, seed, tensors);
  return tensors;
}

/// The example with its scaling undone, and with the colours of a mask over it if there is one.
io::Bitmap bitmap_of(const Tensor& example, const io::ModelAccount& account, const io::Mask& mask) {
  const io::Preprocessing scaling = account.preprocessing();
  const Shape& shape = example.shape();
  io::Bitmap bitmap{shape[2], shape[1], std::vector<io::Rgb>(shape[1] * shape[2])};
  for (std::size_t i = 0; i < bitmap.pixels.size(); ++i) {
    const bool is_labelled = !mask.classes.empty() && mask.classes[i] != io::Mask::kUnlabelled;
    const io::Rgb tint = is_labelled ? io::colour_of(mask.classes[i]) : io::Rgb();
    for (std::size_t colour = 0; colour < 3; ++colour) {
      const std::size_t channel = colour % shape[0];
      const double value = example.data<float>()[channel * bitmap.pixels.size() + i] *
                               scaling.deviation[channel % scaling.deviation.size()] +
                           scaling.mean[channel % scaling.mean.size()];
      bitmap.pixels[i][colour] = std::lrint(
          std::lerp(255 * std::clamp(value, 0.0, 1.0), tint[colour], is_labelled ? 0.55 : 0.0));
    }
  }
  return bitmap;
}

std::string names_in(const Prediction& prediction, const Model& model, bool with_scores) {
  std::vector<std::string> names;
  names.reserve(prediction.guesses.size());
  for (const Guess& guess : prediction.guesses) {
    names.push_back(model.classes()[guess.label] +
                    (with_scores ? fmt::format(" {:.0f}%", 100 * guess.score) : ""));
  }
  return names.empty() ? "nothing" : fmt::to_string(fmt::join(names, ", "));
}

void add_picture(const Element& figure, const Tensor& example, const Model& model,
                 const Prediction& shown, bool with_scores) {
  const io::Bitmap bitmap = bitmap_of(example, model.account(), shown.mask);
  const auto width = static_cast<double>(bitmap.width);
  const auto height = static_cast<double>(bitmap.height);
  const Element svg =
      figure.add("svg", {{"viewBox", fmt::format("0 0 {} {}", width, height)}, {"role", "img"}});
  svg.add(
      "image",
      {{"width", width}, {"height", height}, {"href", data_url("jpeg", io::encode_jpeg(bitmap))}});
  if (shown.task != Task::detect) return;
  for (const Guess& guess : shown.guesses) {
    const auto& [x1, y1, x2, y2] = guess.box;
    svg.add("rect", {{"class", "box"},
                     {"x", x1},
                     {"y", y1},
                     {"width", x2 - x1},
                     {"height", y2 - y1},
                     {"stroke", css_colour(guess.label)}})
        .add("title")
        .text(names_in({.guesses = {guess}}, model, with_scores));
  }
}

/// Returns the grid for the pictures, below the colours of the classes.
Element add_gallery(const Element& parent, const Model& model, bool has_pairs) {
  constexpr std::int64_t kMostKeys = 100;
  if (model.network().purpose.task != Task::classify) {
    const Element keys = parent.add("p");
    for (std::int64_t label = 0; label < std::min(std::ssize(model.classes()), kMostKeys); ++label)
      add_key(keys, model.classes()[label], label);
  }
  return parent.add("div", {{"class", has_pairs ? "gallery pairs" : "gallery"}});
}

}  // namespace

void add_samples(const Element& parent, const Examples& examples, const Model& model) {
  const Element gallery = add_gallery(parent, model, false);
  for (std::int64_t i = 0; i < kShown; ++i) {
    const std::vector<Tensor> example = example_at(examples, i * examples.size() / kShown, i);
    const Prediction truth = model.truth_in(std::span(example).subspan(1));
    const Element figure = gallery.add("figure");
    add_picture(figure, example[0], model, truth, false);
    if (truth.task == Task::classify) figure.add("figcaption").text(names_in(truth, model, false));
  }
}

void add_worst(const Element& parent, const Examples& examples, const Model& model,
               const Tally& tally, const Context& context) {
  std::vector<Tally::Example> worst = tally.examples;
  std::ranges::sort(worst, {},
                    [](const Tally::Example& one) { return std::pair(-one.fault, one.index); });
  worst.resize(std::min(std::ssize(worst), kShown));
  const Shape& shape = model.account().shape.value;
  const Var picture = input(batch_of(1, shape));
  Inference program = model.program_for(picture, context);
  const bool is_dense = model.network().purpose.task != Task::classify;
  if (is_dense)
    parent.add("p").text("The labels are on the left, and the model's answer is on the right.");
  const Element gallery = add_gallery(parent, model, is_dense);
  for (const auto& [index, fault] : worst) {
    const std::vector<Tensor> example = example_at(examples, index, {});
    std::copy_n(example[0].data<float>(), example[0].count(), picture.write<float>().begin());
    Prediction answer = model.answer({program.run()}, shape[2], shape[1]);
    model.select(answer, {});
    const Prediction truth = model.truth_in(std::span(example).subspan(1));
    const Element figure = gallery.add("figure");
    add_picture(figure, example[0], model, truth, false);
    if (is_dense) add_picture(figure, example[0], model, answer, true);
    const Element caption = figure.add("figcaption");
    caption.text(answer.task == Task::classify
                     ? fmt::format("{}, taken for {}", names_in(truth, model, false),
                                   names_in(answer, model, true))
                 : answer.task == Task::detect
                     ? fmt::format("{} labelled, {} found, F1 {:.0f}%", truth.guesses.size(),
                                   answer.guesses.size(), 100 * (1 - fault))
                     : fmt::format("{:.0f}% of the pixels are wrong", 100 * fault));
    caption.add("small").text(examples.name_of(index));
  }
}

}  // namespace gradine::tasks
