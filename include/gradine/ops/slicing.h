// Operators that cut, join, pad and pick from tensors of any type. Negative axes count from the
// end.
#pragma once

#include <gradine/output.h>
#include <gradine/var.h>

namespace gradine {

/// Python's `x[begin:end:step]` on each of `axes`. A list has a value for each, or one for all.
struct GRADINE_API SliceOptions {
  /// None means the first axes, as many as the longest list has values.
  Ints axes{};
  /// Negative ones count from the end, and those beyond the axis are clamped. None means all the
  /// way, in the direction of the step.
  Ints begin{};
  Ints end{};
  Ints step = 1;
};

struct GRADINE_API ConcatOptions {
  std::int64_t axis = 0;
};

struct GRADINE_API SplitOptions {
  std::int64_t axis = 0;
  /// The extents of the parts, which add up to that of the axis.
  std::vector<std::int64_t> sizes{};
  /// In place of `sizes`: this many parts of ceil(extent / parts), as far as the axis lasts.
  std::int64_t parts = 0;
};

/// What padding holds, here around `a b c`.
enum class PadMode : std::uint8_t {
  constant,   ///< `v v a b c v v`
  reflect,    ///< `c b a b c b a`. The padding must be shorter than the axis.
  replicate,  ///< `a a a b c c c`
};

/// A list has a value for each of `axes`, or one for all.
struct GRADINE_API PadOptions {
  /// None means the last axes, as many as the longer list has values.
  Ints axes{};
  /// The elements to add on each side. A negative number removes as many.
  Ints before = 0;
  Ints after = 0;
  PadMode mode = PadMode::constant;
  double value = 0;
};

struct GRADINE_API GatherOptions {
  std::int64_t axis = 0;
};

namespace ops {

/// Copies the elements that the options select.
GRADINE_API Tensor slice(const Tensor& x, const Output& y, const SliceOptions& options,
                         const Context& context = {});
/// Puts `dy` where the slice was, among zeros. `dx` needs a shape in all backward calls here.
GRADINE_API Tensor slice_backward(const Tensor& dy, const Output& dx, const SliceOptions& options,
                                  const Context& context = {});

/// Joins tensors that agree on all other axes. A result that the library makes has the layout of
/// the first, and a type that holds all.
GRADINE_API Tensor concat(const std::vector<Tensor>& xs, const Output& y = {},
                          const ConcatOptions& options = {}, const Context& context = {});
/// The gradient of the input that came after `earlier`, whose values are not read. `split` gives
/// all the gradients at once.
GRADINE_API Tensor concat_backward(const Tensor& dy, const std::vector<Tensor>& earlier,
                                   const Output& dx, const ConcatOptions& options = {},
                                   const Context& context = {});

/// Cuts an axis into consecutive parts. `ys` is empty, or has an output for each. With neither
/// `sizes` nor `parts`, their shapes give the sizes. The backward pass is `concat`.
GRADINE_API std::vector<Tensor> split(const Tensor& x, const std::vector<Output>& ys,
                                      const SplitOptions& options = {},
                                      const Context& context = {});

/// Copies `x`, with margins around it.
GRADINE_API Tensor pad(const Tensor& x, const Output& y, const PadOptions& options,
                       const Context& context = {});
/// Crops `dy`. Where margins repeat an element, their gradients are added to its own.
GRADINE_API Tensor pad_backward(const Tensor& dy, const Output& dx, const PadOptions& options,
                                const Context& context = {});

/// As ONNX's Gather and NumPy's `take`: the axes of `indices` take the place of `axis`. Negative
/// indices count from the end, and one that is out of range is an error.
GRADINE_API Tensor gather(const Tensor& x, const Tensor& indices, const Output& y = {},
                          const GatherOptions& options = {}, const Context& context = {});
/// The gradients of a repeated index are added in the order of `indices`.
GRADINE_API Tensor gather_backward(const Tensor& dy, const Tensor& indices, const Output& dx,
                                   const GatherOptions& options = {}, const Context& context = {});

}  // namespace ops

/// As the kernels of these names.
GRADINE_API Var slice(const Var& x, const SliceOptions& options);
GRADINE_API Var concat(const std::vector<Var>& xs, std::int64_t axis = 0);
GRADINE_API Var pad(const Var& x, const PadOptions& options);
GRADINE_API Var gather(const Var& x, const Var& indices, std::int64_t axis = 0);

/// A `slice` for each part. Once the axis is resized, using one throws `InvalidArgument`.
GRADINE_API std::vector<Var> split(const Var& x, const SplitOptions& options);

}  // namespace gradine
