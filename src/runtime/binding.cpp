#include "runtime/binding.h"

#include "core/geometry.h"

namespace gradine {
namespace {

template <class NameOf>
void check_specs(std::string_view op, const std::vector<Spec>& planned,
                 std::span<const Tensor> given, const NameOf& name_of_port) {
  static const Spec left_out;
  require(given.size() <= planned.size(), "{}: got {} tensors where the plan has {}", op,
          given.size(), planned.size());
  for (std::size_t i = 0; i < planned.size(); ++i) {
    const Spec& spec = i < given.size() ? given[i].spec() : left_out;
    require(spec == planned[i], "{}: {} is {}, but the plan is for {}", op, name_of_port(i), spec,
            planned[i]);
  }
}

bool touches(const Tensor& tensor, std::span<const std::byte> scratch) {
  if (tensor.count() == 0 || scratch.empty()) return false;
  const std::byte* const begin = static_cast<const std::byte*>(tensor.data()) +
                                 lowest_offset(tensor) * size_of(tensor.dtype());
  const std::less<> before;
  return before(begin, std::to_address(scratch.end())) &&
         before(scratch.data(), begin + tensor.size_bytes());
}

}  // namespace

void check_binding(const Signature& signature, std::span<const Tensor> inputs,
                   std::span<const Tensor> outputs, std::span<const std::byte> scratch) {
  const Operator& op = *signature.op;
  check_specs(op.name, signature.inputs, inputs, [&](std::size_t i) { return op.input(i).name; });
  check_specs(op.name, signature.outputs, outputs,
              [&](std::size_t i) { return op.outputs[i].name; });

  for (std::size_t i = 0; i < inputs.size(); ++i) {
    require(!touches(inputs[i], scratch), "{}: the scratch overlaps {}", op.name, op.input(i).name);
  }
  for (std::size_t o = 0; o < outputs.size(); ++o) {
    const Tensor& output = outputs[o];
    const Port& port = op.outputs[o];
    if (!output) continue;
    require(output.writable(), "{}: {} is an output, but wraps const memory", op.name, port.name);
    require(!touches(output, scratch), "{}: the scratch overlaps {}", op.name, port.name);
    for (std::size_t other = 0; other < o; ++other) {
      require(!overlap(output, outputs[other]), "{}: the outputs {} and {} overlap", op.name,
              op.outputs[other].name, port.name);
    }
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const bool may_replace = op.traits.in_place || port.advances == static_cast<int>(i);
      const bool same = output.data() == inputs[i].data() && output.spec() == inputs[i].spec();
      require((may_replace && same) || !overlap(output, inputs[i]),
              "{}: the output {} overlaps the input {}{}", op.name, port.name, op.input(i).name,
              may_replace ? " without being the same tensor" : "");
    }
  }
}

}  // namespace gradine
