// Layers: expressions that own their parameters.
#pragma once

#include <gradine/ops/conv.h>
#include <gradine/ops/dropout.h>
#include <gradine/ops/norm.h>
#include <gradine/var.h>

namespace gradine::nn {

/// Draws the first values of parameters. The same seed gives the same model.
class GRADINE_API Initializer {
 public:
  /// Its tensors are row-major, of this type.
  explicit Initializer(std::uint64_t seed = 0, DType dtype = DType::f32)
      : seed_(seed), dtype_(dtype) {}

  /// From `-bound` to `bound`.
  Tensor uniform(const Shape& shape, double bound);
  /// Draws nothing.
  Tensor filled(const Shape& shape, double value) const;
  /// A seed for a layer's own random numbers.
  std::uint64_t seed();

 private:
  std::uint64_t seed_;
  std::uint64_t draws_ = 0;
  DType dtype_;
};

/// One entry of a layer's state.
struct NamedVar {
  /// As in PyTorch: "0.weight", "1.running_mean".
  std::string name;
  Var var;
};

/// Derive from this, register parameters and children in the constructor, and override `forward`.
/// Copies of a layer share its parameters, state and children.
class GRADINE_API Layer {
 public:
  virtual ~Layer() = default;

  /// Builds the layer's expression in its current mode.
  Var operator()(const Var& x) const { return forward(x); }
  /// The same for any number of inputs and outputs. Unless the layer overrides this, it has one of
  /// each, and throws `InvalidArgument` for other numbers.
  virtual std::vector<Var> outputs(const std::vector<Var>& inputs) const;

  /// What an optimiser changes, in this layer and its children.
  std::vector<Var> parameters() const;
  /// What a checkpoint holds: the parameters, running statistics and random counters.
  std::vector<NamedVar> state() const;

  /// A layer starts in training mode. Expressions that are already built keep their mode.
  bool training() const { return training_; }
  /// Sets this layer's mode, and its children's.
  void set_training(bool training);
  /// In the order in which they were added.
  const std::vector<std::pair<std::string, std::shared_ptr<Layer>>>& children() const {
    return children_;
  }

 protected:
  /// Builds the expression for `x`, as `training()` says. It changes nothing.
  virtual Var forward(const Var& x) const = 0;

  /// A new leaf that starts as `initial`. This and the other `add_` functions throw
  /// `InvalidArgument` for a name that the layer has already.
  Var add_parameter(std::string name, const Tensor& initial);
  /// State that a training step advances, and no optimiser touches.
  Var add_state(std::string name, const Tensor& initial);
  /// For a layer whose state changes after it is made: these take the place of all of its own.
  /// Throws `InvalidArgument` for a name that comes twice.
  void replace_state(std::vector<NamedVar> parameters, std::vector<NamedVar> other_state);
  /// Returns the layer's own copy, which stays where it is even if the layer moves.
  template <std::derived_from<Layer> Child>
  Child& add_child(std::string name, Child child) {
    const auto shared = std::make_shared<Child>(std::move(child));
    adopt(std::move(name), shared);
    return *shared;
  }

 private:
  void adopt(std::string name, std::shared_ptr<Layer> child);
  void require_new(const std::string& name) const;

  std::vector<NamedVar> parameters_;
  std::vector<NamedVar> other_state_;
  std::vector<std::pair<std::string, std::shared_ptr<Layer>>> children_;
  bool training_ = true;
};

/// A layer that takes or gives several values, such as a feature pyramid. Derive from this, and
/// override `outputs`. It can be called with one `Var` only if it then gives one.
class GRADINE_API MultiLayer : public Layer {
 public:
  std::vector<Var> outputs(const std::vector<Var>& inputs) const override = 0;

 private:
  Var forward(const Var& x) const final;
};

/// Puts a model in evaluation mode while it lives. Each layer then has its old mode again.
class GRADINE_API EvaluationMode {
 public:
  /// The model must outlive this.
  explicit EvaluationMode(Layer& model);
  EvaluationMode(const EvaluationMode&) = delete;
  EvaluationMode& operator=(const EvaluationMode&) = delete;
  ~EvaluationMode();

 private:
  std::vector<std::pair<Layer*, bool>> modes_;
};

/// A layer without parameters, such as `relu` or a lambda around `max_pool`.
class GRADINE_API Function : public Layer {
 public:
  explicit Function(std::function<Var(const Var&)> function) : function_(std::move(function)) {}

 private:
  Var forward(const Var& x) const override { return function_(x); }

  std::function<Var(const Var&)> function_;
};

/// The same for a function of several values.
class GRADINE_API MultiFunction : public MultiLayer {
 public:
  explicit MultiFunction(std::function<std::vector<Var>(const std::vector<Var>&)> function)
      : function_(std::move(function)) {}

  std::vector<Var> outputs(const std::vector<Var>& inputs) const override {
    return function_(inputs);
  }

 private:
  std::function<std::vector<Var>(const std::vector<Var>&)> function_;
};

/// Layers and functions, one after the other. Each takes all that the one before it gives. Children
/// are named "0", "1"...
class GRADINE_API Sequential : public Layer {
 public:
  template <class... Steps>
  explicit Sequential(Steps... steps) {
    (append(std::move(steps)), ...);
  }

  /// A step is a layer, or anything that `Function` or `MultiFunction` takes.
  template <class Step>
  void append(Step step) {
    if constexpr (std::derived_from<Step, Layer>) {
      add_child(std::to_string(children().size()), std::move(step));
    } else if constexpr (std::invocable<Step&, const Var&>) {
      append(Function(std::move(step)));
    } else {
      append(MultiFunction(std::move(step)));
    }
  }

  std::vector<Var> outputs(const std::vector<Var>& inputs) const override;

 private:
  Var forward(const Var& x) const override;
};

/// A layer without one has `Var()` for its `bias`.
enum class Bias : std::uint8_t { with, without };

// As in PyTorch, weights and biases start uniform within ±1/sqrt(inputs to one output), and those
// of a normalisation as ones and zeros. Read, write or bind the members, but do not assign to them:
// `parameters()` and `state()` keep the leaves that the constructor made.

/// `linear`, with weights [outputs, inputs].
class GRADINE_API Linear : public Layer {
 public:
  Linear(Initializer& init, std::int64_t inputs, std::int64_t outputs, Bias with_bias = Bias::with);

  Var weight;
  Var bias;

 private:
  Var forward(const Var& x) const override;
};

/// `conv`, with weights [out_channels, in_channels / groups, kernel...]. `kernel` has one extent
/// for each spatial axis. Throws `InvalidArgument` unless the groups divide both counts of
/// channels.
class GRADINE_API Conv : public Layer {
 public:
  Conv(Initializer& init, std::int64_t in_channels, std::int64_t out_channels, const Shape& kernel,
       const ConvOptions& options = {}, Bias with_bias = Bias::with);

  Var weight;
  Var bias;

 private:
  Var forward(const Var& x) const override;

  ConvOptions options_;
};

/// As `Conv` for `conv_transpose`, with weights [in_channels, out_channels / groups, kernel...].
class GRADINE_API ConvTranspose : public Layer {
 public:
  ConvTranspose(Initializer& init, std::int64_t in_channels, std::int64_t out_channels,
                const Shape& kernel, const ConvTransposeOptions& options = {},
                Bias with_bias = Bias::with);

  Var weight;
  Var bias;

 private:
  Var forward(const Var& x) const override;

  ConvTransposeOptions options_;
};

/// `batch_norm`. The layer's mode takes the place of `options.training`.
class GRADINE_API BatchNorm : public Layer {
 public:
  BatchNorm(Initializer& init, std::int64_t channels, const BatchNormOptions& options = {});

  Var weight;
  Var bias;
  Var running_mean;
  Var running_var;

 private:
  Var forward(const Var& x) const override;

  BatchNormOptions options_;
};

/// `group_norm`, with a weight and a bias for each channel.
class GRADINE_API GroupNorm : public Layer {
 public:
  GroupNorm(Initializer& init, std::int64_t channels, const GroupNormOptions& options = {});

  Var weight;
  Var bias;

 private:
  Var forward(const Var& x) const override;

  GroupNormOptions options_;
};

/// `layer_norm` of the last axes, whose extents are `shape`. That takes the place of
/// `options.axis`.
class GRADINE_API LayerNorm : public Layer {
 public:
  LayerNorm(Initializer& init, const Shape& shape, const LayerNormOptions& options = {});

  Var weight;
  Var bias;

 private:
  Var forward(const Var& x) const override;

  LayerNormOptions options_;
};

/// As `LayerNorm` for `rms_norm`, which has no bias.
class GRADINE_API RmsNorm : public Layer {
 public:
  RmsNorm(Initializer& init, const Shape& shape, const LayerNormOptions& options = {});

  Var weight;

 private:
  Var forward(const Var& x) const override;

  LayerNormOptions options_;
};

/// `dropout`, or in evaluation mode nothing. Each use draws a mask of its own.
class GRADINE_API Dropout : public Layer {
 public:
  explicit Dropout(Initializer& init, const DropoutOptions& options = {});

  Var generator;

 private:
  Var forward(const Var& x) const override;

  DropoutOptions options_;
};

}  // namespace gradine::nn
