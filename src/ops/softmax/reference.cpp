#include "ops/softmax/reference.h"

#include <gradine/ops/softmax.h>

#include <cmath>
#include <numeric>

namespace gradine::softmaxes::reference {
namespace {

/// The row-major positions of the elements of one line.
using Positions = std::vector<Index>;

/// The lines along an axis, in row-major order of the other axes.
std::vector<Positions> lines_of(const Array& x, int axis) {
  const Index size = x.shape[axis];
  const Index inner = part_of(x.shape, axis + 1).product();
  std::vector<Positions> lines(x.count() / std::max<Index>(size, 1));
  for (Index i = 0; i < x.count(); ++i) lines[i / inner / size * inner + i % inner].push_back(i);
  return lines;
}

std::vector<Positions> lines_of(const Arrays& a) {
  const Array& x = a.inputs[0];
  return lines_of(x, resolve_axis(a.options<SoftmaxOptions>().axis, x.shape.size()));
}

std::vector<double> log_probabilities(const Array& x, const std::vector<Positions>& lines) {
  std::vector<double> logs(x.count());
  for (const Positions& line : lines) {
    double most = x[line.front()];
    for (const Index i : line) most = std::max(most, x[i]);
    double sum = 0;
    for (const Index i : line) sum += std::exp(x[i] - most);
    for (const Index i : line) logs[i] = x[i] - most - std::log(sum);
  }
  return logs;
}

/// Calls `visit(slot, line, log_probabilities, targets, divisor)` for each sample that is not
/// ignored, where `slot` is its place in the loss and `targets` has a weighted value for each
/// class. Returns the divisor of the loss.
template <class Visit>
double for_each_target(const Arrays& a, const Visit& visit) {
  const auto& options = a.options<CrossEntropyOptions>();
  const Array& labels = a.inputs[1];
  const Index classes = a.inputs[0].shape[1];
  const auto weight = [&given = a.inputs.back()](Index c) { return given ? given[c] : 1; };
  double counted = 0;
  for (Index s = 0; s < labels.count(); ++s) {
    if (labels[s] == options.ignore_index) continue;
    require(labels[s] >= 0 && labels[s] < classes, "labels{} is {}, expected 0 to {}",
            unravel(s, labels.shape), labels[s], classes - 1);
    counted += weight(static_cast<Index>(labels[s]));
  }
  const double divisor = options.reduction == LossReduction::mean ? counted : 1;

  const std::vector<Positions> lines = lines_of(a.inputs[0], 1);
  const std::vector<double> logs = log_probabilities(a.inputs[0], lines);
  for (Index s = 0; s < labels.count(); ++s) {
    if (labels[s] == options.ignore_index) continue;
    std::vector<double> targets(classes);
    for (Index c = 0; c < classes; ++c) {
      const double hit = c == labels[s] ? 1 - options.label_smoothing : 0;
      targets[c] = weight(c) * (hit + options.label_smoothing / classes);
    }
    visit(options.reduction == LossReduction::none ? s : 0, lines[s], logs, targets, divisor);
  }
  return divisor;
}

}  // namespace

void log_softmax(const Arrays& arrays) {
  std::ranges::copy(log_probabilities(arrays.inputs[0], lines_of(arrays)),
                    arrays.outputs[0].values.begin());
}

void softmax(const Arrays& arrays) {
  log_softmax(arrays);
  for (double& y : arrays.outputs[0].values) y = std::exp(y);
}

void softmax_backward(const Arrays& arrays) {
  const Array& y = arrays.inputs[0];
  const Array& dy = arrays.inputs[1];
  for (const Positions& line : lines_of(arrays)) {
    double sum = 0;
    for (const Index i : line) sum += y[i] * dy[i];
    for (const Index i : line) arrays.outputs[0][i] = y[i] * (dy[i] - sum);
  }
}

void log_softmax_backward(const Arrays& arrays) {
  const Array& dy = arrays.inputs[1];
  for (const Positions& line : lines_of(arrays)) {
    double sum = 0;
    for (const Index i : line) sum += dy[i];
    for (const Index i : line) arrays.outputs[0][i] = dy[i] - std::exp(arrays.inputs[0][i]) * sum;
  }
}

void cross_entropy(const Arrays& arrays) {
  const Array& loss = arrays.outputs[0];
  const double divisor = for_each_target(
      arrays,
      [&](Index slot, const Positions& line, const auto& logs, const auto& targets, double) {
        for (std::size_t c = 0; c < line.size(); ++c) {
          if (targets[c] != 0) loss[slot] -= targets[c] * logs[line[c]];
        }
      });
  for (double& value : loss.values) value /= divisor;
}

void cross_entropy_backward(const Arrays& arrays) {
  for_each_target(arrays, [&](Index slot, const Positions& line, const auto& logs,
                              const auto& targets, double divisor) {
    const double total = std::accumulate(targets.begin(), targets.end(), 0.0);
    const double dloss = divisor == 0 ? 0 : arrays.inputs[2][slot] / divisor;
    for (std::size_t c = 0; c < line.size(); ++c) {
      arrays.outputs[0][line[c]] = (std::exp(logs[line[c]]) * total - targets[c]) * dloss;
    }
  });
}

}  // namespace gradine::softmaxes::reference
