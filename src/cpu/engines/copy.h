// The copy engine, behind permute, reorder, cast and every change of layout.
#pragma once

#include <gradine/spec.h>

#include <variant>

#include "cpu/engines/transposition.h"
#include "runtime/planner.h"

namespace gradine {

/// A planned copy between two tensors of one logical shape, in any layouts and types.
class Copy {
 public:
  /// False where an axis has blocks on both sides and neither size divides the other. Such a
  /// copy needs a plain layout in between.
  static bool is_direct(const Spec& from, const Spec& to);

  Copy(const Spec& from, const Spec& to, bool accumulate, Isa isa);

  /// Lanes that pad a block are not read from `from`, and become zero in `to`.
  void operator()(const Context& context, const std::byte* from, std::byte* to) const;

 private:
  /// A part of the index space on which both offsets are linear. Strides are {to, from}.
  struct Piece {
    std::array<Index, 2> origin;
    std::variant<Transposition, Tiling<2>> walk;
  };

  static void run(const Context& context, const Piece& piece, const TileCopy& copy,
                  const std::byte* from, std::byte* to, bool non_temporal);

  Index count_;
  TileCopy copy_tile_;
  TileCopy zero_tile_;
  std::vector<Piece> pieces_;
  std::vector<Piece> padding_;
};

/// The CPU's `Engines::copy` and `Engines::constant`.
void add_cpu_copy(Planner& plan, const Buffer& from, const Buffer& to);
void add_cpu_constant(Planner& plan, double value, const Buffer& scalar);

}  // namespace gradine
