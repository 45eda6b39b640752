#include "train/loader.h"

#include <system_error>

#include "core/parallel.h"
#include "platform/threads.h"

namespace gradine {

Loader::Loader(Dataset data, Index batch, Context context)
    : data_(std::move(data)),
      batch_(batch),
      context_(std::move(context)),
      examples_(input(joined({batch}, data_.shape))),
      labels_(input({batch}, DType::i64)) {}

Loader::~Loader() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_all();
  for (std::thread& helper : helpers_) helper.join();
}

Index Loader::fetch(const Draw& draw, std::span<float> example) const {
  return draw.seed && data_.load_varied ? data_.load_varied(draw.index, *draw.seed, example)
                                        : data_.load(draw.index, example);
}

void Loader::load(std::span<const Draw> draws) {
  const Index count = std::ssize(draws);
  examples_.resize(joined({count}, data_.shape));
  labels_.resize({count});
  const std::span<float> values = examples_.write<float>();
  const std::span<Index> answers = labels_.write<Index>();
  const Index size = data_.shape.product();
  const auto load_one = [&](Index i, int /*worker*/) {
    const std::span<float> example = values.subspan(i * size, size);
    Slot* const slot = slots_.empty() ? nullptr : &slots_[i];
    if (slot && slot->withdraw() && slot->state == Slot::State::ready && slot->draw == draws[i]) {
      std::ranges::copy(slot->values, example.begin());
      answers[i] = slot->label;
    } else {
      answers[i] = fetch(draws[i], example);
    }
  };
  if (data_.load_ahead) return parallel_for(context_, count, load_one);
  for (Index i = 0; i < count; ++i) load_one(i, 0);
}

void Loader::expect(std::span<const Draw> draws) {
  // With the caller's own pool, the library starts no thread.
  if (!data_.load_ahead || context_.parallel_for || draws.empty()) return;
  if (slots_.empty()) start_helpers();
  for (std::size_t i = 0; i < draws.size(); ++i) {
    if (!slots_[i].withdraw()) continue;
    slots_[i].draw = draws[i];
    slots_[i].state = Slot::State::wanted;
  }
  {
    const std::lock_guard lock(mutex_);
    ++requests_;
  }
  wake_.notify_all();
}

void Loader::start_helpers() {
  slots_ = std::vector<Slot>(batch_);
  for (Slot& slot : slots_) slot.values.resize(data_.shape.product());
  try {
    while (std::ssize(helpers_) < std::min<Index>(thread_count(context_), batch_)) {
      helpers_.emplace_back([this] { help(); });
    }
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): `load` needs no helper.
  }
}

void Loader::help() {
  platform::lower_thread_priority();
  for (Index served = 0; !stopping_;) {
    {
      std::unique_lock lock(mutex_);
      wake_.wait(lock, [&] { return stopping_ || requests_ != served; });
      served = requests_;
    }
    for (Slot& slot : slots_) {
      if (!stopping_ && slot.change(Slot::State::wanted, Slot::State::loading)) fill(slot);
    }
  }
}

void Loader::fill(Slot& slot) const {
  try {
    slot.label = fetch(slot.draw, slot.values);
    slot.state = Slot::State::ready;
  } catch (...) {
    // `load` will try again, and throw to its caller.
    slot.state = Slot::State::empty;
  }
}

}  // namespace gradine
