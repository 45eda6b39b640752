#include "gpu/engines/map.h"
#include "ops/box/gpu/kernels.h"
#include "ops/box/pairs.h"
#include "ops/families.h"

namespace gradine::gpu {
namespace {

template <class Function>
void add_box_map(Planner& plan, const boxes::Formula<double>& formula,
                 const std::vector<Buffer>& inputs, const std::vector<Buffer>& outputs) {
  using T = Function::Real;
  const boxes::Formula<T> rounded{static_cast<T>(formula.epsilon), static_cast<T>(formula.offset),
                                  static_cast<T>(formula.factor), formula.generalized};
  gpu::add_map(plan, Function{{}, rounded}, inputs, outputs);
}

template <class T>
constexpr boxes::Maps kBoxMaps{add_box_map<BoxOverlap<T>>, add_box_map<BoxOverlapGradients<T>>};

}  // namespace

std::vector<Entry> box_entries() {
  using enum boxes::Measure;
  const auto map = [](boxes::Measure measure) {
    return Implementation{"map", boxes::planned_with(measure, kBoxMaps<float>, kBoxMaps<double>)};
  };
  return {{"box_iou", map(iou)},
          {"box_iou_backward", map(iou)},
          {"generalized_box_iou", map(generalized_iou)},
          {"generalized_box_iou_backward", map(generalized_iou)},
          {"generalized_box_iou_loss", map(loss)},
          {"generalized_box_iou_loss_backward", map(loss)}};
}

}  // namespace gradine::gpu
