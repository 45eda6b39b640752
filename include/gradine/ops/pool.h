// Max and average pooling of [N, C, spatial] tensors, over one, two or three spatial axes.
// An option holds one value for all of these axes, or one for each.
#pragma once

#include <gradine/output.h>
#include <gradine/padding.h>
#include <gradine/var.h>

namespace gradine {

/// Who gets the gradient when several elements of a window hold its maximum.
enum class Ties : std::uint8_t {
  first,  ///< The first in row-major order.
  all,    ///< Each of them, in full.
};

struct GRADINE_API MaxPoolOptions {
  Ints kernel{};
  /// None means the kernel.
  Ints stride{};
  /// Padding never wins. A window that holds nothing else is an error.
  Padding padding{};
  Ints dilation = 1;
  /// Rounds the output's extents up, but never to a window that starts in the end padding.
  bool round_up = false;
  /// Adaptive pooling, in place of all the above: output `o` of `m` covers the inputs from
  /// floor(o·n / m) up to ceil((o + 1)·n / m), of `n`. Global pooling is an output size of 1.
  Ints output_size{};
  Ties ties = Ties::first;
};

/// The windows are as in `MaxPoolOptions`. One that holds no input gives 0.
struct GRADINE_API AvgPoolOptions {
  Ints kernel{};
  Ints stride{};
  Padding padding{};
  bool round_up = false;
  Ints output_size{};
  /// The divisor is the window clipped to the padded input, or if false, to the input.
  bool count_padding = true;
  /// The divisor of every window, whatever `count_padding` says.
  std::optional<std::int64_t> divisor{};
};

/// The maxima, and the index of each in its flattened input plane. Positions are i32 unless a
/// plane is too large for that.
template <class Value>
struct Maxima {
  Value y;
  Value positions;
};

namespace ops {

/// The greatest of each window. NaN wins. `positions` is optional.
GRADINE_API Maxima<Tensor> max_pool(const Tensor& x, const Output& y, const Output& positions,
                                    const MaxPoolOptions& options, const Context& context = {});
/// The gradient of `x`. `y` is the forward result, and saves a pass where all ties count.
GRADINE_API Tensor max_pool_backward(const Tensor& x, const Tensor& y, const Tensor& dy,
                                     const Output& dx, const MaxPoolOptions& options,
                                     const Context& context = {});
GRADINE_API Tensor max_pool_backward(const Tensor& x, const Tensor& dy, const Output& dx,
                                     const MaxPoolOptions& options, const Context& context = {});
/// The fastest backward pass, for `Ties::first`. `dx` needs a shape. Each position must lie
/// in its own window. Only one outside the plane is found, and is an error.
GRADINE_API Tensor max_pool_backward_saved(const Tensor& positions, const Tensor& dy,
                                           const Output& dx, const MaxPoolOptions& options,
                                           const Context& context = {});

/// The sum of each window, over the divisor that the options choose.
GRADINE_API Tensor avg_pool(const Tensor& x, const Output& y, const AvgPoolOptions& options,
                            const Context& context = {});
/// Spreads each gradient over its window, by the forward pass's divisor. `dx` needs a shape.
/// Unlike the expression of this name, it takes no `x`: its second argument is written.
GRADINE_API Tensor avg_pool_backward(const Tensor& dy, const Output& dx,
                                     const AvgPoolOptions& options, const Context& context = {});

}  // namespace ops

/// As the kernels of these names.
GRADINE_API Var max_pool(const Var& x, const MaxPoolOptions& options);
GRADINE_API Var avg_pool(const Var& x, const AvgPoolOptions& options);

/// `max_pool` with both of its outputs.
GRADINE_API Maxima<Var> max_pool_with_positions(const Var& x, const MaxPoolOptions& options);

/// Pooling with `output_size` for its only option.
GRADINE_API Var adaptive_max_pool(const Var& x, const Ints& output_size);
GRADINE_API Var adaptive_avg_pool(const Var& x, const Ints& output_size);
/// The same to an output size of 1: the spatial axes stay.
GRADINE_API Var global_max_pool(const Var& x);
GRADINE_API Var global_avg_pool(const Var& x);

/// The backward passes. Each has the shape, type and layout of `x`.
GRADINE_API Var max_pool_backward(const Var& x, const Var& dy, const MaxPoolOptions& options);
GRADINE_API Var max_pool_backward(const Var& x, const Var& y, const Var& dy,
                                  const MaxPoolOptions& options);
/// These two do not read the values of `x`.
GRADINE_API Var max_pool_backward_saved(const Var& x, const Var& positions, const Var& dy,
                                        const MaxPoolOptions& options);
GRADINE_API Var avg_pool_backward(const Var& x, const Var& dy, const AvgPoolOptions& options);

}  // namespace gradine
