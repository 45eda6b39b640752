// What each operator takes and gives, for code that binds the library to another language or
// framework. Python's functions, PyTorch's operators and `gradine_call` are made from this.
//
// Later versions may add members at the end of these structs, and enumerators at the end of enums.
#pragma once

#include <gradine/plan.h>

namespace gradine {

/// An input or an output of an operator.
struct Port {
  enum class Holds : std::uint8_t { reals, integers, anything, booleans };

  std::string_view name;
  Holds holds = Holds::reals;
  /// An input that may be left out, or an output that may be skipped.
  bool optional = false;

  // Of an input:
  /// Gradients do not flow to it, as for a running mean. Nor do they to integers.
  bool constant = false;
  /// It has one value, or one for each channel of the first input, which lie along axis 1.
  bool per_channel = false;
  /// It is often a scalar, so a binding should take a plain number for it.
  bool takes_number = false;
  /// The number that a binding passes for it if its caller gives none.
  std::optional<double> default_number{};

  // Of an output:
  /// The inputs do not determine its shape, so the caller gives that.
  bool needs_shape = false;
  /// It is optional, but a kernel call makes it unless the caller says not to.
  bool made_by_default = false;
  /// The input whose next value it is. It may overwrite that input, and in a graph, a training step
  /// stores it there.
  std::optional<int> advances{};

  /// The checker's generator for an input, unless a case names another.
  std::string_view data = "normal";
};

/// A member of an operator's options struct.
struct OptionSchema {
  enum class Type : std::uint8_t {
    boolean,
    integer,
    real,
    /// One of `choices`.
    choice,
    /// `Ints`: one integer for all axes, or one for each.
    ints,
    /// `Dims`: a list of integers, such as a shape.
    dims,
    /// `Scales`: one real number for all axes, or one for each.
    scales,
    padding,
    other,
    /// `std::string`: one word.
    text
  };

  std::string_view name;
  Type type = Type::other;
  /// As `parse_options` reads it. Nothing if the option is unset by default.
  std::optional<std::string> default_value{};
  std::vector<std::string_view> choices{};
  /// A binding takes it by position after the inputs, and not only by name.
  bool positional = false;
  /// The default is seldom what a caller means, so a binding asks for a value.
  bool required = false;
};

/// One kernel call of an operator's backward pass. Its tensors are named by the forward operator's
/// ports, and a gradient by "d" and its port: `{"tanh_backward", {"y", "dy"}, {"dx"}}`. Each output
/// has the shape of the input whose gradient it is, and later calls may read it.
struct GradientCall {
  std::string_view op;
  std::vector<std::string_view> inputs;
  std::vector<std::string_view> outputs;
  /// It takes the forward call's options, if that has any.
  bool shares_options = true;
};

/// A line of summary, and then perhaps further paragraphs, each after an empty line.
struct Doc {
  std::string_view kernel{};
  /// Empty if the kernel call's text serves for the expression too.
  std::string_view expression{};
};

struct Schema {
  std::string_view name;
  /// For a backward operator, the forward one. Otherwise empty.
  std::string_view backward_of;
  Doc doc;
  /// With several outputs, a name for their tuple, such as "WeightGradients".
  std::string_view results;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<OptionSchema> options;
  /// The backward pass from the gradient of the first output. Empty if there is none, or if it is
  /// not the same calls for every problem.
  std::vector<GradientCall> gradient;
  /// The last input may be given any number of times.
  bool variadic = false;
  /// The inputs broadcast to the one output, each element of which depends on theirs alone.
  bool elementwise = false;
};

/// Of one of `info().operators`. It lasts as long as the process. Throws `InvalidArgument` for
/// another name.
GRADINE_API const Schema& schema_of(std::string_view op);

/// The options struct of `op`, from words as in a problem string: "stride=2,1 padding=same". The
/// options that are not named keep their defaults. Throws `InvalidArgument`.
GRADINE_API std::any parse_options(std::string_view op, std::string_view words);

/// What `Plan::outputs` would give, after the same checks but without the work of planning.
GRADINE_API std::vector<Spec> infer_outputs(const Problem& problem, const Context& context = {});

}  // namespace gradine
