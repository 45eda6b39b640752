// What holds for files of every format. Part of gradine::io.
//
// A file is written beside its place, flushed to disk and renamed, so it is replaced whole or not
// at all. If it is complete but cannot take its place, it is kept as "STEM.rescued.EXTENSION", and
// the error is a `Rescued`.
#pragma once

#include <gradine/error.h>

#include <cstdint>
#include <filesystem>
#include <span>

namespace gradine::io {

/// A file could not be written, but its contents are kept under the name that the message gives.
class GRADINE_API Rescued : public FileError {
 public:
  using FileError::FileError;
};

/// Throws now the `FileError` that writing the file would throw later, as far as can be told, and
/// changes nothing.
GRADINE_API void require_writable(const std::filesystem::path& file);
/// The same, and there must be room for this many bytes beside the file that they replace.
GRADINE_API void require_writable(const std::filesystem::path& file, std::uint64_t bytes);

/// Throws `FileError`.
GRADINE_API void write_file(const std::filesystem::path& file, std::span<const std::byte> bytes);

/// True if writing one would replace or create the other: through symbolic links, even dangling
/// ones, or as hard links to one file. Never throws.
GRADINE_API bool same_file(const std::filesystem::path& a, const std::filesystem::path& b);

}  // namespace gradine::io
