// The caller's tensors that a program's outputs go to.
#pragma once

#include "compiler/ir.h"
#include "core/geometry.h"

namespace gradine::graph {

/// Decides which of the caller's tensors the kernels can write themselves. Each of the others is
/// computed in the arena, and copied when nothing reads the leaves any more.
class Destinations {
 public:
  /// `given` is empty, or has a tensor or `Tensor()` for each output. `sources` are all that the
  /// code reads. Throws `InvalidArgument` for a tensor that cannot take its output.
  void assign(const Ir& ir, std::span<const Tensor> given, std::span<const Tensor> sources) {
    direct_.assign(ir.outputs.size(), nullptr);
    if (given.empty()) return;
    extents_.clear();
    for (std::size_t i = 0; i < given.size(); ++i) {
      const Tensor& tensor = given[i];
      const Spec& spec = ir.spec(ir.outputs[i]);
      if (!tensor) continue;
      require(tensor.shape() == spec.shape(), "the tensor for output {} has shape {}, expected {}",
              i, tensor.shape(), spec.shape());
      require(tensor.writable(), "the tensor for output {} wraps const memory", i);
      require(!overlaps_itself(tensor),
              "the elements of the tensor for output {} overlap: strides {} for {}", i,
              tensor.strides(), tensor.shape());
      if (tensor.spec() == spec) direct_[i] = tensor.mutable_data();
      add_extent(tensor, i);
    }
    for (const Tensor& source : sources) add_extent(source, {});
    resolve_overlaps();
  }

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

  void add_extent(const Tensor& tensor, std::optional<std::size_t> output) {
    if (tensor.count() == 0) return;
    const std::uintptr_t begin = reinterpret_cast<std::uintptr_t>(tensor.data()) +
                                 lowest_offset(tensor) * size_of(tensor.dtype());
    extents_.push_back({begin, begin + tensor.size_bytes(), &tensor, output});
  }

  /// In the order of their addresses, a tensor need only be compared with those that begin inside
  /// it.
  void resolve_overlaps() {
    std::ranges::sort(extents_, {}, &Extent::begin);
    for (auto a = extents_.begin(); a != extents_.end(); ++a) {
      for (auto b = a + 1; b != extents_.end() && b->begin < a->end; ++b) {
        const std::optional<std::size_t> output = a->output ? a->output : b->output;
        if (!output || !overlap(*a->tensor, *b->tensor)) continue;
        if (a->output && b->output) {
          fail("the tensors for outputs {} and {} overlap", std::min(*a->output, *b->output),
               std::max(*a->output, *b->output));
        }
        direct_[*output] = nullptr;
      }
    }
  }

  std::vector<void*> direct_;
  /// A member only so that a warm run allocates nothing.
  std::vector<Extent> extents_;
};

}  // namespace gradine::graph
