#include "io/onnx/importer.h"

#include <charconv>
#include <map>
#include <numeric>
#include <set>

namespace gradine::io::onnx {
namespace {

const Importer* find_importer(const proto::NodeProto& node) {
  static const auto all = [] {
    std::map<std::string_view, Importer> by_name;
    for (const auto family : {arithmetic_importers, indexing_importers, known_importers,
                              layer_importers, logic_importers, movement_importers,
                              reduction_importers, shape_importers, window_importers}) {
      for (const Importer& importer : family()) by_name.emplace(importer.op, importer);
    }
    return by_name;
  }();
  const auto found = all.find(node.op_type());
  return is_standard_domain(node.domain()) && found != all.end() ? &found->second : nullptr;
}

}  // namespace

void check_operators(const proto::GraphProto& graph) {
  std::set<std::string> lacking;
  for (const proto::NodeProto& node : graph.node()) {
    if (find_importer(node) != nullptr || is_lowered(node)) continue;
    const std::string domain = is_standard_domain(node.domain()) ? "" : node.domain() + ".";
    lacking.insert(excerpt(domain + node.op_type()));
  }
  if (lacking.empty()) return;
  refuse<Unsupported>("it uses operators that are not supported: {}", fmt::join(lacking, ", "));
}

const Importer& importer_of(const proto::NodeProto& node) { return *find_importer(node); }

Slot slot_of(const proto::NodeProto& node, int position) {
  const std::string_view slots = importer_of(node).slots;
  return static_cast<Slot>(slots[std::min<std::size_t>(position, slots.size() - 1)]);
}

Index resolved_axis(Index axis, Index rank) {
  expect(axis >= -rank && axis < rank, "the axis is {}, expected {} to {}", axis, -rank, rank - 1);
  return axis < 0 ? axis + rank : axis;
}

Integers resolved_axes(const Integers& axes, Index rank) {
  Integers resolved;
  for (const Index given : axes) {
    const Index axis = resolved_axis(given, rank);
    expect(std::ranges::count(resolved, axis) == 0, "axis {} is given twice", axis);
    resolved.push_back(axis);
  }
  return resolved;
}

Shape common_shape(const Shape& a, const Shape& b) {
  if (a.size() < b.size()) return common_shape(b, a);
  Shape common = a;
  for (int i = 0; i < b.size(); ++i) {
    Index& extent = common[a.size() - b.size() + i];
    expect(extent == 1 || b[i] == 1 || extent == b[i], "the shapes {} and {} do not broadcast",
           to_string(a), to_string(b));
    if (extent == 1) extent = b[i];
  }
  return common;
}

Integers counting(Index count) {
  Integers numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

void expect_small(Index count) {
  expect<Unsupported>(count <= kMaxKnown,
                      "it computes with {} values while the network is built, and the limit is {}",
                      count, kMaxKnown);
}

const Var& Value::expression(DType reals) {
  if (var) return var;
  const bool converts = is_floating(known.dtype()) && known.dtype() != reals;
  return var = constant(converts ? ops::reorder(known, Spec(known.shape(), reals)) : known);
}

bool Node::is_active() const {
  for (int i = 0; i < input_count(); ++i) {
    if (is_active(i) && slot_of(message(), i) != Slot::spec) return true;
  }
  return false;
}

Value& Node::value(int position) const {
  expect(has(position), "input {} is missing", position);
  used_.set(position);
  return *inputs_[position];
}

void Node::expect_all_used() const {
  for (int i = 0; i < input_count(); ++i) {
    const Slot slot = slot_of(message(), i);
    const bool matters =
        is_active(i) ||
        (has(i) && (slot == Slot::data || slot == Slot::weight || slot == Slot::index));
    expect(used_[i] || !matters, "input {} is one more than it takes", i);
  }
}

Var Node::input(int position) const {
  return folding ? Value(known(position)).expression(reals()) : value(position).expression(reals());
}

Var Node::as_type(const Var& x, DType dtype) {
  if (!is_floating(dtype)) return converted(x, dtype);
  file_reals = dtype;
  return is_floating(x.dtype()) ? x : cast(x, reals());
}

Var converted(const Var& x, DType dtype) {
  if (x.dtype() == dtype) return x;
  if (dtype == DType::boolean) return not_equal(x, 0);
  if (x.dtype() != DType::i64 || dtype != DType::i32) return cast(x, dtype);
  // Our own cast saturates.
  constexpr double kHalf = Index{1} << 31;
  return cast(remainder(x + kHalf, 2 * kHalf) - kHalf, dtype);
}

Tensor Node::known(int position) const {
  expect<Unsupported>(static_cast<bool>(value(position).known),
                      "input {} is supported only as a constant, or computed from shapes",
                      position);
  spend(value(position).known.count());
  return value(position).known;
}

Integers Node::known_list(int position) const {
  const Tensor given = known(position);
  expect(!is_floating(given.dtype()), "input {} is {}, expected integers", position,
         to_string(given.dtype()));
  return elements_of<Index>(given);
}

double Node::known_number(int position, double otherwise) const {
  if (!has(position)) return otherwise;
  const std::vector<double> values = known(position).values();
  expect(values.size() == 1, "input {} has {} values, expected one", position, values.size());
  return values[0];
}

double Node::real(std::string_view name, double otherwise) const {
  const auto* attribute = find_attribute(message(), name, proto::AttributeProto::FLOAT);
  if (attribute == nullptr) return otherwise;
  // The shortest decimal of the f32, so that an epsilon of 1e-5 is that in f64 too.
  const std::string digits = fmt::format("{}", attribute->f());
  double number = attribute->f();
  std::from_chars(digits.data(), digits.data() + digits.size(), number);
  return number;
}

std::string Node::text(std::string_view name, std::string_view otherwise) const {
  const auto* attribute = find_attribute(message(), name, proto::AttributeProto::STRING);
  return excerpt(attribute != nullptr ? attribute->s() : otherwise);
}

Integers Node::list(std::string_view name) const {
  const auto* attribute = find_attribute(message(), name, proto::AttributeProto::INTS);
  if (attribute == nullptr) return {};
  return {attribute->ints().begin(), attribute->ints().end()};
}

void Node::spend(Index count) const {
  expect_small(count);
  expect<Unsupported>((around_.known += count) <= kMaxKnownInAll,
                      "the model's shape arithmetic comes to more than {} values", kMaxKnownInAll);
}

}  // namespace gradine::io::onnx
