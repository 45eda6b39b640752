// A thread's last code runs under the loader's lock, which a worker needs in order to end. So no
// pool is destroyed here: that of a thread which ends is left, asleep, for the next thread.
#include "platform/own_pool.h"

#include <array>
#include <atomic>

#include "platform/threads.h"
#include "platform/windows/api.h"

namespace gradine::platform {
namespace {

/// There is no lock, since the process's exit may have killed its holder.
std::array<std::atomic<ThreadPool*>, 256> spare_pools{};

ThreadPool* spare_or_new_pool() {
  for (auto& slot : spare_pools) {
    if (ThreadPool* const pool = slot.exchange(nullptr)) return pool;
  }
  return new ThreadPool;
}

void WINAPI leave_pool(void* pool) {
  for (auto& slot : spare_pools) {
    ThreadPool* empty = nullptr;
    if (slot.compare_exchange_strong(empty, static_cast<ThreadPool*>(pool))) return;
  }
}

/// The workers' code must stay, so this also keeps the library from being unloaded.
DWORD make_key() {
  HMODULE own = nullptr;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_PIN | GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS,
                     reinterpret_cast<LPCWSTR>(&spare_pools), &own);
  return FlsAlloc(leave_pool);
}

}  // namespace

ThreadPool* own_pool() {
  static const DWORD key = make_key();
  if (key != FLS_OUT_OF_INDEXES && FlsGetValue(key) == nullptr)
    FlsSetValue(key, spare_or_new_pool());
  return static_cast<ThreadPool*>(FlsGetValue(key));
}

bool is_forked_child() { return false; }

void lock_across_forks(void (*)(), void (*)()) {}

}  // namespace gradine::platform
