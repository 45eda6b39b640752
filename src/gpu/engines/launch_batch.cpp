#include "gpu/engines/launch_batch.h"

#include <numeric>
#include <utility>

#include "gpu/engines/launch.h"

namespace gradine::gpu {
namespace {

thread_local LaunchBatch* recording_batch = nullptr;

}  // namespace

LaunchBatch* LaunchBatch::recording() { return recording_batch; }

void LaunchBatch::record(const std::function<void()>& call) {
  const std::unique_ptr<LaunchBatch, void (*)(LaunchBatch*)> stop(
      this, [](LaunchBatch*) { recording_batch = nullptr; });
  recording_batch = this;
  position_ = 0;
  call();
}

void LaunchBatch::add(const Launch& launch) {
  auto group = std::ranges::find_if(groups_, [&](const Group& each) {
    return each.position == position_ && each.kernel == launch.kernel;
  });
  if (group == groups_.end()) {
    const auto later = std::ranges::upper_bound(groups_, position_, {}, &Group::position);
    group = groups_.insert(later, {position_, launch.kernel, launch.batched});
  }
  group->blocks.push_back(launch.blocks);
  group->arguments.insert(group->arguments.end(), launch.arguments.begin(), launch.arguments.end());
  ++position_;
}

void LaunchBatch::flush(Device device, const Context& context) {
  for (const Group& group : std::exchange(groups_, {})) {
    if (group.batched != nullptr && group.blocks.size() > 1) {
      run_merged(group, device, context);
      continue;
    }
    const std::size_t size = group.arguments.size() / group.blocks.size();
    for (std::size_t i = 0; i < group.blocks.size(); ++i) {
      enqueue(back_end(device), group.kernel, &group.arguments[i * size], group.blocks[i],
              context.stream);
    }
  }
}

void LaunchBatch::run_merged(const Group& group, Device device, const Context& context) {
  std::vector<Index> ends(group.blocks.size());
  std::partial_sum(group.blocks.begin(), group.blocks.end(), ends.begin());
  std::vector<std::byte> bytes = group.arguments;
  const std::span ends_bytes = std::as_bytes(std::span(ends));
  bytes.insert(bytes.end(), ends_bytes.begin(), ends_bytes.end());

  if (next_table_ == tables_.size()) tables_.emplace_back();
  Table& table = tables_[next_table_++];
  if (table.bytes != bytes || table.memory.device() != device) {
    Tensor memory = Tensor::empty(Spec({std::ssize(bytes)}, DType::u8, {}, device), context);
    upload(device, memory.mutable_data(), bytes.data(), std::ssize(bytes), context.stream);
    table = {std::move(bytes), std::move(memory)};
  }
  const auto* const kernels = static_cast<const std::byte*>(table.memory.data());
  const LaunchTable arguments{
      std::ssize(ends), reinterpret_cast<const Index*>(kernels + group.arguments.size()), kernels};
  enqueue(back_end(device), group.batched, &arguments, ends.back(), context.stream);
}

}  // namespace gradine::gpu
