#pragma once

#include "runtime/planner.h"

namespace gradine::softmaxes {

/// The plans of the six operators, computing in `T`.
template <class T>
struct Cpu {
  static void softmax(Planner& plan);
  static void softmax_backward(Planner& plan);
  static void log_softmax(Planner& plan);
  static void log_softmax_backward(Planner& plan);
  static void cross_entropy(Planner& plan);
  static void cross_entropy_backward(Planner& plan);
};

}  // namespace gradine::softmaxes
