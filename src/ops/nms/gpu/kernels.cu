#include "ops/nms/gpu/kernels.h"

#include "gpu/kernels/kernel-inl.h"
#include "ops/common/sampling.h"

namespace gradine::gpu {
namespace {

/// NaN has the lowest key, and then higher scores have lower ones. Both zeros have the same.
GRADINE_DEVICE std::uint64_t key_of_score(double score) {
  if (is_nan(score)) return 0;
  const double signed_zero_as_plus = score == 0 ? 0 : score;
  std::uint64_t bits;
  memcpy(&bits, &signed_zero_as_plus, sizeof(bits));
  return score < 0 ? bits : INT64_MAX - bits;
}

template <class T>
GRADINE_DEVICE bool conflict(const RankedBox<T>& a, const RankedBox<T>& b, T threshold) {
  const auto area = [](const std::array<T, 4>& c) { return (c[2] - c[0]) * (c[3] - c[1]); };
  const auto common = [&](int axis) {
    const T end = std::min(a.corners[axis + 2], b.corners[axis + 2]);
    return std::max(end - std::max(a.corners[axis], b.corners[axis]), T{0});
  };
  const T shared = common(0) * common(1);
  return a.label == b.label && shared / (area(a.corners) + area(b.corners) - shared) > threshold;
}

template <class T>
GRADINE_DEVICE Index kept_before(const Wave<T>& wave) {
  return wave.earlier == nullptr ? 0 : *wave.earlier;
}

}  // namespace

template <class T>
GRADINE_DEVICE void KeyScores<T>::operator()(const Thread& thread) const {
  const Index row = thread.global();
  if (row >= count) return;
  const T* const box = boxes + 4 * row;
  if (!has_finite_corners(box)) report(thread, bad_box, row, box[0], box[1], box[2], box[3]);
  order[row] = {key_of_score(scores[row]), row};
  keep[row] = -1;
}

template <class T>
GRADINE_DEVICE void RankBoxes<T>::operator()(const Thread& thread) const {
  if (thread.global() >= count) return;
  const Index row = order[thread.global()].row;
  ranked[thread.global()] = {float4_of([&](int i) { return boxes[4 * row + i]; }),
                             classes == nullptr ? 0 : classes[row], row};
}

template <class T>
GRADINE_DEVICE void CompareWave<T>::operator()(const Thread& thread) const {
  const auto number = static_cast<int>(thread.global_warp());
  if (number >= wave.size) return;
  const RankedBox<T> own = wave.boxes[number];
  const Index kept = kept_before(wave);
  bool suppressed = false;
  for (Index i = thread.lane(); i < kept && !suppressed; i += kLanes) {
    suppressed = conflict(wave.kept[i], own, threshold);
  }
  suppressed = thread.ballot(suppressed) != 0;

  const int own_word = number / kLanes;
  std::uint32_t bits = suppressed && thread.lane() == own_word ? 1U << number % kLanes : 0;
  for (int word = own_word; word * kLanes < wave.size && !suppressed; ++word) {
    const int other = word * kLanes + thread.lane();
    const std::uint32_t found = thread.ballot(other > number && other < wave.size &&
                                              conflict(own, wave.boxes[other], threshold));
    if (thread.lane() == word) bits = found;
  }
  wave.overlaps[number * kLanes + thread.lane()] = bits;
}

template <class T>
GRADINE_DEVICE void SettleWave<T>::operator()(const Thread& thread) const {
  if (thread.warp() > 0) return;
  const int lane = thread.lane();
  Index kept = kept_before(wave);
  // Lane `i` has word `i` of the boxes that this wave has suppressed so far.
  std::uint32_t suppressed = 0;
  for (int word = 0; word * kLanes < wave.size; ++word) {
    const int first = word * kLanes;
    const bool exists = first + lane < wave.size;
    const std::uint32_t near = exists ? wave.overlaps[(first + lane) * kLanes + word] : ~0U;
    std::uint32_t waiting = thread.ballot((near >> lane & 1) == 0);
    waiting &= ~thread.shuffle(suppressed, word);

    std::uint32_t survivors = 0;
    Index place = -1;
    while (waiting != 0) {
      const int next = lowest_bit(waiting);
      if (next == lane) place = kept;
      ++kept;
      survivors |= 1U << next;
      waiting &= ~survivors & ~thread.shuffle(near, next);
    }
#pragma unroll
    for (int i = 0; i < kLanes; ++i) {
      if ((survivors >> i & 1) != 0) suppressed |= wave.overlaps[(first + i) * kLanes + lane];
    }
    if (place < 0) continue;
    wave.kept[place] = wave.boxes[first + lane];
    keep[place] = wave.boxes[first + lane].row;
  }
  if (lane == 0) *count = kept;
}

KernelTable nms_kernels() { return real_kernels<KeyScores, RankBoxes, CompareWave, SettleWave>(); }

}  // namespace gradine::gpu
