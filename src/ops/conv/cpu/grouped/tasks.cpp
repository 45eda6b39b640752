#include "ops/conv/cpu/grouped/tasks.h"

namespace gradine {
namespace {

/// The multiply-adds from which it pays to divide the channels among tasks, each of which then
/// reads memory with gaps.
constexpr Index kSplitProducts = 4 * kTaskElements;

/// The row-major number in the whole kernel of a tap of the phase that begins at pixel `first`.
Index whole_tap(const Window& whole, const Correlation& phase, const Dims& first, const Dims& tap) {
  Index number = 0;
  for (int i = 0; i < kSpatialAxes; ++i) {
    const WindowAxis& axis = whole[i];
    Index own = tap[i];
    if (phase.flipped) {
      // It is the tap by which this pixel of dy meets the phase's first pixel of dx.
      const Index output = phase.window[i].input_at(0, tap[i]);
      own = (first[i] - axis.input_at(output, 0)) / axis.dilation;
    }
    number = number * axis.kernel + own;
  }
  return number;
}

}  // namespace

template <class T>
BandTasks<T>::BandTasks(ChannelLines lines, const Correlation& whole, ConvPass pass)
    : lines_(std::move(lines)),
      whole_(whole),
      pass_(pass),
      line_size_(whole.w.count() / whole.y.shape()[1] * lines_.line()) {}

template <class T>
void BandTasks<T>::add_phases(const Correlation& seen, Isa isa, const AddPhase& add) {
  const bool backward = pass_ == ConvPass::backward_data;
  const std::vector<Correlation> phases = backward ? phases_of(seen) : std::vector{seen};
  Shape firsts;
  for (const WindowAxis& axis : whole_.window) {
    firsts.push_back(backward ? std::min(axis.stride, axis.in) : 1);
  }
  std::vector<Index> order;
  auto phase = phases.begin();
  for_each_index(firsts, [&](const Dims& first) {
    const Index y = offset_of({0, first[0], first[1], first[2]}, pixel_strides(seen.y));
    for (const Dims& tap : add(*phase, y, std::ssize(order) * lines_.line())) {
      order.push_back(whole_tap(whole_.window, *phase, first, tap));
    }
    ++phase;
  });
  weights_ = PackedWeights(whole_.w, order, lines_.line(), isa);
}

template <class T>
void BandTasks<T>::share_out(Planner& plan, Index shares) {
  const double products = static_cast<double>(whole_.y.count()) / lines_.line() * line_size_;
  // Lines have sums of their own, so the threads may decide how they are split.
  const auto tasks =
      static_cast<Index>(std::min<double>(products / kSplitProducts, plan.threads()));
  shares_ = shares;
  splits_ = std::clamp<Index>(ceil_div(tasks, shares), 1, lines_.separate());
  const Index pixels = reserve(plan, shares_ * splits_);
  if (has_epilogue()) pixels_ = plan.worker_scratch<Index>(pixels, shares_ * splits_);
  if (whole_.statistics) measure_ = whole_.statistics(bands());
}

template <class T>
template <class Body>
void BandTasks<T>::for_line_ranges(const Run& run, const Body& body) const {
  // A transposition moves elements several times as slowly as a copy.
  parallel_ranges(run.context(), lines_.count(), 4 * line_size_, body);
}

template <class T>
void BandTasks<T>::correlate(const Run& run, T* packed) const {
  const auto pack = [&](Index first, Index last) {
    weights_.pack(run, lines_, first, last, packed);
  };
  if (shares_ > 1) for_line_ranges(run, pack);
  parallel_for(run.context(), shares_ * splits_, [&](Index index, int worker) {
    Task task = task_at(run, index, worker);
    task.packed = packed;
    if (shares_ == 1) pack(task.first_line, task.last_line);
    sweep(task);
  });
}

template <class T>
void BandTasks<T>::weight_gradients(const Run& run, T* sums) const {
  parallel_for(run.context(), shares_ * splits_, [&](Index index, int worker) {
    Task task = task_at(run, index, worker);
    task.packed = sums + index / splits_ * packed_size();
    std::fill(task.packed + task.first_line * line_size_, task.packed + task.last_line * line_size_,
              T{0});
    sweep(task);
    if (shares_ == 1) weights_.unpack(run, lines_, task.first_line, task.last_line, sums);
  });
}

template <class T>
void BandTasks<T>::unpack(const Run& run, const T* packed) const {
  for_line_ranges(
      run, [&](Index first, Index last) { weights_.unpack(run, lines_, first, last, packed); });
}

template <class T>
auto BandTasks<T>::task_at(const Run& run, Index index, int worker) const -> Task {
  const auto [first_band, last_band] = share_of(bands(), index / splits_, shares_);
  const auto [first_line, last_line] = share_of(lines_.separate(), index % splits_, splits_);
  return {run,       worker,     first_band,
          last_band, first_line, last_line == lines_.separate() ? lines_.count() : last_line};
}

template <class T>
Block BandTasks<T>::channels_of(const Task& task) const {
  const Index first = lines_.starts()[task.first_line];
  const Index end = lines_.starts()[task.last_line - 1] + lines_.line();
  return {first, std::min(end, whole_.y.shape()[1]) - first};
}

template <class T>
void BandTasks<T>::finish(const Task& task, Index band) const {
  if (!has_epilogue()) return;
  Index* const pixels = task.run.data(pixels_, task.worker);
  const Finished block{band, Offsets(pixels, list_pixels(band, pixels)), channels_of(task)};
  if (whole_.epilogue) whole_.epilogue(task.run, block);
  if (measure_) measure_(task.run, block);
}

template class BandTasks<float>;
template class BandTasks<double>;

}  // namespace gradine
