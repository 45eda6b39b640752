// What the code for one of ONNX's operators works with.
#pragma once

#include "io/onnx/network.h"

namespace gradine::io::onnx {

/// An expression, or a tensor that is known while the network is built, such as a shape.
struct Value {
  Value() = default;
  Value(Var expression) : var(std::move(expression)) {}
  Value(Tensor tensor) : known(std::move(tensor)) {}

  Spec spec() const { return known ? known.spec() : var.spec(); }
  /// A known tensor becomes a constant when it is first needed as one.
  const Var& expression() { return var ? var : var = constant(known); }

  Var var;
  Tensor known;
};

/// Lets a network whose file fixes the batch size take any other. Its shape arithmetic is done for
/// the file's batch, and each reshape then leaves the first axis to the real one.
struct Batch {
  Index declared = 1;
  Index actual = 1;
  /// Every active value so far has the examples one after the other along its first axis.
  bool leads = true;
};

/// One node while it is translated.
class Node {
 public:
  struct Surroundings {
    const Network& network;
    Batch& batch;
    /// The elements that shape arithmetic has read or made so far.
    Index& known;
    bool training = false;
  };

  /// An input that is left out is null. If `folding`, the inputs' expressions are not kept.
  Node(const Surroundings& surroundings, int index, std::vector<Value*> inputs, bool folding)
      : around_(surroundings), index_(index), inputs_(std::move(inputs)), folding_(folding) {}

  const proto::NodeProto& message() const { return around_.network.graph().node(index_); }
  const Site& site() const { return around_.network.sites[index_]; }
  Index opset() const { return around_.network.opset; }
  /// The type of all floating values.
  DType reals() const { return around_.network.dtype; }
  bool training() const { return around_.training; }

  // Inputs. Asking for one that is left out is an error, but for `optional`.
  int input_count() const { return static_cast<int>(inputs_.size()); }
  bool has(int position) const { return position < input_count() && inputs_[position] != nullptr; }
  bool is_active(int position) const;
  Value& value(int position) const;
  Var input(int position) const;
  Var optional(int position) const { return has(position) ? input(position) : Var(); }
  Shape shape(int position) const { return value(position).spec().shape(); }
  bool holds_integers(int position) const { return !is_floating(value(position).spec().dtype()); }
  /// Throws `Unsupported` if it depends on data, or is too large for shape arithmetic.
  Tensor known(int position) const;
  Integers known_list(int position) const;
  double known_number(int position, double otherwise) const;

  // Attributes.
  Index integer(std::string_view name, Index otherwise) const {
    return integer_attribute(message(), name, otherwise);
  }
  double real(std::string_view name, double otherwise) const;
  std::string text(std::string_view name, std::string_view otherwise) const;
  /// Empty if it is left out.
  Integers list(std::string_view name) const;
  /// A list that was an attribute, and became an input in a later opset.
  Integers list(std::string_view name, int position) const {
    return has(position) ? known_list(position) : list(name);
  }

  /// The shape that the input would have at the file's own batch size.
  Shape nominal_shape(int position) const;
  /// Reshapes an input to what is `shape` at the file's own batch size.
  Var reshaped(int position, const Shape& shape) const;
  /// To be called by a node that cuts, joins, reduces or moves these axes of its inputs.
  void disturbs(const Integers& axes) const;

  /// Counts elements that are read or made while the network is built. Throws if they are too many.
  void spend(Index count) const;

  /// The results after the first.
  std::vector<Value> further;

 private:
  const Surroundings& around_;
  int index_;
  std::vector<Value*> inputs_;
  bool folding_;
};

/// From 0 up. Negative ones count from `rank`.
Index resolved_axis(Index axis, Index rank);
/// The same, in their order. None may come twice.
Integers resolved_axes(const Integers& axes, Index rank);
/// 0, 1, 2...
Integers counting(Index count);

/// What an input of an operator is.
enum class Slot : char {
  data = 'x',
  weight = 'w',
  statistic = 's',
  /// Its values must be known while the network is built.
  known = 'k',
  /// Only its shape or its type matters.
  spec = 't',
};

struct Importer {
  std::string_view op;
  /// A `Slot` for each input. The last serves all further ones.
  std::string_view slots;
  /// Returns the first result.
  Value (*build)(Node&);
  /// Its work is bound by the sizes of its inputs and its result, so if these are small and known,
  /// the result is computed at once.
  bool folds = false;
};

std::vector<Importer> arithmetic_importers();
std::vector<Importer> known_importers();
std::vector<Importer> layer_importers();
std::vector<Importer> movement_importers();
std::vector<Importer> window_importers();
Value import_resize(Node& node);

inline bool is_standard_domain(std::string_view domain) {
  return domain.empty() || domain == "ai.onnx";
}
/// For a node that has passed `check_operators`.
const Importer& importer_of(const proto::NodeProto& node);
Slot slot_of(const proto::NodeProto& node, int position);

/// The operator of ours that `y` spells out, such as `gelu` for 0.5·x·(1 + erf(x / √2)), or `y`.
Var recognized(const Var& y);

/// What both broadcast to.
Shape common_shape(const Shape& a, const Shape& b);
/// Applies `f` to each element of a known tensor.
Tensor mapped(const Tensor& x, const std::function<double(double)>& f);
/// Applies `f` to each pair of elements of two known tensors, which broadcast.
Tensor combined(const Tensor& a, const Tensor& b, DType result,
                const std::function<double(double, double)>& f);
/// Throws `Unsupported` for more than `kMaxKnown` elements.
void expect_small(Index count);

}  // namespace gradine::io::onnx
