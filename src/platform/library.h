// Shared libraries.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace gradine::platform {

/// The path in the environment variable, or else `file` in the core library's folder. A privileged
/// process ignores the variable.
std::string library_path(std::string_view file, const char* variable);

/// Whether libraries that are loaded later see this one's symbols.
enum class Symbols : std::uint8_t { local, global };

/// Loads a library for the rest of the process's life, and returns the address of a symbol in it.
/// Throws `Unsupported` with the loader's reason.
void* load_symbol(const std::string& path, const char* symbol, Symbols symbols = Symbols::local);

/// True if PyTorch's libraries are in the process. Quick enough to ask before each kernel.
bool is_pytorch_loaded();

}  // namespace gradine::platform
