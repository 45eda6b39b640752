// A kernel against the reference.
#include <gradine/check.h>

#include "check/distance.h"
#include "check/guarded.h"
#include "check/sample.h"
#include "core/element.h"
#include "core/parallel.h"
#include "ops/placement.h"

namespace gradine::check {
namespace {

double error_bound(DType dtype, Precision precision) {
  switch (dtype) {
    case DType::f64: return 1e-12;
    case DType::f32: return precision == Precision::high ? 5e-6 : 2e-5;
    case DType::f16: return 1e-3;
    case DType::bf16: return 8e-3;
    default: return 0;
  }
}

/// An output of few elements may be near zero by chance, while its error goes with the size of
/// its terms. Over several draws, its RMS value is the root sum of squares of those terms.
Index draws_for(const Signature& signature) {
  constexpr Index kEnoughElements = 16;
  Index draws = 1;
  for (const Spec& spec : signature.outputs) {
    if (spec.count() > 0) draws = std::max(draws, ceil_div(kEnoughElements, spec.count()));
  }
  return draws;
}

/// A kernel, and how it gets tensors that are on a GPU.
struct Subject {
  Kernel kernel;
  Context context{};
  bool aligned = false;

  void run(std::vector<Guarded>& inputs, std::vector<Guarded>& outputs) const {
    kernel(lend(inputs), lend(outputs));
    for (Guarded& each : inputs) each.take_back(context);
    for (Guarded& each : outputs) each.take_back(context);
  }

  std::vector<Tensor> lend(std::vector<Guarded>& guarded) const {
    std::vector<Tensor> tensors;
    tensors.reserve(guarded.size());
    for (Guarded& each : guarded) tensors.push_back(each.lend(context, aligned));
    return tensors;
  }
};

/// One draw: its inputs, the reference's outputs, and what accumulated outputs start as.
class Trial {
 public:
  Trial(const Case& what, const Signature& signature, Index draw)
      : signature_(signature), arrays_(signature) {
    sample_inputs(what, draw, arrays_);
    for (const Array& output : arrays_.outputs) std::ranges::fill(output.values, 0);
    signature.op->reference(arrays_);
    for (std::size_t i = 0; i < arrays_.outputs.size(); ++i) {
      const Array& expected = arrays_.outputs[i];
      std::vector<double>& start =
          starts_.emplace_back(signature.accumulates[i] ? expected.count() : 0);
      small_integers(1).fill(start, expected.shape, draw);
      for (Index j = 0; j < std::ssize(start); ++j) expected[j] += start[j];
    }
  }

  /// Returns the outputs. What the kernel did wrong, other than their values, goes to `failure`.
  std::vector<Guarded> run(const Subject& subject, std::string& failure) const {
    std::vector<Guarded> inputs;
    std::vector<std::vector<std::byte>> pristine(arrays_.inputs.size());
    for (std::size_t i = 0; i < arrays_.inputs.size(); ++i) {
      pristine[i] = inputs.emplace_back(signature_.inputs[i], arrays_.inputs[i].values).bytes();
    }
    std::vector<Guarded> outputs;
    outputs.reserve(starts_.size());
    for (std::size_t i = 0; i < starts_.size(); ++i) {
      outputs.emplace_back(signature_.outputs[i], starts_[i]);
    }

    const Index references = reference_runs();
    subject.run(inputs, outputs);
    if (reference_runs() != references)
      failure = "it is the reference itself, which proves nothing";

    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i].bytes() == pristine[i]) continue;
      failure = text("the input {} was written", signature_.op->input(i).name);
    }
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const std::string_view damage = outputs[i].damage();
      if (!damage.empty()) failure = text("{}: {}", signature_.op->outputs[i].name, damage);
    }
    return outputs;
  }

  void measure(std::size_t output, const Tensor& result, bool exact, Distance& distance) const {
    const Array& expected = arrays_.outputs[output];
    const std::vector<double> got = result.values();
    with_type(result.dtype(), [&]<class T>(T) {
      for (Index i = 0; i < expected.count(); ++i) {
        const double rounded = to_double(from_double<T>(expected[i]));
        const bool must_round = exact || std::is_integral_v<T> || std::isinf(rounded);
        distance.add(got[i], must_round ? rounded : expected[i], expected.shape, i);
      }
    });
  }

 private:
  const Signature& signature_;
  Arrays arrays_;
  std::vector<std::vector<double>> starts_;
};

/// Compares `first` with the reference, and `twin`, if there is one, with `first` bit for bit.
Report compare_subjects(const Case& what, const Subject& first, const Subject& twin) {
  const Signature signature = resolve(what.problem, what.precision);
  const std::vector<Port>& ports = signature.op->outputs;
  Report report;
  report.problem = what.to_string();
  std::vector<Distance> distances(ports.size());

  for (Index draw = 0; draw < draws_for(signature) && report; ++draw) {
    const Trial trial(what, signature, draw);
    const std::vector<Guarded> results = trial.run(first, report.failure);
    const std::vector<Guarded> twins =
        twin.kernel && draw == 0 ? trial.run(twin, report.failure) : results;
    for (std::size_t i = 0; i < ports.size(); ++i) {
      trial.measure(i, results[i].tensor(), what.exact, distances[i]);
      if (report && results[i].bytes() != twins[i].bytes()) {
        report.failure = text(
            "{} has other bits {}", ports[i].name,
            device_of(signature) == Device::cpu ? "at another thread count" : "in a second run");
      }
    }
  }
  for (std::size_t i = 0; i < ports.size(); ++i) {
    if (!signature.outputs[i]) continue;
    const double bound = error_bound(signature.outputs[i].dtype(), what.precision);
    distances[i].judge(ports[i].name, what.exact ? 0 : bound, report);
  }
  return report;
}

/// Runs the plan on poisoned scratch with guards.
Kernel as_kernel(const Plan& plan, Device device, const Context& context, bool& overran) {
  return [=, &overran](std::span<const Tensor> inputs, std::span<const Tensor> outputs) {
    Guarded scratch(Spec({static_cast<Index>(plan.scratch_bytes())}, DType::u8, {}, device));
    const auto* const begin = static_cast<const std::byte*>(scratch.tensor().data());
    const std::span<const std::byte> all = scratch.bytes();
    const auto guards = [&] {
      std::vector<std::byte> bytes(all.data(), begin);
      bytes.insert(bytes.end(), all.begin() + std::ssize(bytes) + scratch.tensor().count(),
                   all.end());
      return bytes;
    };
    const std::vector<std::byte> before = guards();
    void* const lent = scratch.lend(context, false).mutable_data();
    plan.run(inputs, outputs, {static_cast<std::byte*>(lent), plan.scratch_bytes()});
    scratch.take_back(context);
    overran = overran || guards() != before;
  };
}

}  // namespace

Report compare(const Case& what, const Kernel& kernel) {
  return compare_subjects(what, {kernel}, {});
}

Report compare(const Case& what, const Context& context) {
  Case there = what;
  there.problem = placed(what.problem, context);
  const Device device = device_of(resolve(there.problem, what.precision));
  Context own = context;
  own.precision = what.precision;
  const Plan plan(there.problem, own, what.implementation);
  own.threads = thread_count(own) == 1 ? 3 : 1;
  const Plan twin(there.problem, own, what.implementation);

  bool overran = false;
  Report report = compare_subjects(there, {as_kernel(plan, device, own, overran), own},
                                   {as_kernel(twin, device, own, overran), own, true});
  report.implementation = plan.implementation();
  if (overran) report.failure = "memory outside the scratch was written";
  return report;
}

}  // namespace gradine::check
