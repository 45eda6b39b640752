#include "interrupt.h"

#include <atomic>
#include <csignal>
#include <cstdint>
#include <ctime>
#include <initializer_list>

namespace gradine::cli {
namespace {

std::atomic<int> first_signal = 0;
std::atomic<std::int64_t> first_millisecond = 0;

/// A signal often comes twice at once: to the process, and to its group.
void on_signal(int number) {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  const std::int64_t millisecond = now.tv_sec * 1000 + now.tv_nsec / 1'000'000;
  if (std::int64_t first = 0; first_millisecond.compare_exchange_strong(first, millisecond)) {
    first_signal = number;
  } else if (millisecond - first >= 1000 && (number == SIGINT || number == SIGTERM)) {
    std::signal(number, SIG_DFL);
    std::raise(number);
  }
}

}  // namespace

void defer_interrupts() {
  for (const int number : {SIGINT, SIGTERM}) std::signal(number, on_signal);
  // Under nohup the run outlives its terminal.
  for (const int number : {SIGHUP, SIGUSR1, SIGUSR2, SIGXCPU}) {
    if (std::signal(number, on_signal) == SIG_IGN) std::signal(number, SIG_IGN);
  }
}

int pending_interrupt() { return first_signal; }

}  // namespace gradine::cli
