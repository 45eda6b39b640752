// The one place where work meets threads.
//
// Results stay the same at every thread count because callers cut their work into tasks by the
// problem's shape alone, and no task reads what another writes. Threads only decide who takes
// which task.
#pragma once

#include <gradine/context.h>

#include "core/index.h"

namespace gradine {

/// Elements that make a memory-bound task worth handing to a thread: about 10 microseconds.
inline constexpr Index kTaskElements = 1 << 15;

/// A callable `void(Index task, int worker)`, referred to without allocating.
class TaskRef {
 public:
  template <class Task>
  TaskRef(const Task& task)
      : task_(&task), call_([](const void* erased, Index index, int worker) {
          (*static_cast<const Task*>(erased))(index, worker);
        }) {}

  void operator()(Index index, int worker) const { call_(task_, index, worker); }

 private:
  const void* task_;
  void (*call_)(const void*, Index, int);
};

/// The most workers that `parallel_for` uses in this context. Throws for a bad thread count.
int thread_count(const Context& context);

/// Calls `task(index, worker)` for each index below `tasks`. No two calls run at once with the
/// same `worker`, which is below `min(tasks, thread_count(context))`. Workers take the caller's
/// floating-point mode, and the first exception is rethrown here. One task runs inline, and any
/// number may, so no task may wait for another.
void parallel_for(const Context& context, Index tasks, TaskRef task);

/// Calls `body(begin, end)` on ranges that cover `count` items of `cost` elements each.
template <class Body>
void parallel_ranges(const Context& context, Index count, Index cost, const Body& body) {
  const Index size = even_part(count, kTaskElements / std::max<Index>(cost, 1));
  parallel_for(context, ceil_div(count, size),
               [&](Index task, int) { body(task * size, std::min(count, (task + 1) * size)); });
}

}  // namespace gradine
