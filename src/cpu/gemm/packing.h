// Brings a block of A or B, as it lies in memory, into the form that a microkernel reads.
#pragma once

#include "cpu/engines/copy_kernels.h"
#include "cpu/gemm/blocks.h"
#include "cpu/gemm/microkernel.h"

namespace gradine::gemm {

/// M, N or K, in blocks of indices. An index may stand for several lines or terms: a channel for
/// its taps, or a spatial tile for its pixels.
struct Dimension {
  Blocks blocks{1};
  /// The most that an index stands for.
  Index each = 1;

  Index total() const { return blocks.length() * each; }
  Index longest() const { return blocks.longest() * each; }
};

/// How an operand lies in memory. Its lines are the rows of A or the columns of B.
struct Form {
  enum class Order : std::uint8_t {
    /// Neighbouring indices of K are neighbours in memory. A may have any order if KR is 1.
    along_depth,
    /// The lines are neighbours: all those of B, and those of A in runs of a block's indices.
    along_lines,
    /// B has no order, and KR is 1.
    scattered,
    /// B is in `Microkernel::packed`, or in `ScaledPanels`.
    packed,
  };

  Order order = Order::along_depth;
  /// Along lines: the elements from one k to the next, or 0 where they vary, as in a patch.
  Index pitch = 0;
};

/// A block of A or B, in which term k of line i is data[lines[i] + depth[k]].
struct Operand {
  const void* data;
  /// B needs none where it is packed or lies along lines.
  Offsets lines{};
  Offsets depth{};
  /// For a packed B.
  Index panel_stride = 0;
};

class Packer {
 public:
  struct Side {
    Form form;
    Dimension lines;
  };

  Packer() = default;
  /// Decides which operands are read in place, and reserves scratch for the others.
  Packer(Planner& plan, const Microkernel& kernel, const Side& a, const Side& b,
         const Dimension& depth, Index tasks);

  /// These set the operand of a product that has its extents.
  void set_a(const Run& run, int worker, const Operand& a, Product& product) const;
  void set_b(const Run& run, int worker, const Operand& b, Product& product) const;

 private:
  Index panel_stride(Index width, Index depth) const;
  bool interleave(const Run& run, int worker, const Operand& a, Product& product) const;
  void transpose(const Operand& b, const Panels& to) const;

  const Microkernel* kernel_ = nullptr;
  const CopyKernels* copy_ = nullptr;
  bool packs_a_ = false;
  bool fetches_a_ = false;
  bool packs_b_ = false;
  Form b_form_;
  /// In a B that lies along its depth, terms k and k + period are neighbours in memory.
  Index period_ = 1;
  /// The lines in a panel of A, and the offset of each term in it.
  Index a_width_ = 0;
  std::vector<Index> a_depth_;
  /// In a panel of B, the bytes to the steps that a transposition writes.
  std::vector<Index> b_steps_;
  WorkerBuffer<std::byte> a_panels_;
  WorkerBuffer<Index> a_rows_;
  WorkerBuffer<Index> interleaved_depth_;
  WorkerBuffer<std::byte> b_panels_;
};

}  // namespace gradine::gemm
