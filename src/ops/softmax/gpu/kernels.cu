#include "ops/softmax/gpu/kernels.h"

#include "gpu/kernels/teams-inl.h"

namespace gradine::gpu {
namespace {

/// The sum of `term(element)` over the line.
template <class T, class Term>
GRADINE_DEVICE T line_sum(const LineMember& line, const Reals<T>& x, TeamScratch<T>& scratch,
                          const Term& term) {
  Sum<T> sum;
  line.for_each_piece([&](const Piece& piece) {
    const Float4<T> xs = line.load(x, piece);
    sum.add(float4_sum(piece.count, [&](int i) { return term(xs[i]); }));
  });
  return line.reduce(sum.value(), scratch);
}

/// The probabilities of a line are exp(x - most) / sum.
template <class T>
struct Partition {
  GRADINE_DEVICE Partition(const LineMember& line, const Reals<T>& x, TeamScratch<T>& scratch) {
    line.for_each_piece([&](const Piece& piece) {
      const Float4<T> xs = line.load(x, piece);
      for (int i = 0; i < kFloat4Size; ++i) most = i < piece.count ? Greatest()(most, xs[i]) : most;
    });
    most = line.reduce(most, scratch, Greatest());
    sum = line_sum(line, x, scratch, [&](T value) { return std::exp(value - most); });
  }

  T most = -kInfinity<T>;
  T sum;
};

template <class T>
GRADINE_DEVICE T share_of(const Classified<T>& problem, T value) {
  return problem.divisor == nullptr ? value : value / static_cast<T>(*problem.divisor);
}

/// The target of each class of a piece, times the class's weight.
template <class T>
GRADINE_DEVICE Float4<T> targets_of(const Classified<T>& problem, const Piece& piece, Index label) {
  const T spread = problem.smoothing / static_cast<T>(problem.lines.size);
  const Float4<T> weights = problem.weight ? load_float4(problem.weight, piece.first, piece.count)
                                           : Float4<T>{1, 1, 1, 1};
  return float4_of([&](int i) {
    return weights[i] * (piece.first + i == label ? 1 - problem.smoothing + spread : spread);
  });
}

/// The sum over the line of `term(logit)` times each weighted target that is not 0.
template <class T, class Term>
GRADINE_DEVICE T target_sum(const LineMember& line, const Classified<T>& problem,
                            TeamScratch<T>& scratch, const Term& term) {
  Sum<T> sum;
  line.for_each_piece([&](const Piece& piece) {
    const Float4<T> xs = line.load(problem.logits, piece);
    const Float4<T> targets = targets_of(problem, piece, problem.labels[line.team()]);
    sum.add(float4_sum(piece.count,
                       [&](int i) { return targets[i] == 0 ? 0 : targets[i] * term(xs[i]); }));
  });
  return line.reduce(sum.value(), scratch);
}

}  // namespace

template <class T>
GRADINE_DEVICE void Softmax<T>::operator()(const Thread& thread, Shared& scratch) const {
  const LineMember line(thread, lines);
  const Partition<T> partition(line, x, scratch);
  const T normalizer = logarithm ? std::log(partition.sum) : 1 / partition.sum;
  line.for_each_piece([&](const Piece& piece) {
    Float4<T> vector = line.load(x, piece);
    for (T& value : vector) {
      value -= partition.most;
      value = logarithm ? value - normalizer : std::exp(value) * normalizer;
    }
    line.store(y, piece, vector);
  });
}

template <class T>
GRADINE_DEVICE void SoftmaxGradient<T>::operator()(const Thread& thread, Shared& scratch) const {
  const LineMember line(thread, lines);
  Sum<T> own;
  line.for_each_piece([&](const Piece& piece) {
    const Float4<T> dys = line.load(dy, piece);
    const Float4<T> weights = logarithm ? Float4<T>{1, 1, 1, 1} : line.load(y, piece);
    own.add(float4_sum(piece.count, [&](int i) { return weights[i] * dys[i]; }));
  });
  const T sum = line.reduce(own.value(), scratch);
  line.for_each_piece([&](const Piece& piece) {
    const Float4<T> ys = line.load(y, piece);
    const Float4<T> dys = line.load(dy, piece);
    const auto slope = [&](int i) {
      return logarithm ? std::fma(-std::exp(ys[i]), sum, dys[i]) : ys[i] * (dys[i] - sum);
    };
    line.store(dx, piece, float4_of(slope));
  });
}

GRADINE_DEVICE void CheckLabels::operator()(const Thread& thread, Shared& scratch) const {
  const Index position = thread.global();
  const Index label = position < count ? labels[position] : ignored;
  const bool is_class = label >= 0 && label < classes;
  if (label != ignored && !is_class) bad_label(thread, position, label);
  if (counted == nullptr) return;
  const double own = weight != nullptr && is_class ? weight[label] : 1;
  const double total = block_reduce(thread, label != ignored ? own : 0, scratch);
  if (thread.index() == 0) counted[thread.block()] = total;
}

template <class T>
GRADINE_DEVICE void CrossEntropy<T>::operator()(const Thread& thread, Shared& scratch) const {
  const LineMember line(thread, problem.lines);
  const Partition<T> partition(line, problem.logits, scratch);
  const auto gap = [&](T logit) { return partition.most - logit; };
  const T smoothing = problem.smoothing;
  const Index classes = problem.lines.size;
  T loss = std::log(partition.sum);
  if (problem.weight) {
    loss = target_sum(line, problem, scratch, [&](T logit) { return loss + gap(logit); });
  } else if (smoothing > 0) {
    loss += smoothing * (line_sum(line, problem.logits, scratch, gap) / static_cast<T>(classes));
  }
  if (!line.leads()) return;
  const Index label = problem.labels[line.team()];
  if (!problem.weight && smoothing < 1 && label >= 0 && label < classes) {
    loss += (1 - smoothing) * gap(load(problem.logits, line.offset(label)));
  }
  store(losses, line.team(), share_of<T>(problem, label == problem.ignored ? 0 : loss));
}

template <class T>
GRADINE_DEVICE void CrossEntropyGradient<T>::operator()(const Thread& thread,
                                                        Shared& scratch) const {
  const LineMember line(thread, problem.lines);
  const Partition<T> partition(line, problem.logits, scratch);
  const T total = problem.weight ? target_sum(line, problem, scratch, [](T) { return T{1}; }) : 1;
  if (!line.exists()) return;
  const Index label = problem.labels[line.team()];
  const bool is_void = problem.divisor != nullptr && *problem.divisor == 0;
  const T share = is_void ? 0 : share_of(problem, load(dloss, reduced ? 0 : line.team()));
  const T normalizer = total / partition.sum;
  line.for_each_piece([&](const Piece& piece) {
    const Float4<T> xs = line.load(problem.logits, piece);
    const Float4<T> targets = targets_of(problem, piece, label);
    const auto slope = [&](int i) {
      return std::fma(std::exp(xs[i] - partition.most), normalizer, -targets[i]) * share;
    };
    line.store(dlogits, piece, label == problem.ignored ? Float4<T>{} : float4_of(slope));
  });
}

KernelTable softmax_kernels() {
  return real_kernels<Softmax, SoftmaxGradient, CrossEntropy, CrossEntropyGradient>() +
         kernels<CheckLabels>();
}

}  // namespace gradine::gpu
