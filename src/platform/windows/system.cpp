// The platform layer on Windows.
#include <gradine/error.h>
#include <malloc.h>

#include <bit>
#include <filesystem>
#include <limits>
#include <thread>

#include "platform/cores.h"
#include "platform/library.h"
#include "platform/limits.h"
#include "platform/memory.h"
#include "platform/threads.h"
#include "platform/windows/api.h"

namespace gradine::platform {

int allowed_cores() {
  DWORD_PTR own = 0;
  DWORD_PTR all = 0;
  const bool is_narrowed =
      GetProcessAffinityMask(GetCurrentProcess(), &own, &all) != 0 && own != all;
  return is_narrowed ? std::popcount(own) : static_cast<int>(std::thread::hardware_concurrency());
}

int current_core() { return -1; }
void leave_core(int /*core*/) {}
void lower_thread_priority() { SetThreadPriority(GetCurrentThread(), THREAD_PRIORITY_LOWEST); }

// Despite its name, this member is all that the process may commit.
std::int64_t memory_limit() {
  MEMORYSTATUSEX memory{};
  memory.dwLength = sizeof memory;
  GlobalMemoryStatusEx(&memory);
  return static_cast<std::int64_t>(memory.ullTotalPageFile);
}

double address_space_limit() { return std::numeric_limits<double>::infinity(); }
double thread_stack_bytes() { return 2 << 20; }

int cpu_quota() { return std::numeric_limits<int>::max(); }

void* allocate_aligned(std::size_t bytes, std::size_t alignment) {
  return _aligned_malloc(bytes, alignment);
}
void free_aligned(void* memory) { _aligned_free(memory); }

// The GPUs' back ends and the Python package are for Linux.
std::string library_path(std::string_view file, const char* /*variable*/) {
  return std::string(file);
}

void* load_symbol(const std::string& path, const char* symbol, Symbols /*symbols*/) {
  const HMODULE library = LoadLibraryW(std::filesystem::path(path).c_str());
  const FARPROC address = library != nullptr ? GetProcAddress(library, symbol) : nullptr;
  if (address == nullptr)
    throw Unsupported(path + ": " + std::system_category().message(GetLastError()));
  return reinterpret_cast<void*>(address);
}

bool is_pytorch_loaded() { return false; }

}  // namespace gradine::platform
