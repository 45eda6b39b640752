#pragma once

#include <gradine/trainer.h>

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <thread>

#include "core/index.h"

namespace gradine {

/// An example of the data set, augmented if there is a seed.
struct Draw {
  Index index = 0;
  std::optional<std::uint64_t> seed{};

  bool operator==(const Draw&) const = default;
};

/// What the loader takes of a classifier's data: an example and its label. These two throw
/// `InvalidArgument` for data that is empty or ill-described.
TensorDataset loadable(Dataset data);
/// The same data, whose tensors are cleared before each load.
TensorDataset loadable(TensorDataset data);

/// Fills a graph's inputs with batches of a data set.
///
/// Helper threads load the next batch during a step. They have the lowest priority, so that they
/// use only the time that the kernels leave. Nobody waits for them: whatever they have not finished
/// when it is needed is loaded by the kernels' own threads.
class Loader {
 public:
  /// Makes the inputs, in the present scope.
  Loader(TensorDataset data, Index batch, Context context);
  Loader(const Loader&) = delete;
  Loader& operator=(const Loader&) = delete;
  ~Loader();

  /// One for each tensor of an example.
  const std::vector<Var>& inputs() const { return inputs_; }

  /// Writes the inputs, resized to this many examples, which are at most `batch`.
  void load(std::span<const Draw> draws);
  /// Tells what the next `load` will be given.
  void expect(std::span<const Draw> draws);

 private:
  /// One example of the next batch. It is a helper's while it is `loading`, and otherwise ours.
  struct Slot {
    enum class State : std::uint8_t { empty, wanted, loading, ready };

    bool change(State from, State to) { return state.compare_exchange_strong(from, to); }
    /// No helper will start on it. Returns false if one already has.
    bool withdraw() { return change(State::wanted, State::empty) || state != State::loading; }

    std::atomic<State> state{State::empty};
    Draw draw;
    std::vector<Tensor> example;
  };

  /// Readies the inputs to be written, and points `places_` at them.
  void open_inputs(Index count);
  void start_helpers();
  void help();
  void fill(Slot& slot) const;

  TensorDataset data_;
  Index batch_;
  Context context_;
  std::vector<Var> inputs_;
  /// For each example of a batch, its part of each input.
  std::vector<std::vector<Tensor>> places_;

  std::vector<Slot> slots_;
  std::mutex mutex_;
  std::condition_variable wake_;
  Index requests_ = 0;
  std::atomic<bool> stopping_{false};
  std::vector<std::thread> helpers_;
};

}  // namespace gradine
