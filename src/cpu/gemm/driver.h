// The one GEMM driver, under convolution, matmul and deformable convolution. It cuts a product into
// tasks, splits K, packs, prefetches and stores. A subclass says only where the blocks of A, B and
// C lie, and what its epilogue does to a finished block.
#pragma once

#include "cpu/gemm/column_kernels.h"
#include "cpu/gemm/packing.h"
#include "cpu/gemm/split_k.h"

namespace gradine::gemm {

/// Blocks for a tall A. They have enough rows to pay for streaming B past them, and a depth block
/// of each operand (200 x 256 and 256 x 256 floats) stays in L2. That is also 14 x 14 pixels whole.
inline constexpr Index kBlockRows = 200;
inline constexpr Index kBlockColumns = 256;
/// A scaled kernel converts A once for each block of columns, and its B takes half the room.
inline constexpr Index kScaledBlockRows = 120;
inline constexpr Index kScaledBlockColumns = 512;
/// The depth of a transposed product's block, whose packed operand stays in L2.
inline constexpr Index kTransposedDepth = 2 * kDepthBlock;
/// More terms than this in one f32 sum would near the error bound, so a longer K is split.
inline constexpr Index kLongestSum = 2048 * kDepthBlock;
/// Over a sum this short, a microkernel would wait for C. So C is prefetched, or else written with
/// non-temporal stores.
inline constexpr Index kShallowDepth = 128;

/// Whether each task had better pack its own part of B than all of B be packed beforehand, which
/// takes a large B through memory twice more.
inline bool packs_by_task(Index row_blocks, Index b_elements) {
  return row_blocks <= 2 && b_elements >= kBlockColumns * kBlockColumns;
}

/// Whether a B that lies along its depth had better stay in place, as the A of the transposed
/// product. Packing an element takes as long as multiplying it by some 20 rows. In its place, the
/// rows are packed once for each block of columns, and each result is transposed once.
inline bool is_better_transposed(Index rows, Index columns, Index depth) {
  return rows <= 128 && columns >= kBlockColumns && depth >= 1024 && depth <= kLongestSum;
}

/// Blocks for a long K, as in a weight gradient. The microkernel fetches each tile of sums ahead,
/// so they need not fit L2, and a larger block packs fewer operands.
inline constexpr Index kGradientRows = 512;
inline constexpr Index kGradientColumns = 768;
/// Where one block holds all of K: rows of C that are long enough for the hardware to follow, from
/// a B that stays in L2.
inline constexpr Index kShallowGradientColumns = 320;
/// No L2 keeps a weight gradient of this size until it is read.
inline constexpr Index kColdGradientBytes = 1 << 20;

/// The depth of a block of a long K, where A and B have `lines` in all.
Index gradient_depth(const Microkernel& kernel, Isa isa, Index lines);

/// How many groups one task takes, so that their channels are a few cache lines long.
inline Blocks blocks_of_groups(Index groups, Index channels) {
  constexpr Index kChannels = 128;
  return {groups, kChannels / channels};
}

/// `batch * groups` products of one shape.
struct Gemm {
  Index batch = 1;
  /// The products of a block follow each other in one task, so they may share a gathered operand.
  Blocks groups{1};
  /// The driver may cut rows and columns finer, but never the depth.
  Dimension rows{};
  Dimension columns{};
  Dimension depth{};
  Form a{};
  Form b{};
  /// Holds all the results. It is C itself, or the epilogue copies C to it.
  Buffer result{};
  /// Allows split-K, with the axes of the partial sums in this order.
  std::optional<Dims> sums_order{};
  /// C is added to, and has no bias.
  bool accumulates = false;
  /// If C would leave the caches before it is read, the elements from one row to the next.
  Index cold_pitch = 0;
  /// Computes Cᵀ = Bᵀ·Aᵀ, and transposes that over C. It needs one group and no split-K.
  bool transposed = false;
  /// A block has the same rows at any thread count, so its last few may be summed in another order.
  bool has_whole_rows = false;
  /// As in `Product`.
  bool lanewise = false;
};

/// One block of one product. Blocks count indices of their `Dimension`.
struct Task {
  const Run* run;
  int worker;
  Index share;
  Index matrix;
  Block groups;
  Block rows;
  Block columns;
  Block depth;
  /// Counts from `groups.first`.
  Index group = 0;
  /// True in the first block of the task's depth.
  bool begins = true;

  std::byte* at(const Buffer& buffer, Index offset) const { return run->at(buffer, offset); }
  template <class T>
  T* own(const WorkerBuffer<T>& scratch) const {
    return run->data(scratch, worker);
  }
};

/// A block of C: element (i, j) is data[rows[i] + j].
struct Result {
  void* data;
  const Index* rows;
  /// For the block's columns, or null.
  const void* bias = nullptr;
  /// As in `Product`. It needs a single block of depth.
  bool rounds = false;
};

class Driver {
 public:
  virtual ~Driver() = default;

  void operator()(const Run& run) const;

  /// Adds the step that runs a subclass, and those that add up its partial sums.
  template <std::derived_from<Driver> Subclass>
  static void add(Planner& plan, const Subclass& step) {
    plan.step(step);
    step.split_.add_up(plan);
  }

 protected:
  explicit Driver(const Microkernel& kernel) : kernel_(&kernel) {}

  /// Makes the tasks. A subclass's constructor calls it once.
  void schedule(Planner& plan, const Gemm& gemm);

  /// A task asks for these in this order, for each group of each block of depth. The tables of A
  /// give the block's rows and depth.
  virtual Operand a(const Task& task) const = 0;
  virtual Operand b(const Task& task) const = 0;
  virtual Result c(const Task& task) const = 0;
  /// Runs when the task's sums are complete.
  virtual void epilogue(const Task& /*task*/) const {}

  /// These queue what the worker will most likely take next.
  virtual void prefetch_operands(const Task& /*next*/, PrefetchQueue& /*queue*/) const {}
  virtual void prefetch_result(const Task& /*next*/, PrefetchQueue& /*queue*/) const {}
  virtual bool skips(const Task& /*task*/) const { return false; }

  const Microkernel& kernel() const { return *kernel_; }
  /// As scheduled. Its result is the first partial sum, and the other shares follow that.
  const Gemm& gemm() const { return gemm_; }
  /// The address of an element of the task's share of that result.
  std::byte* result_at(const Task& task, Index offset) const {
    return task.at(gemm_.result, task.share * gemm_.result.count() + offset);
  }
  template <class T>
  WorkerBuffer<T> worker_scratch(Planner& plan, Index count) const {
    return plan.worker_scratch<T>(count, tasks_.product());
  }

 private:
  void split_depth(Planner& plan);
  void choose_stores();
  Task task_at(const Run& run, int worker, Index index) const;
  void compute(Task task, const Task* next) const;
  Index multiply(const Task& task, PrefetchQueue& queue) const;
  Index rows_by_dots(const Operand& a, const Operand& b) const;
  void store_transposed(const Task& task, Index rows) const;

  const Microkernel* kernel_;
  const ColumnKernels* column_ = nullptr;
  const CopyKernels* copy_ = nullptr;
  Gemm gemm_;
  SplitK split_;
  Packer packer_;
  /// Shares, matrices, and blocks of rows, of groups and of columns.
  Shape tasks_;
  /// The multiply-adds of a task.
  Index work_ = 0;
  bool non_temporal_ = false;
  bool prefetches_result_ = false;
  /// A block of Cᵀ, the offsets of its rows in elements and in bytes, and those of C's in bytes.
  WorkerBuffer<std::byte> transposed_;
  std::vector<Index> transposed_rows_;
  std::vector<Index> transposed_bytes_;
  WorkerBuffer<Index> result_bytes_;
};

}  // namespace gradine::gemm
