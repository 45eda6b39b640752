// What the code for one of ONNX's operators works with.
#pragma once

#include <bitset>

#include "io/onnx/network.h"

namespace gradine::io::onnx {

/// An expression, or a tensor that is known while the network is built, such as a shape.
struct Value {
  Value() = default;
  Value(Var expression) : var(std::move(expression)) {}
  Value(Tensor tensor) : known(std::move(tensor)) {}

  Spec spec() const { return known ? known.spec() : var.spec(); }
  /// A known tensor becomes a constant when it is first needed as one, of type `reals` if floating.
  const Var& expression(DType reals);

  Var var;
  /// It has the file's own type, so that it is rounded as in any other runtime.
  Tensor known;
  /// It is computed from the values of an input.
  bool active = false;
};

/// One node while it is translated.
class Node {
 public:
  struct Surroundings {
    const Network& network;
    bool training = false;
    /// Every active value has the examples one after the other along its first axis.
    bool batch_leads = false;
    /// The elements that shape arithmetic has read or made so far.
    Index known = 0;
    /// The multiplications that folding has taken, at most.
    double products = 0;
    /// An expression has been built for the present size of an image, and would be wrong for
    /// another.
    bool fixes_extents = false;
  };

  /// An input that is left out is null. Only training needs the `site`.
  Node(Surroundings& surroundings, const proto::NodeProto& message, const Site* site,
       std::vector<Value*> inputs)
      : around_(surroundings), message_(message), site_(site), inputs_(std::move(inputs)) {}

  const proto::NodeProto& message() const { return message_; }
  const Site& site() const { return *site_; }
  Surroundings& surroundings() const { return around_; }
  Index opset() const { return around_.network.opset; }
  /// The type of all floating expressions.
  DType reals() const { return folding ? DType::f64 : around_.network.dtype; }
  bool training() const { return around_.training; }
  bool batch_leads() const { return around_.batch_leads; }

  // Inputs. Asking for one that is left out is an error, but for `optional`.
  int input_count() const { return static_cast<int>(inputs_.size()); }
  bool has(int position) const { return position < input_count() && inputs_[position] != nullptr; }
  bool is_active(int position) const { return has(position) && inputs_[position]->active; }
  /// Whether the results are.
  bool is_active() const;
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

  /// To be called by a node that builds the extents of its first input into what it gives.
  void fix_extents() const { around_.fixes_extents |= is_active(0); }
  /// Counts elements that are read or made while the network is built. Throws if they are too many.
  void spend(Index count) const;

  /// `x` as the node's result, which the file gives this type. As all floating expressions have one
  /// type, only a cast from or to another kind changes any.
  Var as_type(const Var& x, DType dtype);

  /// Throws if data or weights have not been asked for, as an input beyond the operator's last.
  void expect_all_used() const;

  /// The results after the first.
  std::vector<Value> further;
  /// All inputs are known, and the results are about to be.
  bool folding = false;
  /// The type to which floating results are then rounded.
  DType file_reals = DType::f32;

 private:
  Surroundings& around_;
  const proto::NodeProto& message_;
  const Site* site_;
  std::vector<Value*> inputs_;
  mutable std::bitset<kMaxEdges> used_;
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
  /// It decides, as an index or a condition does, and gets no gradient.
  index = 'i',
  /// Its values must be known while the network is built.
  known = 'k',
  /// Only its shape or its type matters.
  spec = 't',
};

/// How an operator's work grows with the largest of its tensors, which limits its folding.
enum class Work : std::uint8_t {
  linear,
  quadratic,
  /// With the power of the number of inputs.
  polynomial,
  /// It draws random numbers, and is never folded.
  random,
};

struct Importer {
  std::string_view op;
  /// A `Slot` for each input. The last serves all further ones.
  std::string_view slots;
  /// Returns the first result.
  Value (*build)(Node&);
  Work work = Work::linear;
};

template <Var (*function)(const Var&)>
Value unary(Node& node) {
  return function(node.input(0));
}

std::vector<Importer> arithmetic_importers();
std::vector<Importer> indexing_importers();
std::vector<Importer> known_importers();
std::vector<Importer> layer_importers();
std::vector<Importer> logic_importers();
std::vector<Importer> movement_importers();
std::vector<Importer> reduction_importers();
std::vector<Importer> shape_importers();
std::vector<Importer> window_importers();
Value import_attention(Node& node);
Value import_col2im(Node& node);
Value import_resize(Node& node);

/// Gives the first input this shape. The axis of the batch stays open, so that the input can be
/// resized after the expression is built. Unless the batch leads, that is taken to be `open`.
Var reshaped(const Node& node, Shape shape, std::optional<Index> open = {});

/// What a Slice node cuts. Axes that stay whole are left out: at the `given` shape, or else at any.
SliceOptions slice_options(const Node& node, const std::optional<Shape>& given = {});
/// What a Pad node adds. Axes that stay as they are, are left out.
PadOptions pad_options(const Node& node);

struct ResizedAxis {
  Index axis = 0;
  Index from = 0;
  Index to = 0;
  double scale = 1;
};
/// The axes that a Resize node changes.
std::vector<ResizedAxis> resized_axes(const Node& node);
/// Whether a Resize node is given sizes, and not scales.
inline bool resizes_to_sizes(const Node& node) { return node.has(3) && node.known(3).count() > 0; }
/// The axes that a reduction reduces.
Integers reduced_axes(const Node& node);
/// The one axis along which a node cuts, joins, picks, orders or adds up.
Index line_axis(const Node& node);
/// How many of the first axes of its data a GatherND or ScatterND node indexes.
inline Index indexed_axes(const Node& node) {
  return node.integer("batch_dims", 0) + node.shape(1).back();
}
/// That of an Einsum node.
std::string equation_of(const Node& node);
/// The axes that a Squeeze node removes.
Integers squeezed_axes(const Node& node);
/// The order in which a Transpose node takes the axes.
Integers transposed_axes(const Node& node);

/// All results of a node.
std::vector<Value> built(Node node);
/// Those as known tensors, if the node's inputs are known and all are small. Else as they are.
std::vector<Value> folded(Node node, std::vector<Value> results);

/// In another type, as Cast makes it: an integer wraps around, and any number but 0 is true.
Var converted(const Var& x, DType dtype);
/// Rounded towards zero, as ONNX divides integers.
Var whole_quotient(const Var& a, const Var& b);
/// Column − row, for each element of the matrices of this shape.
Var diagonal_offsets(const Node& node, const Shape& shape);

inline bool is_standard_domain(std::string_view domain) {
  return domain.empty() || domain == "ai.onnx";
}
/// Whether `lower_nodes` replaces it, so that it needs no importer.
bool is_lowered(const proto::NodeProto& node);
/// For a node that has passed `check_operators` and `lower_nodes`.
const Importer& importer_of(const proto::NodeProto& node);
Slot slot_of(const proto::NodeProto& node, int position);

/// The operator of ours that `y` spells out, such as `gelu` for 0.5·x·(1 + erf(x / √2)), or `y`.
Var recognized(const Var& y);

/// What both broadcast to.
Shape common_shape(const Shape& a, const Shape& b);
/// Throws `Unsupported` for more than `kMaxKnown` elements.
void expect_small(Index count);

}  // namespace gradine::io::onnx
