// The caller's tensors that a program's outputs go to.
#pragma once

#include "compiler/ir.h"

namespace gradine::graph {

/// Decides which of the caller's tensors the kernels can write themselves. Each of the others is
/// computed in the arena, and copied when nothing reads the leaves any more.
class Destinations {
 public:
  /// `given` is empty, or has a tensor or `Tensor()` for each output. `sources` are all that the
  /// code reads. Throws `InvalidArgument` for a tensor that cannot take its output.
  void assign(const Ir& ir, std::span<const Tensor> given, std::span<const Tensor> sources);

  /// The address at which kernels write the output, or null if that is in the arena.
  void* direct(std::size_t output) const { return direct_[output]; }

 private:
  /// From a tensor's lowest byte to its highest.
  struct Extent {
    std::uintptr_t begin;
    std::uintptr_t end;
    const Tensor* tensor;
    /// Nothing for a source.
    std::optional<std::size_t> output;
  };

  void add_extent(const Tensor& tensor, std::optional<std::size_t> output);
  void resolve_overlaps();

  std::vector<void*> direct_;
  /// A member only so that a warm run allocates nothing.
  std::vector<Extent> extents_;
};

}  // namespace gradine::graph
