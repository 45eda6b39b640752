#include "platform/console.h"

#include <atomic>
#include <csignal>
#include <filesystem>

#include "platform/windows/api.h"
// It needs the types of the one above.
#include <shellapi.h>

namespace gradine::platform {
namespace {

std::atomic<bool> is_interrupted = false;

/// Declining the second event has the system end the program.
BOOL WINAPI on_control(DWORD /*event*/) { return is_interrupted.exchange(true) ? FALSE : TRUE; }

}  // namespace

std::vector<std::string> start_program(int /*argc*/, char** /*argv*/) {
  SetConsoleOutputCP(CP_UTF8);
  const HANDLE errors = GetStdHandle(STD_ERROR_HANDLE);
  if (DWORD mode = 0; GetConsoleMode(errors, &mode) != 0) {
    SetConsoleMode(errors, mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
  }
  // `argv` has lost what the code page cannot spell.
  int count = 0;
  wchar_t** const words = CommandLineToArgvW(GetCommandLineW(), &count);
  std::vector<std::string> arguments;
  for (int i = 1; i < count; ++i) arguments.push_back(std::filesystem::path(words[i]).string());
  LocalFree(words);
  return arguments;
}

void survive_broken_pipes() {}

bool is_terminal() { return terminal_columns() > 0; }

int terminal_columns() {
  CONSOLE_SCREEN_BUFFER_INFO screen{};
  if (GetConsoleScreenBufferInfo(GetStdHandle(STD_ERROR_HANDLE), &screen) == 0) return 0;
  return screen.srWindow.Right - screen.srWindow.Left + 1;
}

void defer_interrupts() { SetConsoleCtrlHandler(on_control, TRUE); }
int pending_interrupt() { return is_interrupted ? SIGINT : 0; }

}  // namespace gradine::platform
