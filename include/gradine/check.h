// Checks kernels, ours or yours, against the float64 reference. docs/checker.md has the grammar
// of problem strings.
#pragma once

#include <gradine/plan.h>
#include <gradine/var.h>

#include <map>

namespace gradine::check {

/// A way to fill an input.
struct GRADINE_API Generator {
  /// Reads "normal", "normal:MEAN,DEVIATION", "uniform:LOW,HIGH", "integers", "integers:LIMIT",
  /// "boxes:IMAGES,HEIGHT,WIDTH", "sparse:DENSITY", "pixels:DENSITY", "mask:DENSITY", "causal" or
  /// "outliers:COUNT,VALUE".
  static Generator parse(std::string_view name);

  /// How a problem string spells it. A case replays only if `parse` knows the name.
  std::string name;
  /// Sets row-major `values` of this shape. The same seed must give the same values.
  std::function<void(std::span<double> values, const Shape& shape, std::uint64_t seed)> fill;
};

/// Independent values from a normal distribution.
GRADINE_API Generator normal(double mean = 0, double deviation = 1);
/// Independent values from `low` to `high`.
GRADINE_API Generator uniform(double low, double high);
/// From `-limit` to `limit`. Sums of these are exact, and ties are common.
GRADINE_API Generator small_integers(int limit = 3);
/// Rows of (image, x1, y1, x2, y2), or of the last four, spread over the images, over sizes and
/// across the borders. `height` and `width` are an image's, in the units of the boxes.
GRADINE_API Generator boxes(int images, double height, double width);
/// Normal values, of which the share `density` is kept. The others are zero.
GRADINE_API Generator sparse(double density);
/// The same for whole pixels of [N, C, spatial], whose channels are kept or zeroed together.
GRADINE_API Generator sparse_pixels(double density);
/// Such pixels, but of ones.
GRADINE_API Generator mask(double density);
/// Normal filters [O, I, kernel…], masked as PixelCNN's are: taps after the middle one are zero,
/// and so is that one where the input channel comes after the output channel.
GRADINE_API Generator causal();
/// Normal values, but at `count` random places `value`, which may be infinite or NaN.
GRADINE_API Generator outliers(int count, double value);

/// A problem, and all else that makes a check repeatable.
struct GRADINE_API Case {
  /// With the defaults below.
  Case(Problem what) : problem(std::move(what)) {}
  /// These read a problem string, and throw `InvalidArgument` for a bad one.
  Case(std::string_view string);
  Case(const char* string) : Case(std::string_view(string)) {}
  Case(const std::string& string) : Case(std::string_view(string)) {}

  /// The problem string, with everything that was deduced.
  std::string to_string() const;

  Problem problem;
  Precision precision = Precision::normal;
  /// As `Plan` takes it. Empty means the library's choice.
  std::string implementation;
  /// By the input's name. The others get values that are valid for them, mostly `normal()`.
  std::map<std::string, Generator> generators;
  std::uint64_t seed = 0;
  /// Demands the reference's values, rounded to the output's type, and no error at all.
  bool exact = false;
  /// Measures each output by itself, against the sum of the magnitudes of its own terms. Those are
  /// what the reference gives for the inputs' magnitudes, so the operator must be a sum of
  /// products.
  bool local = false;
};

/// What a check found. A kernel that is wrong is a report, and a problem that is invalid throws.
struct Report {
  /// True if the check passed.
  explicit operator bool() const { return failure.empty(); }

  /// The string that replays the check.
  std::string problem;
  std::string implementation;
  /// What was wrong.
  std::string failure;
  /// Of the output that came nearest its bound: the relative L2 error, that bound, and the mean
  /// growth in magnitude over the RMS value, which shows rounding that leans one way. In a
  /// `local` case, the error is the largest of any element.
  double error = 0;
  double bound = 0;
  double bias = 0;
};

/// Compares the library with the reference. Outputs and scratch start as NaN; every buffer has
/// guards at both ends and in its gaps, and only its element's alignment. Inputs must survive,
/// lanes that pad an output must be zero, and another thread count must give the same bits.
GRADINE_API Report compare(const Case& what, const Context& context = {});

/// The same for every implementation that takes the problem, on every instruction set that this CPU
/// runs, whichever the case names. They share the reference's work.
GRADINE_API std::vector<Report> compare_all(const Case& what, const Context& context = {});

/// Your kernel. Tensors come in the operator's order, and those that are left out are false.
using Kernel = std::function<void(std::span<const Tensor> inputs, std::span<const Tensor> outputs)>;

/// Compares your kernel with the reference, in the same way. It fails if the kernel runs the
/// reference.
GRADINE_API Report compare(const Case& what, const Kernel& kernel);

/// Compares the gradients of an expression with central differences. `points` are the f64 values
/// of its arguments.
GRADINE_API Report gradients(const std::function<Var(const std::vector<Var>&)>& expression,
                             const std::vector<Tensor>& points);

/// True if the case's operator has a gradient.
GRADINE_API bool has_gradient(const Case& what);
/// Compares that gradient with central differences, in f64 whatever the case's types, and on the
/// default data if it is `local`. Throws `Unsupported` if there is none.
GRADINE_API Report gradients(const Case& what);
/// The same for gradients of gradients: an `order` of 2 compares second gradients with differences
/// of the first ones. Throws `Unsupported` if the operator has none of this order.
GRADINE_API Report gradients(const Case& what, int order);

/// Small problems that reach every implementation of every operator.
GRADINE_API std::vector<std::string> examples();

}  // namespace gradine::check
