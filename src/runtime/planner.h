// How an implementation says what to do: as steps over buffers.
//
// An implementation asks for each tensor in the type and layout that it computes in. Where the
// caller's differs, the planner puts a copy in scratch and adds the step that converts it. This is
// the one place that gives every operator every layout, every type and accumulation.
#pragma once

#include "core/parallel.h"
#include "runtime/isa.h"
#include "runtime/reduction_kind.h"
#include "runtime/signature.h"

namespace gradine {

/// A tensor whose memory is known only when the plan runs.
class Buffer : public Spec {
 public:
  Buffer() = default;

  /// The same memory under another spec, starting `offset` elements further on.
  Buffer view(const Spec& spec, Index offset = 0) const;
  /// The same with other strides.
  Buffer view(const Shape& shape, const Dims& strides, Index offset = 0) const;
  /// Logical axis `i` is the old axis `order[i]`.
  Buffer permuted(const Dims& order) const;
  /// With the last two axes exchanged.
  Buffer transposed() const;

  /// True for an output that must be added to. Only `Planner::copy` does so; a staging buffer never
  /// is.
  bool accumulates() const { return accumulates_; }

 private:
  friend class Planner;
  friend class Run;
  enum class Home : std::uint8_t { input, output, scratch };

  Buffer(const Spec& spec, Home home, std::size_t slot) : Spec(spec), home_(home), slot_(slot) {}

  Home home_ = Home::scratch;
  std::size_t slot_ = 0;
  Index byte_offset_ = 0;
  bool accumulates_ = false;
};

/// Scratch of which each worker has its own.
template <class T>
struct WorkerBuffer {
  Index byte_offset = 0;
  Index byte_stride = 0;
};

/// What a step is given. Steps allocate nothing.
class Run {
 public:
  Run(const Context& context, std::span<const Tensor> inputs, std::span<const Tensor> outputs,
      std::byte* scratch)
      : context_(context), inputs_(inputs), outputs_(outputs), scratch_(scratch) {}

  const Context& context() const { return context_; }

  /// Null for a buffer that is left out or empty.
  template <class T>
  T* data(const Buffer& buffer) const {
    return reinterpret_cast<T*>(at(buffer, 0));
  }
  /// The address of the element at `offset`, or null likewise.
  std::byte* at(const Buffer& buffer, Index offset) const;
  template <class T>
  T* data(const WorkerBuffer<T>& buffer, int worker) const {
    return reinterpret_cast<T*>(scratch_ + buffer.byte_offset + worker * buffer.byte_stride);
  }

 private:
  const Context& context_;
  std::span<const Tensor> inputs_;
  std::span<const Tensor> outputs_;
  std::byte* scratch_;
};

using Step = std::function<void(const Run&)>;

/// The steps that a plan may ask of any device. The CPU has one set, and all GPUs have another.
struct Engines {
  /// Copies between buffers of one shape that have elements, in any layouts and types.
  void (*copy)(Planner&, const Buffer& from, const Buffer& to);
  /// Sets a buffer of one element.
  void (*constant)(Planner&, double value, const Buffer& scalar);
  /// As `add_reduction`, by the type of the arithmetic.
  using Reduce = void(Planner&, Reduction, const Buffer& x, const Dims& axes, const Buffer& y,
                      double divisor);
  Reduce* reduce_f32;
  Reduce* reduce_f64;
};

/// Collects the steps of one plan. Functions that take a buffer pass `Buffer()` through.
class Planner {
 public:
  Planner(const Signature& signature, Isa isa, int threads);

  const Signature& signature() const { return signature_; }
  template <class Options>
  const Options& options() const {
    return signature_.options<Options>();
  }
  Device device() const { return device_; }
  const Engines& engines() const;
  Isa isa() const { return isa_; }
  /// It may shape the tasks, but never the order of a sum.
  int threads() const { return threads_; }

  /// The caller's tensors, as they are.
  Buffer input(std::size_t position) const;
  Buffer output(std::size_t position) const;
  /// The caller's tensors in this type and layout. An output is written back after the last step.
  Buffer input(std::size_t position, DType dtype, const Layout& layout = {});
  Buffer output(std::size_t position, DType dtype, const Layout& layout = {});

  /// `buffer` if it is in this type and layout already, and otherwise a copy that is.
  Buffer converted(const Buffer& buffer, DType dtype, const Layout& layout = {});
  /// `buffer` if it has no blocks, and otherwise a copy at plain strides.
  Buffer unblocked(const Buffer& buffer);
  /// `buffer` if it can be overwritten in this type and layout, and otherwise scratch that can.
  /// Follow the steps that fill it with `copy(staging_buffer, buffer)`.
  Buffer staging_buffer(const Buffer& buffer, DType dtype, const Layout& layout = {});

  /// Scratch, aligned to a cache line and not initialised.
  Buffer temporary(const Spec& spec);
  /// `count` elements for each worker of a `parallel_for` over `tasks`.
  template <class T>
  WorkerBuffer<T> worker_scratch(Index count, Index tasks) {
    const Index stride = round_up(checked_mul(count, sizeof(T)), kCacheLine);
    return {reserve(checked_mul(stride, std::min<Index>(tasks, threads_))), stride};
  }

  /// Calls `add_steps`. No later step may use the scratch that this takes, so they get it again.
  template <class AddSteps>
  void with_own_scratch(const AddSteps& add_steps) {
    const Index before = scratch_bytes_;
    add_steps();
    scratch_bytes_ = before;
  }

  /// Calls `add_steps`, and returns those steps as one, which is not added to the plan. So a step
  /// can choose among several ways by the data.
  Step set_aside(const std::function<void()>& add_steps);

  void step(Step step) { steps_.push_back(std::move(step)); }
  /// Adds the step that copies between buffers of one shape, unless they are one buffer.
  void copy(const Buffer& from, const Buffer& to);
  /// Adds the steps that set every element of `to`.
  void fill(double value, const Buffer& to);
  /// Adds the steps of another operator, on this plan's device. The arguments are as in a
  /// `Problem`, with a buffer for each required output. An output overlaps an input only if `op`
  /// allows that.
  void call(std::string_view op, std::vector<Buffer> inputs, std::vector<Buffer> outputs,
            std::any options = {});

  struct Result {
    std::vector<Step> steps;
    Index scratch_bytes = 0;
  };
  Result finish() &&;

 private:
  struct Ports {
    std::vector<Buffer> inputs;
    std::vector<Buffer> outputs;
  };

  Index reserve(Index bytes);

  const Signature& signature_;
  Device device_;
  Isa isa_;
  int threads_;
  /// Within `call`: the outer plan's buffers, which stand for the caller's tensors.
  std::optional<Ports> ports_;
  std::vector<Step> steps_;
  std::vector<std::pair<Buffer, Buffer>> write_backs_;
  /// In use now, and the most so far.
  Index scratch_bytes_ = 0;
  Index peak_bytes_ = 0;
};

}  // namespace gradine
