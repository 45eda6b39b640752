#include "platform/console.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdint>
#include <ctime>
#include <initializer_list>

namespace gradine::platform {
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

std::vector<std::string> start_program(int argc, char** argv) {
  std::signal(SIGXFSZ, SIG_IGN);
  // No file may take the number of a standard stream that is closed, and so its lines. Each call
  // takes the lowest number that is free. Writing to it then fails, as it should.
  int descriptor = 0;
  while (descriptor >= 0 && descriptor <= STDERR_FILENO) descriptor = open("/dev/null", O_RDONLY);
  if (descriptor >= 0) close(descriptor);
  return {argv + std::min(argc, 1), argv + argc};
}

void survive_broken_pipes() { std::signal(SIGPIPE, SIG_IGN); }

bool is_terminal() { return isatty(STDERR_FILENO) != 0; }

int terminal_columns() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 ? size.ws_col : 0;
}

void defer_interrupts() {
  for (const int number : {SIGINT, SIGTERM}) std::signal(number, on_signal);
  // Under nohup the run outlives its terminal.
  for (const int number : {SIGHUP, SIGUSR1, SIGUSR2, SIGXCPU}) {
    if (std::signal(number, on_signal) == SIG_IGN) std::signal(number, SIG_IGN);
  }
}

int pending_interrupt() { return first_signal; }

}  // namespace gradine::platform
