// From a layer's expression to an ONNX model.
#include <bit>
#include <ranges>
#include <set>

#include "io/onnx/exporter.h"
#include "io/onnx/initializers.h"

namespace gradine::io::onnx {
namespace {

const Exporters& all_exporters() {
  static const Exporters all = [] {
    Exporters joined = element_exporters();
    joined.merge(detection_exporters());
    joined.merge(layer_exporters());
    joined.merge(selection_exporters());
    return joined;
  }();
  return all;
}

/// The names of the results of each operation that has been written.
using Written = std::unordered_map<const void*, std::vector<std::string>>;

/// The expressions behind `roots` that are not `written`, operands first. No recursion, however
/// deep the model.
std::vector<Var> operands_first(const std::vector<Var>& roots, const Written& written = {}) {
  std::vector<Var> order;
  std::unordered_set<const void*> seen;
  std::vector<std::pair<Var, bool>> stack;
  for (const Var& root : roots | std::views::reverse) stack.emplace_back(root, false);
  while (!stack.empty()) {
    const auto [var, is_ready] = stack.back();
    stack.pop_back();
    const Operation operation = operation_of(var);
    if (written.contains(operation.id)) continue;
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

/// "input", "input1"...
std::string numbered_name(const std::string& stem, std::size_t number) {
  return number == 0 ? stem : stem + std::to_string(number);
}

class Tracer {
 public:
  /// The graph has its inputs and outputs.
  Tracer(proto::GraphProto& graph, const nn::Layer& model, const std::vector<Var>& xs)
      : graph_(graph), out_(graph, ends_of(graph)), reals_(xs[0].dtype()) {
    for (int i = 0; i < graph.input_size(); ++i)
      written_[operation_of(xs[i]).id] = {graph.input(i).name()};
    for (const auto& [name, var] : model.state())
      state_.emplace(operation_of(var).id, out_.fresh(name));
    for (const Var& var : model.parameters()) trained_.insert(operation_of(var).id);
  }

  /// Writes all that it needs, and returns the name of its value.
  std::string write(const Var& root) {
    // A new expression must not get the id of one that has been written.
    kept_.push_back(root);
    for (const Var& var : operands_first({root}, written_)) {
      std::vector<std::string> names;
      const std::string first = add(var, names);
      names.insert(names.begin(), first);
      written_[operation_of(var).id] = std::move(names);
    }
    return name_of(root);
  }

  /// Gives the values their names as outputs.
  void finish(const std::vector<std::string>& values) {
    for (int i = 0; i < graph_.output_size(); ++i) {
      const bool is_newest = values.size() == 1 && graph_.node_size() > 0 &&
                             graph_.node().rbegin()->output(0) == values[i];
      if (!is_newest) out_.node("Identity", {values[i]});
      graph_.mutable_node()->rbegin()->set_output(0, graph_.output(i).name());
    }
  }

  Index opset() const { return opset_; }

 private:
  static Names ends_of(const proto::GraphProto& graph) {
    Names names = value_names(graph);
    for (const proto::ValueInfoProto& output : graph.output()) names.insert(output.name());
    return names;
  }

  std::string name_of(const Var& var) const {
    const Operation operation = operation_of(var);
    const std::vector<std::string>& names = written_.at(operation.id);
    expect<Unsupported>(operation.output < names.size(),
                        "only the first output of {} can be exported", operation.op);
    return names[operation.output];
  }

  /// Returns the name of the first result of an operation whose operands have been written.
  std::string add(const Var& var, std::vector<std::string>& further) {
    const Operation operation = operation_of(var);
    const DType dtype = written_type(var.dtype(), reals_);
    expect<Unsupported>(operation.op != "input", "it reads an input other than its argument");
    if (operation.op == "constant") {
      expect<Unsupported>(std::ranges::none_of(var.shape(), grows_with_batch),
                          "it has a constant whose shape depends on the batch size");
      return out_.literal(
          ops::reorder(var.storage(), Spec(var.shape(), dtype), {.device = var.spec().device()}));
    }
    if (operation.op == "parameter") {
      proto::TensorProto& tensor = *graph_.add_initializer();
      tensor.set_name(state_.contains(operation.id) ? state_[operation.id]
                                                    : out_.fresh("parameter"));
      if (state_.contains(operation.id)) {
        tensor.set_doc_string(trained_.contains(operation.id) ? kParameterMark : kBufferMark);
      }
      tensor.set_data_type(to_onnx_type(dtype));
      encode(var.storage(), tensor);
      return tensor.name();
    }
    const auto write_more = [this](const Var& y) { return write(y); };
    Step step{out_, operation, {}, var.shape(), reals_, dtype, write_more, further, opset_};
    for (const Var& operand : operation.operands)
      step.in.push_back(operand ? name_of(operand) : "");
    return within(std::string(operation.op), [&] {
      expect<Unsupported>(var.dtype() != DType::u8, "it gives u8, which cannot be exported");
      return all_exporters().at(operation.op)(step);
    });
  }

  proto::GraphProto& graph_;
  GraphWriter out_;
  DType reals_;
  Index opset_ = kExportedOpset;
  std::unordered_map<const void*, std::string> state_;
  std::unordered_set<const void*> trained_;
  Written written_;
  std::vector<Var> kept_;
};

}  // namespace

proto::ModelProto trace(const nn::Layer& model, const Results& results,
                        const std::vector<Shape>& examples, DType reals) {
  const auto batches_of = [&](Index batch) {
    std::vector<Var> xs;
    for (const Shape& example : examples) {
      Shape shape{batch};
      for (const Index extent : example) shape.push_back(extent);
      xs.push_back(input(shape, reals));
    }
    return xs;
  };
  const std::vector<Var> xs = batches_of(kTracedBatch);
  const std::vector<Var> ys = results(xs);
  const std::vector<Var> order = operands_first(ys);
  check_exporters(order);
  check_numbers(order, operands_first(results(batches_of(2 * kTracedBatch))));

  proto::ModelProto traced;
  traced.set_producer_name("gradine");
  traced.set_producer_version(info().version);
  proto::GraphProto& graph = *traced.mutable_graph();
  graph.set_name("model");
  for (std::size_t i = 0; i < xs.size(); ++i)
    declare(*graph.add_input(), numbered_name("input", i), xs[i].shape(), reals);
  for (std::size_t i = 0; i < ys.size(); ++i)
    declare(*graph.add_output(), numbered_name("output", i), ys[i].shape(),
            written_type(ys[i].dtype(), reals));
  Tracer tracer(graph, model, xs);
  std::vector<std::string> values(ys.size());
  std::ranges::transform(ys, values.begin(), [&](const Var& y) { return tracer.write(y); });
  tracer.finish(values);
  traced.add_opset_import()->set_version(tracer.opset());
  // The versions that came with those opsets.
  traced.set_ir_version(tracer.opset() == kExportedOpset ? 10 : 11);
  return traced;
}

}  // namespace gradine::io::onnx
