#include "check/sample.h"

#include "core/device.h"
#include "core/element.h"
#include "core/random.h"
#include "platform/limits.h"

namespace gradine::check {
namespace {

/// Makes the array hold what a tensor of this spec would: rounded, and repeated at zero strides.
void make_storable(const Spec& spec, const Array& array) {
  if (spec.count() == 0) return;
  const Tensor tensor = Tensor::empty(on_device(spec, Device::cpu));
  write_values(spec, array.values.data(), tensor.mutable_data());
  read_values(spec, tensor.data(), array.values.data());
}

}  // namespace

void require_memory(const Signature& signature, int copies) {
  double bytes = 0;
  for (const std::vector<Spec>* const specs : {&signature.inputs, &signature.outputs}) {
    for (const Spec& spec : *specs) bytes += 8.0 * spec.count() + 1.0 * copies * spec.size_bytes();
  }
  const Index limit = platform::memory_limit_for(bytes);
  require<OutOfMemory>(bytes <= limit,
                       "out of memory: {} needs at least {:.0f} bytes, and the process may have {}",
                       signature, bytes, limit);
}

void require_outputs(const Signature& signature) {
  require(std::ranges::any_of(signature.outputs, [](const Spec& spec) { return bool(spec); }),
          "{}: the problem has no output; name one, as in '{}=auto'", signature.op->name,
          signature.op->outputs.front().name);
}

void sample_inputs(const Case& what, Index draw, const Arrays& arrays) {
  const Signature& signature = arrays.signature;
  const Operator& op = *signature.op;
  for (const auto& [name, generator] : what.generators) {
    require(std::ranges::count(op.inputs, name, &Port::name) > 0,
            "{}: a generator is given for '{}', which is no input", op.name, name);
  }

  Random random(what.seed, draw);
  for (std::size_t i = 0; i < arrays.inputs.size(); ++i) {
    const auto given = what.generators.find(std::string(op.input(i).name));
    const Generator generator =
        given != what.generators.end() ? given->second : Generator::parse(op.input(i).data);
    generator.fill(arrays.inputs[i].values, arrays.inputs[i].shape, random.bits());
    make_storable(signature.inputs[i], arrays.inputs[i]);
  }
  if (!op.make_valid) return;
  op.make_valid(arrays, random);
  for (std::size_t i = 0; i < arrays.inputs.size(); ++i) {
    make_storable(signature.inputs[i], arrays.inputs[i]);
  }
}

std::vector<Tensor> sample_tensors(const Case& what, const Signature& signature) {
  require_memory(signature, 1);
  const Arrays arrays(signature);
  sample_inputs(what, 0, arrays);
  std::vector<Tensor> tensors(arrays.inputs.size());
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    if (!arrays.inputs[i]) continue;
    tensors[i] = Tensor::zeros(on_device(signature.inputs[i], Device::cpu));
    write_values(tensors[i], arrays.inputs[i].values.data(), tensors[i].mutable_data());
  }
  return tensors;
}

}  // namespace gradine::check
