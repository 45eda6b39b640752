#include <gradine/ops/layout.h>
#include <gradine/ops/softmax.h>
#include <gradine/trainer.h>

#include <cmath>
#include <numeric>

#include "train/loader.h"
#include "train/losses.h"

namespace gradine {
namespace {

/// Up to `batch` examples in their own order, as they are.
std::vector<Draw> draws_from(Index first, Index batch, Index size) {
  std::vector<Draw> draws;
  for (Index i = first; i < std::min(first + batch, size); ++i) draws.push_back({i});
  return draws;
}

/// Runs the expressions `build(inputs)` on each batch with the model in evaluation mode, and then
/// calls `visit(program, inputs)`.
template <class Build, class Visit>
void run_over(nn::Layer& model, TensorDataset data, Index batch, const Context& context,
              const Build& build, const Visit& visit) {
  require(batch >= 1, "the batch is {}, expected 1 or more", batch);
  const Index size = data.size;
  batch = std::min(batch, size);
  const nn::EvaluationMode mode(model);
  const Scope scope(context);
  Loader loader(std::move(data), batch, context);
  std::optional<Program> program(build(loader.inputs()));
  for (Index first = 0; first < size; first += batch) {
    loader.load(draws_from(first, batch, size));
    loader.expect(draws_from(first + batch, batch, size));
    // A layer may have built the batch size into its expression, so a short batch gets its own.
    if (first + batch > size) program.emplace(build(loader.inputs()));
    program->run();
    visit(*program, loader.inputs());
  }
}

}  // namespace

Metrics evaluate(nn::Layer& model, const Dataset& data, Index batch, const Context& context,
                 const Loss& loss) {
  Metrics sums;
  std::optional<Index> outputs;
  const auto build = [&](const std::vector<Var>& inputs) {
    const Var logits = logits_of(model, inputs[0], data.classes);
    require(outputs.value_or(logits.shape()[1]) == logits.shape()[1],
            "the number of the model's outputs depends on the batch size");
    outputs = logits.shape()[1];
    sums.examples.resize(*outputs);
    sums.correct.resize(*outputs);
    return std::vector{logits,
                       loss ? sum(loss(logits, inputs[1]))
                            : cross_entropy(logits, inputs[1], {.reduction = LossReduction::sum})};
  };
  const auto count = [&](const Program& program, const std::vector<Var>& inputs) {
    const Index classes = *outputs;
    sums.loss += program.output(1).values()[0];
    const std::vector<double> scores = program.output(0).values();
    for (auto row = scores.begin(); const Index label : inputs[1].read<Index>()) {
      require(label >= 0 && label < classes, "a label is {}, expected 0 to {}", label, classes - 1);
      ++sums.examples[label];
      const bool has_nan = std::any_of(row, row + classes, [](double x) { return std::isnan(x); });
      if (!has_nan && std::max_element(row, row + classes) == row + label) ++sums.correct[label];
      row += classes;
    }
  };
  run_over(model, loadable(data), batch, context, build, count);
  sums.accuracy = std::accumulate(sums.correct.begin(), sums.correct.end(), 0.0) / data.size;
  sums.loss /= data.size;
  return sums;
}

double evaluate(nn::Layer& model, const BatchLoss& loss, const TensorDataset& data, Index batch,
                const Context& context) {
  double total = 0;
  run_over(
      model, loadable(data), batch, context,
      [&](const std::vector<Var>& inputs) { return std::vector{mean_of(loss, inputs)}; },
      [&](const Program& program, const std::vector<Var>& inputs) {
        total += program.output(0).values()[0] * inputs[0].shape()[0];
      });
  return total / data.size;
}

void predict(nn::Layer& model,
             const std::function<std::vector<Var>(const std::vector<Var>&)>& outputs,
             const TensorDataset& data,
             const std::function<void(const std::vector<Tensor>&)>& visit, Index batch,
             const Context& context) {
  std::size_t count = 0;
  const auto build = [&](const std::vector<Var>& inputs) {
    std::vector<Var> all = outputs(inputs);
    count = all.size();
    return all;
  };
  run_over(model, loadable(data), batch, context, build,
           [&](const Program& program, const std::vector<Var>&) {
             std::vector<Tensor> results;
             for (std::size_t i = 0; i < count; ++i) {
               const Tensor output = program.output(i);
               const Spec plain(output.shape(),
                                is_floating(output.dtype()) ? DType::f32 : output.dtype());
               results.push_back(ops::reorder(output, Tensor::empty(plain), context));
             }
             visit(results);
           });
}

}  // namespace gradine
