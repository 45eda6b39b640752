// A task ranks whole lines.
#include "ops/common/radix_sort.h"
#include "ops/sorting/plans.h"

namespace gradine::sorting {
namespace {

/// Puts the first k of a line in order at the front of `kept`, which holds more than k. Candidates
/// collect there, and when it is full, all but the best k go. Most elements then fail one
/// comparison with the k-th, and the time is linear in the line for any data.
template <class KeyAt>
void select_first(const KeyAt& key_at, Index extent, Index k, std::span<KeyedRow> kept) {
  const auto before = [](const KeyedRow& a, const KeyedRow& b) { return a.before(b); };
  const auto kth = kept.begin() + (k - 1);
  for (Index i = 0; i < std::ssize(kept); ++i) kept[i] = {key_at(i), i};
  auto end = kept.end();
  for (Index i = std::ssize(kept); i < extent; ++i) {
    if (end == kept.end()) {
      std::nth_element(kept.begin(), kth, end, before);
      end = kth + 1;
    }
    if (const std::uint64_t key = key_at(i); key < kth->key) *end++ = {key, i};
  }
  std::sort(kept.begin(), end, before);
}

}  // namespace

void add_cpu_ranking(Planner& plan, const Ranking& ranking) {
  const auto [outer, extent, inner] = ranking.lines;
  const Index k = ranking.k;
  const Index lines = outer * inner;
  const Index task_lines = even_part(lines, kTaskElements / extent);
  const Index tasks = ceil_div(lines, task_lines);
  // A radix sort takes about as long as selecting an eighth of the line.
  const bool sorts_all = 8 * k > extent;
  const auto scratch = plan.worker_scratch<KeyedRow>(2 * (sorts_all ? extent : k), tasks);

  const auto rank_line = [k, sorts_all, along = ranking.lines](const Keys& keys, Index line,
                                                               KeyedRow* items, Index* indices) {
    const Index plane = line / along.inner;
    const Index column = line % along.inner;
    const auto key_at = [&](Index i) {
      return keys[(plane * along.extent + i) * along.inner + column];
    };
    if (sorts_all) {
      for (Index i = 0; i < along.extent; ++i) items[i] = {key_at(i), i};
      radix_sort(std::span(items, along.extent), items + along.extent);
    } else {
      select_first(key_at, along.extent, k, std::span(items, 2 * k));
    }
    for (Index i = 0; i < k; ++i) indices[(plane * k + i) * along.inner + column] = items[i].row;
  };
  plan.step([=](const Run& run) {
    const Keys keys = ranking.keys(run);
    Index* const indices = run.data<Index>(ranking.indices);
    parallel_for(run.context(), tasks, [&](Index task, int worker) {
      for (Index line = task * task_lines; line < std::min(lines, (task + 1) * task_lines);
           ++line) {
        rank_line(keys, line, run.data(scratch, worker), indices);
      }
    });
  });
}

}  // namespace gradine::sorting
