#include "runtime/signature.h"

#include "core/geometry.h"
#include "core/memory.h"
#include "runtime/custom_record.h"
#include "runtime/limits.h"
#include "runtime/placement.h"

namespace gradine {
namespace {

void check_port(const Port& port, const Spec& spec) {
  require(spec || port.optional, "{} is missing", port.name);
  if (!spec) return;
  require_back_end(spec.device());
  require_addressable(port.name, spec);
  require(port.holds != Port::Holds::reals || is_floating(spec.dtype()),
          "{} is {}, expected f32, f64, f16 or bf16", port.name, spec.dtype());
  require(port.holds != Port::Holds::integers || is_integer(spec.dtype()),
          "{} is {}, expected an integer type", port.name, spec.dtype());
  require(port.holds != Port::Holds::booleans || spec.dtype() == DType::boolean,
          "{} is {}, expected bool", port.name, spec.dtype());
}

std::any checked_options(const Operator& op, const std::any& given) {
  std::any defaults = op.default_options();
  if (!given.has_value()) return defaults;
  require(given.type() == defaults.type() || given.type() == typeid(CustomRecord),
          "the options are another operator's");
  return given;
}

Signature checked_signature(const Operator& op, const Problem& problem, Precision precision) {
  require(op.variadic || problem.inputs.size() <= op.inputs.size(), "got {} inputs, expected {}",
          problem.inputs.size(), op.inputs.size());
  require(problem.outputs.size() <= op.outputs.size(), "got {} outputs, expected {}",
          problem.outputs.size(), op.outputs.size());

  Inference call(problem.outputs);
  call.op = &op;
  call.precision = precision;
  call.any_options = checked_options(op, problem.options);
  call.inputs = problem.inputs;
  call.inputs.resize(std::max(problem.inputs.size(), op.inputs.size()));
  call.outputs.resize(op.outputs.size());
  call.accumulates.resize(op.outputs.size());
  for (std::size_t i = 0; i < call.inputs.size(); ++i) check_port(op.input(i), call.inputs[i]);

  op.infer(call);

  for (std::size_t i = 0; i < op.outputs.size(); ++i) {
    const Port& port = op.outputs[i];
    const Spec& spec = call.outputs[i];
    require(spec || !call.wants(i), "{} was asked for, but this problem has none", port.name);
    check_port(port, spec);
    require(!overlaps_itself(spec), "{} is an output, but its elements overlap: strides {} for {}",
            port.name, spec.strides(), spec.shape());
    require(!call.accumulates[i] || is_floating(spec.dtype()),
            "{} is {}, but only floating types accumulate", port.name, spec.dtype());
  }
  check_placement(call);
  return std::move(static_cast<Signature&>(call));
}

Layout layout_for(const Shape& shape, const Spec& like) {
  return like.rank() == shape.size() ? like.layout().dense() : Layout();
}

}  // namespace

DType Signature::compute_type() const {
  const auto has_f64 = [](const std::vector<Spec>& specs) {
    return std::ranges::count(specs, DType::f64, &Spec::dtype) > 0;
  };
  return has_f64(inputs) || has_f64(outputs) ? DType::f64 : DType::f32;
}

Signature resolve(const Problem& problem, Precision precision) {
  return resolve(find_operator(problem.op, problem.options), problem, precision);
}

Signature resolve(const Operator& op, const Problem& problem, Precision precision) {
  try {
    return checked_signature(op, problem, precision);
  } catch (const InvalidArgument& error) {
    fail("{}: {}", op.name, error.what());
  } catch (const Unsupported& error) {
    fail<Unsupported>("{}: {}", op.name, error.what());
  }
}

std::string to_string(const Signature& signature) {
  const Operator& op = *signature.op;
  std::string result(op.name);
  for (std::size_t i = 0; i < signature.inputs.size(); ++i) {
    if (signature.inputs[i]) result += text(" {}={}", op.input(i).name, signature.inputs[i]);
  }
  for (std::size_t i = 0; i < signature.outputs.size(); ++i) {
    if (!signature.outputs[i]) continue;
    result += text(" {}{}={}", op.outputs[i].name, signature.accumulates[i] ? "+" : "",
                   signature.outputs[i]);
  }
  for (const Option& option : op.options) {
    const std::string value = option.print(signature.any_options);
    if (value != option.print(option.defaults())) result += text(" {}={}", option.name, value);
  }
  if (signature.precision != Precision::normal) {
    result += text(" precision={}", signature.precision);
  }
  return result;
}

const Output& Inference::request(std::size_t output) const {
  static const Output nothing;
  return output < requests_.size() ? requests_[output] : nothing;
}

bool Inference::wants(std::size_t output) const {
  return request(output).wanted || !op->outputs[output].optional;
}

const Shape& Inference::given_shape(std::size_t output) const {
  if (const std::optional<Shape>& shape = request(output).shape) return *shape;
  fail("the inputs do not determine the shape of {}: pass a tensor or a shape for it",
       op->outputs[output].name);
}

void Inference::expect_shape(std::size_t input, const Shape& shape) const {
  require(!inputs[input] || inputs[input].shape() == shape, "{} has shape {}, expected {}",
          op->input(input).name, inputs[input].shape(), shape);
}

void Inference::expect_rank(std::size_t input, int lowest, int highest) const {
  const Spec& spec = inputs[input];
  if (!spec || (spec.rank() >= lowest && spec.rank() <= highest)) return;
  fail("{} has shape {}, expected {} axes", op->input(input).name, spec.shape(),
       lowest == highest ? text("{}", lowest) : text("{} to {}", lowest, highest));
}

DType Inference::stored(DType dtype) const {
  if (!is_floating(dtype)) return dtype;
  if (precision == Precision::f16) return DType::f16;
  return precision == Precision::bf16 ? DType::bf16 : dtype;
}

void Inference::deduce(std::size_t output, const Shape& shape, DType dtype, const Layout& layout) {
  if (!wants(output)) return;
  const Output& given = request(output);
  require(given.shape.value_or(shape) == shape, "{} has shape {}, expected {}",
          op->outputs[output].name, given.shape.value_or(shape), shape);
  outputs[output] = Spec(shape, given.dtype.value_or(dtype), given.layout.value_or(layout),
                         given.device.value_or(inputs.front().device()));
  accumulates[output] = given.accumulate;
}

void Inference::deduce_like(std::size_t output, const Shape& shape, const Spec& like) {
  deduce(output, shape, stored(like.dtype()), layout_for(shape, like));
}

void Inference::deduce_moved(std::size_t output, const Shape& shape, const Spec& like) {
  deduce(output, shape, like.dtype(), layout_for(shape, like));
}

}  // namespace gradine
