#pragma once

#include "runtime/planner.h"

namespace gradine::norm {

/// The plans of the operators, computing in `T`.
template <class T>
struct Cpu {
  static void batch(Planner& plan);
  static void batch_backward(Planner& plan);
  static void group(Planner& plan);
  static void group_backward(Planner& plan);
  static void layer(Planner& plan);
  static void layer_backward(Planner& plan);
  static void rms(Planner& plan);
  static void rms_backward(Planner& plan);
};

}  // namespace gradine::norm
