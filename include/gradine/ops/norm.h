// Normalisation: y = (x - mean) / sqrt(variance + epsilon) · scale + bias, with the biased
// variance. Batch, group and layer norm differ in which elements share their statistics. RMS norm
// and local response normalisation take the mean to be 0.
//
// `scale` and `bias` may be left out. The statistics, and unless the caller says otherwise the
// gradients of `scale` and `bias`, are f32 at every precision, or f64 for f64 data.
#pragma once

#include <gradine/output.h>
#include <gradine/var.h>

namespace gradine {

struct GRADINE_API BatchNormOptions {
  /// Normalises by the batch's own statistics, which needs two or more values a channel.
  /// Otherwise by the running ones, which are then required.
  bool training = false;
  /// The batch's weight in the next running statistics, from 0 to 1.
  double momentum = 0.1;
  double epsilon = 1e-5;
};

struct GRADINE_API GroupNormOptions {
  /// Divides the channels. As many groups as channels is instance normalisation.
  std::int64_t groups = 1;
  double epsilon = 1e-5;
};

/// Those of RMS norm too.
struct GRADINE_API LayerNormOptions {
  /// The first of the axes that are normalised together. A negative one counts from the end.
  std::int64_t axis = -1;
  double epsilon = 1e-5;
};

struct GRADINE_API LocalResponseNormOptions {
  /// The window of channel c goes from c − size / 2 to c + (size − 1) / 2, as in PyTorch.
  std::int64_t size = 5;
  double alpha = 1e-4;
  double beta = 0.75;
  double k = 1;
};

namespace ops {

/// Here and below, the outputs that were not asked for are `Tensor()`.
struct Normalized {
  Tensor y;
  /// What the backward call takes: the mean and 1 / sqrt(variance + epsilon) that were applied.
  Tensor mean;
  Tensor inverse_deviation;
};

struct BatchNormalized {
  Tensor y;
  Tensor mean;
  Tensor inverse_deviation;
  Tensor next_mean;
  Tensor next_variance;
};

struct NormGradients {
  Tensor dx;
  Tensor dscale;
  Tensor dbias;
};

struct RmsNormalized {
  Tensor y;
  /// What the backward call takes: 1 / sqrt(mean(x²) + epsilon).
  Tensor inverse_deviation;
};

struct RmsNormGradients {
  Tensor dx;
  Tensor dscale;
};

/// `x` is [N, C, up to three spatial axes], and all but `x` and `y` are [C]. Only `y` is required
/// of the outputs. `next_mean` and `next_variance` are the running statistics after this batch,
/// and may be those very tensors. The batch's unbiased variance goes into the latter.
GRADINE_API BatchNormalized batch_norm(const Tensor& x, const Tensor& scale, const Tensor& bias,
                                       const Tensor& running_mean, const Tensor& running_variance,
                                       const Output& y = {}, const Output& mean = {},
                                       const Output& inverse_deviation = {},
                                       const Output& next_mean = {},
                                       const Output& next_variance = {},
                                       const BatchNormOptions& options = {},
                                       const Context& context = {});

/// `mean` and `inverse_deviation` are the forward call's outputs, and `options` must be its
/// options, since the gradient depends on `training`. Each gradient may be `{}`.
GRADINE_API NormGradients batch_norm_backward(const Tensor& x, const Tensor& dy,
                                              const Tensor& scale, const Tensor& mean,
                                              const Tensor& inverse_deviation, const Output& dx,
                                              const Output& dscale, const Output& dbias,
                                              const BatchNormOptions& options,
                                              const Context& context = {});

/// `x` is [N, C, up to three spatial axes], `scale` and `bias` are [C], and the statistics are
/// [N, groups].
GRADINE_API Normalized group_norm(const Tensor& x, const Tensor& scale, const Tensor& bias,
                                  const Output& y = {}, const Output& mean = {},
                                  const Output& inverse_deviation = {},
                                  const GroupNormOptions& options = {},
                                  const Context& context = {});

/// As `batch_norm_backward`.
GRADINE_API NormGradients group_norm_backward(const Tensor& x, const Tensor& dy,
                                              const Tensor& scale, const Tensor& mean,
                                              const Tensor& inverse_deviation, const Output& dx,
                                              const Output& dscale = {}, const Output& dbias = {},
                                              const GroupNormOptions& options = {},
                                              const Context& context = {});

/// `scale` and `bias` have the extents of `x` from `axis` on, and the statistics those before it.
GRADINE_API Normalized layer_norm(const Tensor& x, const Tensor& scale, const Tensor& bias,
                                  const Output& y = {}, const Output& mean = {},
                                  const Output& inverse_deviation = {},
                                  const LayerNormOptions& options = {},
                                  const Context& context = {});

/// As `batch_norm_backward`.
GRADINE_API NormGradients layer_norm_backward(const Tensor& x, const Tensor& dy,
                                              const Tensor& scale, const Tensor& mean,
                                              const Tensor& inverse_deviation, const Output& dx,
                                              const Output& dscale = {}, const Output& dbias = {},
                                              const LayerNormOptions& options = {},
                                              const Context& context = {});

/// x / sqrt(mean(x²) + epsilon) · scale, with the shapes of `layer_norm`.
GRADINE_API RmsNormalized rms_norm(const Tensor& x, const Tensor& scale, const Output& y = {},
                                   const Output& inverse_deviation = {},
                                   const LayerNormOptions& options = {},
                                   const Context& context = {});
GRADINE_API RmsNormGradients rms_norm_backward(const Tensor& x, const Tensor& dy,
                                               const Tensor& scale, const Tensor& inverse_deviation,
                                               const Output& dx, const Output& dscale = {},
                                               const LayerNormOptions& options = {},
                                               const Context& context = {});

/// x / (k + alpha / size · Σ x²)^beta, where the sum is over a window of channels. `x` is
/// [N, C, any other axes].
GRADINE_API Tensor local_response_norm(const Tensor& x, const Output& y = {},
                                       const LocalResponseNormOptions& options = {},
                                       const Context& context = {});
GRADINE_API Tensor local_response_norm_backward(const Tensor& x, const Tensor& dy,
                                                const Output& dx = {},
                                                const LocalResponseNormOptions& options = {},
                                                const Context& context = {});

}  // namespace ops

/// As the kernels of these names. No gradient flows to the running statistics, and reading never
/// changes them: in training mode, a training step stores their next values. Uses that share them
/// take turns in that step, in the order in which they were built.
GRADINE_API Var batch_norm(const Var& x, const Var& scale, const Var& bias, const Var& running_mean,
                           const Var& running_variance, const BatchNormOptions& options = {});
GRADINE_API Var group_norm(const Var& x, const Var& scale, const Var& bias,
                           const GroupNormOptions& options = {});
GRADINE_API Var layer_norm(const Var& x, const Var& scale, const Var& bias,
                           const LayerNormOptions& options = {});
GRADINE_API Var rms_norm(const Var& x, const Var& scale, const LayerNormOptions& options = {});
GRADINE_API Var local_response_norm(const Var& x, const LocalResponseNormOptions& options = {});

}  // namespace gradine
