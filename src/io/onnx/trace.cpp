// From a layer's expression to an ONNX model.
#include <fmt/ranges.h>

#include <bit>
#include <ranges>
#include <set>

#include "io/onnx/exporter.h"

namespace gradine::io::onnx {
namespace {

const Exporters& all_exporters() {
  static const Exporters all = [] {
    Exporters joined = element_exporters();
    joined.merge(layer_exporters());
    return joined;
  }();
  return all;
}

/// The expressions behind `root`, operands first. No recursion, however deep the model.
std::vector<Var> operands_first(const Var& root) {
  std::vector<Var> order;
  std::unordered_set<const void*> seen;
  std::vector<std::pair<Var, bool>> stack{{root, false}};
  while (!stack.empty()) {
    const auto [var, is_ready] = stack.back();
    stack.pop_back();
    const Operation operation = operation_of(var);
    expect<Unsupported>(operation.output == 0, "only the first output of {} can be exported",
                        operation.op);
    if (is_ready) order.push_back(var);
    if (is_ready || !seen.insert(operation.id).second) continue;
    stack.emplace_back(var, true);
    for (const Var& operand : operation.operands | std::views::reverse) {
      if (operand) stack.emplace_back(operand, false);
    }
  }
  return order;
}

void check_exporters(const std::vector<Var>& order) {
  std::set<std::string_view> lacking;
  for (const Var& var : order) {
    const Operation operation = operation_of(var);
    if (!operation.operands.empty() && !all_exporters().contains(operation.op))
      lacking.insert(operation.op);
  }
  if (lacking.empty()) return;
  refuse<Unsupported>("it uses operators that cannot be exported: {}", fmt::join(lacking, ", "));
}

/// A number that a layer computes from the batch size would be written as that of the traced one.
void check_numbers(const std::vector<Var>& order, const std::vector<Var>& at_another_batch) {
  const auto numbers = [](const std::vector<Var>& vars) {
    std::vector<std::uint64_t> bits;
    for (const Var& var : vars) {
      if (operation_of(var).op != "constant" || var.spec().count() != 1) continue;
      bits.push_back(std::bit_cast<std::uint64_t>(var.read<double>()[0]));
    }
    return bits;
  };
  expect<Unsupported>(numbers(order) == numbers(at_another_batch),
                      "it computes a number from the batch size");
}

void declare(proto::ValueInfoProto& info, const std::string& name, const Shape& shape,
             DType dtype) {
  info.set_name(name);
  auto& type = *info.mutable_type()->mutable_tensor_type();
  type.set_elem_type(to_onnx_type(dtype));
  auto& axes = *type.mutable_shape();
  for (const Index extent : shape) {
    auto& axis = *axes.add_dim();
    if (extent == kTracedBatch) axis.set_dim_param("batch");
    if (!grows_with_batch(extent)) axis.set_dim_value(extent);
  }
}

class Tracer {
 public:
  Tracer(proto::GraphProto& graph, const std::vector<nn::NamedVar>& state, const Var& x)
      : graph_(graph), out_(graph, {"input", "output"}), reals_(x.dtype()) {
    names_[operation_of(x).id] = "input";
    for (const auto& [name, var] : state) names_.emplace(operation_of(var).id, out_.fresh(name));
  }

  /// Returns the name of its value.
  const std::string& write(const Var& var) {
    const Operation operation = operation_of(var);
    std::string& name = names_[operation.id];
    const DType dtype = is_floating(var.dtype()) ? reals_ : var.dtype();
    if (operation.op == "input") {
      expect<Unsupported>(name == "input", "it reads an input other than its argument");
    } else if (operation.op == "constant") {
      expect<Unsupported>(std::ranges::none_of(var.shape(), grows_with_batch),
                          "it has a constant whose shape depends on the batch size");
      name = out_.literal(
          ops::reorder(var.storage(), Spec(var.shape(), dtype), {.device = var.spec().device()}));
    } else if (operation.op == "parameter") {
      if (name.empty()) name = out_.fresh("parameter");
      proto::TensorProto& tensor = *graph_.add_initializer();
      tensor.set_name(name);
      tensor.set_data_type(to_onnx_type(dtype));
      encode(var.storage(), tensor);
    } else {
      Step step{out_, operation, {}, var.shape(), dtype};
      for (const Var& operand : operation.operands) {
        step.in.push_back(operand ? names_.at(operation_of(operand).id) : "");
      }
      name =
          within(std::string(operation.op), [&] { return all_exporters().at(operation.op)(step); });
    }
    return name;
  }

  void finish(const std::string& last) {
    const bool is_newest = graph_.node_size() > 0 && graph_.node().rbegin()->output(0) == last;
    if (!is_newest) out_.node("Identity", {last});
    graph_.mutable_node()->rbegin()->set_output(0, "output");
  }

 private:
  proto::GraphProto& graph_;
  GraphWriter out_;
  DType reals_;
  std::unordered_map<const void*, std::string> names_;
};

}  // namespace

proto::ModelProto trace(const nn::Layer& model, const Shape& example) {
  constexpr Index kIrVersion = 10;  // That of opset 21.
  const std::vector<nn::NamedVar> state = model.state();
  const bool is_f64 =
      std::ranges::any_of(state, [](auto& entry) { return entry.var.dtype() == DType::f64; });
  Shape shape{kTracedBatch};
  for (const Index extent : example) shape.push_back(extent);
  const Var x = input(shape, is_f64 ? DType::f64 : DType::f32);
  const Var y = model(x);
  const std::vector<Var> order = operands_first(y);
  check_exporters(order);
  Shape doubled = shape;
  doubled[0] *= 2;
  check_numbers(order, operands_first(model(input(doubled, x.dtype()))));

  proto::ModelProto traced;
  traced.set_ir_version(kIrVersion);
  traced.add_opset_import()->set_version(kExportedOpset);
  traced.set_producer_name("gradine");
  traced.set_producer_version(info().version);
  proto::GraphProto& graph = *traced.mutable_graph();
  graph.set_name("model");
  declare(*graph.add_input(), "input", shape, x.dtype());
  declare(*graph.add_output(), "output", y.shape(), is_floating(y.dtype()) ? x.dtype() : y.dtype());
  Tracer tracer(graph, state, x);
  std::string last;
  for (const Var& var : order) last = tracer.write(var);
  tracer.finish(last);
  return traced;
}

}  // namespace gradine::io::onnx
