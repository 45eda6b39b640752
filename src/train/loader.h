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

/// Fills a graph's inputs with batches of a data set.
///
/// Helper threads load the next batch during a step. They have the lowest priority, so that they
/// use only the time that the kernels leave. Nobody waits for them: whatever they have not finished
/// when it is needed is loaded by the kernels' own threads.
class Loader {
 public:
  /// Makes the inputs, in the present scope.
  Loader(Dataset data, Index batch, Context context);
  Loader(const Loader&) = delete;
  Loader& operator=(const Loader&) = delete;
  ~Loader();

  const Dataset& data() const { return data_; }
  const Var& examples() const { return examples_; }
  const Var& labels() const { return labels_; }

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
    std::vector<float> values;
    Index label = 0;
  };

  Index fetch(const Draw& draw, std::span<float> example) const;
  void start_helpers();
  void help();
  void fill(Slot& slot) const;

  Dataset data_;
  Index batch_;
  Context context_;
  Var examples_;
  Var labels_;

  std::vector<Slot> slots_;
  std::mutex mutex_;
  std::condition_variable wake_;
  Index requests_ = 0;
  std::atomic<bool> stopping_{false};
  std::vector<std::thread> helpers_;
};

}  // namespace gradine
