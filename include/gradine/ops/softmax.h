// Softmax, its logarithm, and the cross-entropy of logits with integer labels.
//
// Finite logits never overflow, and one of -infinity has probability 0. A NaN or +infinity, or
// nothing but -infinity, makes NaN of all results along that axis.
#pragma once

#include <gradine/ops/loss_reduction.h>
#include <gradine/output.h>
#include <gradine/var.h>

namespace gradine {

struct GRADINE_API SoftmaxOptions {
  /// A negative one counts from the end.
  std::int64_t axis = -1;
};

struct GRADINE_API CrossEntropyOptions {
  /// The part of the target, from 0 to 1, that is spread evenly over all classes.
  double label_smoothing = 0;
  /// A sample with this label has no loss and no gradient, and does not count in the mean.
  std::int64_t ignore_index = -100;
  LossReduction reduction = LossReduction::mean;
};

namespace ops {

/// exp(x) / Σ exp(x), along the axis.
GRADINE_API Tensor softmax(const Tensor& x, const Output& y = {},
                           const SoftmaxOptions& options = {}, const Context& context = {});
/// x − ln Σ exp(x), along the axis.
GRADINE_API Tensor log_softmax(const Tensor& x, const Output& y = {},
                               const SoftmaxOptions& options = {}, const Context& context = {});

/// In these two, `y` is the result of the forward call.
GRADINE_API Tensor softmax_backward(const Tensor& y, const Tensor& dy, const Output& dx = {},
                                    const SoftmaxOptions& options = {},
                                    const Context& context = {});
GRADINE_API Tensor log_softmax_backward(const Tensor& y, const Tensor& dy, const Output& dx = {},
                                        const SoftmaxOptions& options = {},
                                        const Context& context = {});

/// `logits` is [N, C, spatial...] and `labels` is [N, spatial...]. A reduced loss is a scalar, f32
/// at every precision or f64 for f64 logits. A label that is neither a class nor `ignore_index`
/// throws `InvalidArgument`.
GRADINE_API Tensor cross_entropy(const Tensor& logits, const Tensor& labels,
                                 const Output& loss = {}, const CrossEntropyOptions& options = {},
                                 const Context& context = {});
/// The gradient of the logits. `dloss` has the shape of the loss.
GRADINE_API Tensor cross_entropy_backward(const Tensor& logits, const Tensor& labels,
                                          const Tensor& dloss, const Output& dlogits = {},
                                          const CrossEntropyOptions& options = {},
                                          const Context& context = {});

/// The same two with a `weight` for each class, [C], which multiplies the class's part of each
/// target. The mean divides by the sum of the labels' weights, and if that is 0 its gradient is 0.
/// No argument has a default, since the calls above take a tensor for their output.
GRADINE_API Tensor cross_entropy(const Tensor& logits, const Tensor& labels, const Tensor& weight,
                                 const Output& loss, const CrossEntropyOptions& options,
                                 const Context& context);
GRADINE_API Tensor cross_entropy_backward(const Tensor& logits, const Tensor& labels,
                                          const Tensor& dloss, const Tensor& weight,
                                          const Output& dlogits, const CrossEntropyOptions& options,
                                          const Context& context);

}  // namespace ops

/// As the kernels of these names.
GRADINE_API Var softmax(const Var& x, const SoftmaxOptions& options = {});
GRADINE_API Var log_softmax(const Var& x, const SoftmaxOptions& options = {});
/// A label out of range throws when the loss or its gradient is read.
GRADINE_API Var cross_entropy(const Var& logits, const Var& labels,
                              const CrossEntropyOptions& options = {});
/// No gradient flows to `weight`.
GRADINE_API Var cross_entropy(const Var& logits, const Var& labels, const Var& weight,
                              const CrossEntropyOptions& options);

}  // namespace gradine
