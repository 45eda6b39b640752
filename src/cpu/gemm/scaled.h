// What operators need around the int16 microkernel: when to take it, and its B packed whole.
#pragma once

#include "cpu/gemm/packing.h"

namespace gradine::gemm {

/// Whether a call keeps its error bound if it multiplies in int16.
Support supports_int16(const Signature& call);

/// Whether int16 products of these extents are faster than f32 ones on this CPU.
bool gains_by_int16(Index rows, Index columns, Index depth);

/// "int16": an implementation on that microkernel.
inline Implementation in_int16(PlanFunction plan, bool (*is_preferred)(const Signature&)) {
  return {"int16", std::move(plan), supports_int16, is_preferred};
}

/// Calls `add_steps` with `kernel`. A scaled kernel would let a term that meets a zero of a mask
/// change how the others are rounded. So the steps for f32 are planned too, and run in its place
/// whenever one of `maskable` has more zeros than chance explains.
void unless_masked(Planner& plan, const Microkernel& kernel, const std::vector<Buffer>& maskable,
                   const std::function<void(const Microkernel&)>& add_steps);

/// A stack of matrices in the panels of a scaled kernel, which no `Layout` describes.
class ScaledPanels {
 public:
  ScaledPanels() = default;
  /// Adds the steps that pack `b`, [batch..., columns, depth...], which has no blocks.
  ScaledPanels(Planner& plan, const Microkernel& kernel, const Buffer& b, int batch_rank);

  explicit operator bool() const { return static_cast<bool>(panels_); }

  /// `column` begins a panel, and `depth` a block of `kDepthBlock`.
  Operand from(const Run& run, const Dims& matrix, Index column, Index depth = 0) const {
    const Index nr = panels_.shape().back();
    return {.data = run.at(panels_,
                           panels_.offset(joined(matrix, {column / nr, scaled_steps(depth), 0}))),
            .panel_stride = panels_.strides()[matrix.size()]};
  }

 private:
  /// [batch..., panels, steps, NR]
  Buffer panels_;
};

}  // namespace gradine::gemm
