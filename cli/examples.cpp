#include "examples.h"

#include <fmt/format.h>
#include <gradine/error.h>

#include <atomic>
#include <numeric>

#include "output.h"

namespace gradine::cli {

struct Examples::Unreadable {
  explicit Unreadable(std::int64_t size) : is_gone(size) {}

  /// Calls `load` on the first example from `index` on that is still there.
  template <class Load>
  std::int64_t load_from(std::int64_t index, const Load& load) {
    const std::int64_t size = std::ssize(is_gone);
    for (; 2 * count <= size; index = (index + 1) % size) {
      if (is_gone[index]) continue;
      try {
        return load(index);
      } catch (const FileError& error) {
        if (is_gone[index].exchange(true)) continue;
        print_message(fmt::format("skipped {}", error.what()));
        ++count;
      }
    }
    throw FileError(fmt::format("most of {} pictures can no longer be read", size));
  }

  std::vector<std::atomic<bool>> is_gone;
  std::atomic<std::int64_t> count = 0;
};

Examples::Examples(Dataset data)
    : unreadable_(std::make_shared<Unreadable>(data.size)), data_(data) {
  data_.load = [unreadable = unreadable_, load = std::move(data.load)](std::int64_t index,
                                                                       std::span<float> example) {
    return unreadable->load_from(index, [&](std::int64_t i) { return load(i, example); });
  };
  if (!data.load_varied) return;
  data_.load_varied = [unreadable = unreadable_, load = std::move(data.load_varied)](
                          std::int64_t index, std::uint64_t seed, std::span<float> example) {
    return unreadable->load_from(index, [&](std::int64_t i) { return load(i, seed, example); });
  };
}

Metrics Examples::evaluate(const Judge& judge, std::int64_t first, std::int64_t stride,
                           const std::function<void()>& before_each) const {
  std::vector<std::int64_t> indices;
  for (std::int64_t i = first; i < size(); i += stride) indices.push_back(i);
  Dataset chosen = data_;
  chosen.load = [&](std::int64_t index, std::span<float> example) {
    if (before_each) before_each();
    return data_.load(indices[index], example);
  };
  const auto drop_gone = [&] {
    return std::erase_if(indices, [&](std::int64_t i) { return unreadable_->is_gone[i].load(); }) >
           0;
  };
  drop_gone();
  // A pass that finds an example gone has counted another twice, so it is made again.
  while (!indices.empty()) {
    chosen.size = std::ssize(indices);
    Metrics metrics =
        gradine::evaluate(judge.model, chosen, judge.batch, judge.context, judge.loss);
    if (!drop_gone()) return metrics;
  }
  return {};
}

std::int64_t examples_in(const Metrics& metrics) {
  return std::accumulate(metrics.examples.begin(), metrics.examples.end(), std::int64_t{0});
}

}  // namespace gradine::cli
