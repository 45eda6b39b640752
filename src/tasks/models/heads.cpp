#include "tasks/models/heads.h"

#include <gradine/gradine.h>

#include <algorithm>
#include <cmath>
#include <ranges>

namespace gradine::tasks {
namespace {

/// A convolution that keeps the size, and batch norm.
class ConvNorm final : public nn::Layer {
 public:
  ConvNorm(nn::Initializer& init, std::int64_t inputs, std::int64_t outputs, std::int64_t side)
      : conv_(add_child("conv", nn::Conv(init, inputs, outputs, {side, side}, {.padding = side / 2},
                                         nn::Bias::without))),
        norm_(add_child("norm", nn::BatchNorm(init, outputs))) {}

 private:
  Var forward(const Var& x) const override { return norm_(conv_(x)); }

  const nn::Conv& conv_;
  const nn::BatchNorm& norm_;
};

/// Works down from the coarsest feature map to one grid. At each level it doubles the size, adds
/// the backbone's map of that size if there is one, and convolves.
class Pyramid final : public nn::MultiLayer {
 public:
  Pyramid(nn::Initializer& init, const HeadPlan& plan) {
    const auto stride_at = [&](std::int64_t height) {
      return static_cast<double>(plan.picture[1]) / height;
    };
    std::ranges::copy_if(plan.maps, std::back_inserter(maps_), [&](const io::FeatureMap& map) {
      return stride_at(map.height) > 0.75 * plan.stride || &map == &plan.maps.back();
    });
    for (const auto& map : maps_ | std::views::reverse)
      levels_.push_back({{map.height, map.width}});
    while (stride_at(grid()[0]) > 1.5 * plan.stride)
      levels_.push_back({{2 * grid()[0], 2 * grid()[1]}});

    // Half the channels keep the finest grid, with four times the cells, as cheap as the next.
    const auto channels_at = [&](std::size_t level) -> std::int64_t {
      return stride_at(levels_[std::min(level, levels_.size() - 1)].size[0]) > 6 ? 128 : 64;
    };
    for (std::size_t i = 0; i < levels_.size(); ++i) {
      const std::string name = std::to_string(i);
      if (i < maps_.size()) {
        levels_[i].lateral = &add_child(
            name + ".lateral", ConvNorm(init, maps_.rbegin()[i].channels, channels_at(i), 1));
      }
      levels_[i].merge =
          &add_child(name + ".merge", ConvNorm(init, channels_at(i), channels_at(i + 1), 3));
    }
    channels_ = channels_at(levels_.size());
  }

  const std::vector<io::FeatureMap>& maps() const { return maps_; }
  const Shape& grid() const { return levels_.back().size; }
  std::int64_t channels() const { return channels_; }

  std::vector<Var> outputs(const std::vector<Var>& values) const override {
    Var x;
    for (std::size_t i = 0; const auto& [size, lateral, merge] : levels_) {
      if (x) x = resize(x, {.size = {size[0], size[1]}, .mode = Interpolation::linear});
      if (lateral != nullptr) {
        const Var own = (*lateral)(maps_.rbegin()[i].as_nchw(values.rbegin()[i]));
        x = relu(x ? own + x : own);
      }
      x = relu((*merge)(x));
      ++i;
    }
    return {x};
  }

 private:
  struct Level {
    Shape size;
    const ConvNorm* lateral = nullptr;
    const ConvNorm* merge = nullptr;
  };

  std::vector<io::FeatureMap> maps_;
  /// From the coarsest.
  std::vector<Level> levels_;
  std::int64_t channels_ = 0;
};

/// Numbers for each cell of a grid, which all start near `first_value`.
class Tower final : public nn::Layer {
 public:
  Tower(nn::Initializer& init, std::int64_t channels, std::int64_t outputs, double first_value,
        bool has_hidden_layer)
      : hidden_(has_hidden_layer ? &add_child("hidden", ConvNorm(init, channels, channels, 3))
                                 : nullptr),
        output_(add_child("output", nn::Conv(init, channels, outputs, {1, 1}))) {
    for (float& weight : output_.weight.write<float>()) weight *= 0.1F;
    std::ranges::fill(output_.bias.write<float>(), static_cast<float>(first_value));
  }

 private:
  Var forward(const Var& x) const override {
    return output_(hidden_ != nullptr ? relu((*hidden_)(x)) : x);
  }

  const ConvNorm* hidden_;
  const nn::Conv& output_;
};

class PyramidHead : public DenseHead {
 public:
  explicit PyramidHead(const HeadPlan& plan)
      : picture_(plan.picture),
        init_(plan.seed),
        pyramid_(add_child("pyramid", Pyramid(init_, plan))) {}

  const std::vector<io::FeatureMap>& maps() const override { return pyramid_.maps(); }
  Shape grid() const override { return pyramid_.grid(); }

 protected:
  Shape picture_;
  nn::Initializer init_;
  const Pyramid& pyramid_;
};

class BoxHead final : public PyramidHead {
 public:
  // Each class starts with a probability of 1%, since nearly all cells are background.
  BoxHead(const HeadPlan& plan, double usual_side)
      : PyramidHead(plan),
        classes_(add_child("classes",
                           Tower(init_, pyramid_.channels(), plan.classes, -std::log(99), true))),
        boxes_(add_child("boxes",
                         Tower(init_, pyramid_.channels(), 4, std::log(usual_side / 2), true))) {}

  std::vector<Var> outputs(const std::vector<Var>& values) const override {
    const Var features = pyramid_.outputs(values)[0];
    const auto by_cell = [&](const Var& x) {
      return reshape(permute(x, {0, 2, 3, 1}), {-1, grid().product(), x.shape()[1]});
    };
    // The logarithms of the pixels to the left, top, right and bottom side. None overflows f16.
    const Var distances = exp(clip(by_cell(boxes_(features)), {.max = 10})) * per_pixel();
    const Var before = slice(distances, {.axes = 2, .end = 2});
    const Var after = slice(distances, {.axes = 2, .begin = 2});
    return {by_cell(classes_(features)),
            concat({(after - before) * 0.5 + centres(), after + before}, 2)};
  }

 private:
  Var per_pixel() const {
    const double across = 1.0 / picture_[2];
    const double down = 1.0 / picture_[1];
    return constant(Tensor::from_values(Spec({4}), {across, down, across, down}));
  }

  /// [cells, 2], as shares of the picture.
  Var centres() const {
    const Shape size = grid();
    std::vector<double> values;
    for (std::int64_t y = 0; y < size[0]; ++y) {
      for (std::int64_t x = 0; x < size[1]; ++x)
        values.insert(values.end(), {(x + 0.5) / size[1], (y + 0.5) / size[0]});
    }
    return constant(Tensor::from_values(Spec({size.product(), 2}), values));
  }

  const Tower& classes_;
  const Tower& boxes_;
};

class MaskHead final : public PyramidHead {
 public:
  explicit MaskHead(const HeadPlan& plan)
      : PyramidHead(plan),
        classes_(add_child("classes", Tower(init_, pyramid_.channels(), plan.classes, 0, false))) {}

  std::vector<Var> outputs(const std::vector<Var>& values) const override {
    return {resize(classes_(pyramid_.outputs(values)[0]),
                   {.size = {picture_[1], picture_[2]}, .mode = Interpolation::linear})};
  }

 private:
  const Tower& classes_;
};

}  // namespace

std::unique_ptr<DenseHead> make_box_head(const HeadPlan& plan, double usual_side) {
  return std::make_unique<BoxHead>(plan, usual_side);
}

std::unique_ptr<DenseHead> make_mask_head(const HeadPlan& plan) {
  return std::make_unique<MaskHead>(plan);
}

}  // namespace gradine::tasks
