// A kernel against the reference.
#include <gradine/check.h>

#include "check/distance.h"
#include "check/error_scales.h"
#include "check/guarded.h"
#include "check/sample.h"
#include "core/element.h"
#include "core/parallel.h"
#include "runtime/placement.h"

namespace gradine::check {
namespace {

/// Whether an f32 result may come from scaled 16-bit integers, or from TF32.
bool is_coarse(const Signature& call) {
  if (call.precision == Precision::fast) return true;
  return may_scale(call.precision) && call.op->flops != nullptr &&
         size_of(call.inputs[0].dtype()) == 2;
}

double error_bound(DType dtype, const Case& what, const Signature& call) {
  if (what.exact) return 0;
  switch (dtype) {
    case DType::f64: return 1e-12;
    case DType::f32:
      if (what.precision == Precision::high) return 5e-6;
      return what.local || is_coarse(call) ? 5e-4 : 2e-5;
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

/// What is checked: a caller's kernel, or else one of the library's plans.
struct Subject {
  Kernel kernel{};
  std::optional<Plan> plan{};
  /// For tensors on a GPU, as in `Guarded::lend`.
  Context context{};
  bool aligned = false;

  /// A plan gets poisoned scratch with guards. Returns false if it wrote to those.
  bool run(std::vector<Guarded>& inputs, std::vector<Guarded>& outputs) const {
    const std::size_t bytes = plan ? plan->scratch_bytes() : 0;
    Guarded scratch(plan ? Spec({static_cast<Index>(bytes)}, DType::u8, {}, plan->device())
                         : Spec());
    if (plan) {
      auto* const lent = static_cast<std::byte*>(scratch.lend(context, false).mutable_data());
      scratch.fence();
      plan->run(lend(inputs), lend(outputs), {lent, bytes});
    } else {
      kernel(lend(inputs), lend(outputs));
    }
    scratch.take_back(context);
    for (Guarded& each : inputs) each.take_back(context);
    for (Guarded& each : outputs) each.take_back(context);
    return scratch.damage().empty();
  }

  std::vector<Tensor> lend(std::vector<Guarded>& guarded) const {
    std::vector<Tensor> tensors;
    tensors.reserve(guarded.size());
    for (Guarded& each : guarded) {
      tensors.push_back(each.lend(context, aligned));
      // A caller's kernel that strays gets a report, where a sanitizer would end the process.
      if (plan) each.fence();
    }
    return tensors;
  }
};

/// One draw: its inputs, the reference's outputs, and what accumulated outputs start as.
class Trial {
 public:
  Trial(const Case& what, const Signature& signature, Index draw)
      : signature_(signature), arrays_(signature), may_lose_infinity_(may_scale(what.precision)) {
    sample_inputs(what, draw, arrays_);
    for (const Array& output : arrays_.outputs) std::ranges::fill(output.values, 0);
    if (what.local) scales_ = error_scales(arrays_);
    signature.op->reference(arrays_);
    for (std::size_t i = 0; i < arrays_.outputs.size(); ++i) {
      const Array& expected = arrays_.outputs[i];
      std::vector<double>& start =
          starts_.emplace_back(signature.accumulates[i] ? expected.count() : 0);
      small_integers(1).fill(start, expected.shape, draw);
      for (Index j = 0; j < std::ssize(start); ++j) {
        expected[j] += start[j];
        if (what.local) scales_[i][j] += std::abs(start[j]);
      }
    }
  }

  /// Returns the outputs. What the kernel did wrong, other than their values, goes to `failure`.
  std::vector<Guarded> run(const Subject& subject, std::string& failure) const {
    std::vector<Guarded> inputs;
    std::vector<Guarded::Bytes> pristine(arrays_.inputs.size());
    for (std::size_t i = 0; i < arrays_.inputs.size(); ++i) {
      pristine[i] = inputs.emplace_back(signature_.inputs[i], arrays_.inputs[i].values).bytes();
    }
    std::vector<Guarded> outputs;
    outputs.reserve(starts_.size());
    for (std::size_t i = 0; i < starts_.size(); ++i) {
      outputs.emplace_back(signature_.outputs[i], starts_[i]);
    }

    const Index references = reference_runs();
    const bool scratch_is_intact = subject.run(inputs, outputs);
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
    if (!scratch_is_intact) failure = "memory outside the scratch was written";
    return outputs;
  }

  void measure(std::size_t output, const Tensor& result, bool exact, Distance& distance) const {
    const Array& expected = arrays_.outputs[output];
    const std::vector<double> got = result.values();
    with_type(result.dtype(), [&]<class T>(T) {
      for (Index i = 0; i < expected.count(); ++i) {
        const double rounded = to_double(from_double<T>(expected[i]));
        const bool must_round = exact || !is_floating(result.dtype()) || std::isinf(rounded);
        std::optional<double> terms;
        if (!scales_.empty()) terms = std::abs(scales_[output][i]);
        // Near zero, the type's spacing can exceed any share of an element's terms.
        const bool is_nearest = terms && got[i] == rounded;
        double wanted = must_round || is_nearest ? rounded : expected[i];
        if (may_lose_infinity_ && std::isinf(expected[i]) && std::isnan(got[i])) wanted = got[i];
        distance.add(got[i], wanted, expected.shape, i, terms);
      }
    });
  }

 private:
  const Signature& signature_;
  Arrays arrays_;
  /// A scaled product makes NaN of an infinite term.
  bool may_lose_infinity_;
  /// Only a local case has them.
  std::vector<std::vector<double>> scales_;
  std::vector<std::vector<double>> starts_;
};

/// The check of one implementation over all draws. `first` is compared with the reference, and
/// `twin`, the same at another thread count, with `first` bit for bit. A caller's kernel has none.
struct Contestant {
  Subject first;
  Subject twin{};
  Report report{};
  std::vector<Distance> distances{};

  void enter(const Trial& trial, const Signature& signature, bool exact) {
    const std::vector<Guarded> results = trial.run(first, report.failure);
    const std::vector<Guarded> twins =
        twin.plan && distances.empty() ? trial.run(twin, report.failure) : results;
    distances.resize(results.size());
    for (std::size_t i = 0; i < results.size(); ++i) {
      trial.measure(i, results[i].tensor(), exact, distances[i]);
      if (report && results[i].bytes() != twins[i].bytes()) {
        report.failure = text(
            "{} has other bits {}", signature.op->outputs[i].name,
            device_of(signature) == Device::cpu ? "at another thread count" : "in a second run");
      }
    }
  }

  Report verdict(const Case& what, const Signature& signature) {
    for (std::size_t i = 0; i < distances.size(); ++i) {
      if (!signature.outputs[i]) continue;
      const double bound = error_bound(signature.outputs[i].dtype(), what, signature);
      distances[i].judge(signature.op->outputs[i].name, bound, report);
    }
    return report;
  }
};

/// All meet the same draws, so the reference runs once for each.
std::vector<Report> judge_all(const Case& what, std::vector<Contestant> contestants) {
  const Signature signature = resolve(what.problem, what.precision);
  require_outputs(signature);
  require_memory(signature, what.local ? 5 : 3);
  for (Index draw = 0; draw < draws_for(signature); ++draw) {
    const Trial trial(what, signature, draw);
    for (Contestant& each : contestants) {
      if (each.report) each.enter(trial, signature, what.exact);
    }
  }
  std::vector<Report> reports;
  reports.reserve(contestants.size());
  for (Contestant& each : contestants) reports.push_back(each.verdict(what, signature));
  return reports;
}

/// Compares the implementations that go by these names.
std::vector<Report> compare_named(Case what, const std::vector<std::string>& names,
                                  Context context) {
  what.problem = placed(what.problem, context);
  context.precision = what.precision;
  Context other = context;
  other.threads = thread_count(context) == 1 ? 3 : 1;

  std::vector<Contestant> contestants;
  for (const std::string& name : names) {
    what.implementation = name;
    const Plan plan(what.problem, context, name);
    const Plan twin(what.problem, other, name);
    contestants.push_back({.first = {.plan = plan, .context = other},
                           .twin = {.plan = twin, .context = other, .aligned = true},
                           .report = {what.to_string(), plan.implementation(), {}}});
  }
  return judge_all(what, std::move(contestants));
}

}  // namespace

Report compare(const Case& what, const Kernel& kernel) {
  return judge_all(what, {{.first = {.kernel = kernel}, .report = {what.to_string(), {}, {}}}})
      .front();
}

Report compare(const Case& what, const Context& context) {
  return compare_named(what, {what.implementation}, context).front();
}

std::vector<Report> compare_all(const Case& what, const Context& context) {
  Context own = context;
  own.precision = what.precision;
  std::vector<std::string> names;
  for (const Candidate& candidate : implementations(what.problem, own)) {
    if (candidate.name != "reference" && candidate.declined.empty())
      names.push_back(candidate.name);
  }
  return compare_named(what, names, context);
}

}  // namespace gradine::check
