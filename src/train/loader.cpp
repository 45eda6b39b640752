#include "train/loader.h"

#include <system_error>

#include "core/element.h"
#include "core/parallel.h"
#include "core/text.h"
#include "platform/threads.h"

namespace gradine {
namespace {

std::span<std::byte> bytes_in(const Tensor& tensor) {
  return {static_cast<std::byte*>(tensor.mutable_data()),
          static_cast<std::size_t>(tensor.size_bytes())};
}

}  // namespace

TensorDataset loadable(Dataset data) {
  require(data.size >= 1 && data.load != nullptr, "the data set is empty");
  return {data.size,
          {Spec(data.shape), Spec(Shape(), DType::i64)},
          [load = std::move(data.load), load_varied = std::move(data.load_varied)](
              Index index, std::optional<std::uint64_t> seed, std::span<const Tensor> example) {
            const std::span values(example[0].mutable_data<float>(), example[0].count());
            *example[1].mutable_data<Index>() =
                seed && load_varied ? load_varied(index, *seed, values) : load(index, values);
          },
          data.load_ahead};
}

TensorDataset loadable(TensorDataset data) {
  require(data.size >= 1 && data.load != nullptr && !data.tensors.empty(), "the data set is empty");
  for (const Spec& spec : data.tensors) {
    require(spec == Spec(spec.shape(), spec.dtype()),
            "an example's tensor is {}, expected one that is row-major and on the CPU", spec);
  }
  data.load = [load = std::move(data.load)](Index index, std::optional<std::uint64_t> seed,
                                            std::span<const Tensor> example) {
    for (const Tensor& tensor : example) std::ranges::fill(bytes_in(tensor), std::byte{0});
    load(index, seed, example);
  };
  return data;
}

Loader::Loader(TensorDataset data, Index batch, Context context)
    : data_(std::move(data)), batch_(batch), context_(std::move(context)) {
  for (const Spec& spec : data_.tensors) {
    inputs_.push_back(input(joined({batch}, spec.shape()), spec.dtype()));
  }
}

Loader::~Loader() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_all();
  for (std::thread& helper : helpers_) helper.join();
}

void Loader::open_inputs(Index count) {
  if (std::ssize(places_) < count) places_.resize(count, std::vector<Tensor>(inputs_.size()));
  for (std::size_t k = 0; k < inputs_.size(); ++k) {
    const Spec& spec = data_.tensors[k];
    inputs_[k].resize(joined({count}, spec.shape()));
    auto* const first = with_type(spec.dtype(), [&]<class T>(T) {
      using Written = std::conditional_t<std::is_same_v<T, BoolByte>, bool, T>;
      return std::as_writable_bytes(inputs_[k].write<Written>()).data();
    });
    for (Index i = 0; i < count; ++i) {
      places_[i][k] = Tensor::wrap(static_cast<void*>(first + i * spec.size_bytes()), spec);
    }
  }
}

void Loader::load(std::span<const Draw> draws) {
  const Index count = std::ssize(draws);
  open_inputs(count);
  const auto load_one = [&](Index i, int /*worker*/) {
    Slot* const slot = slots_.empty() ? nullptr : &slots_[i];
    if (slot && slot->withdraw() && slot->state == Slot::State::ready && slot->draw == draws[i]) {
      for (std::size_t k = 0; k < inputs_.size(); ++k) {
        std::ranges::copy(bytes_in(slot->example[k]), bytes_in(places_[i][k]).begin());
      }
    } else {
      data_.load(draws[i].index, draws[i].seed, places_[i]);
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
  for (Slot& slot : slots_) {
    for (const Spec& spec : data_.tensors) slot.example.push_back(Tensor::zeros(spec));
  }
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
    data_.load(slot.draw.index, slot.draw.seed, slot.example);
    slot.state = Slot::State::ready;
  } catch (...) {
    // `load` will try again, and throw to its caller.
    slot.state = Slot::State::empty;
  }
}

}  // namespace gradine
