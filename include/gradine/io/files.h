// What holds for files of every format. Part of gradine::io.
#pragma once

#include <gradine/api.h>

#include <filesystem>

namespace gradine::io {

/// Throws now the `FileError` that writing the file would throw later, as far as can be told, and
/// changes nothing.
GRADINE_API void require_writable(const std::filesystem::path& file);

}  // namespace gradine::io
