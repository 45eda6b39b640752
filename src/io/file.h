// Reading and writing whole files, with errors that name them.
#pragma once

#include <fmt/format.h>
#include <gradine/error.h>

#include <filesystem>
#include <span>
#include <vector>

namespace gradine::io {

using Path = std::filesystem::path;

template <class... Args>
[[noreturn]] void fail(const Path& file, fmt::format_string<Args...> pattern, Args&&... args) {
  throw FileError(file.string() + ": " + fmt::format(pattern, std::forward<Args>(args)...));
}

/// Reads a regular file from its start.
class Reader {
 public:
  enum class Gzip : std::uint8_t { never, if_found };

  Reader(Path file, Gzip gzip);
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;
  ~Reader();

  /// The next `count` bytes, which a message calls `what`. Memory grows with what the file really
  /// holds, whatever a header claims.
  std::vector<std::byte> read(std::uint64_t count, std::string_view what);
  /// Throws if anything follows, or if a checksum is wrong.
  void expect_end();

 private:
  std::size_t read_some(std::span<std::byte> into);

  Path file_;
  int descriptor_ = -1;
  void* gzip_ = nullptr;
};

/// A file that takes the place of `file` when it is complete, and otherwise leaves no trace.
class AtomicWriter {
 public:
  explicit AtomicWriter(Path file);
  AtomicWriter(const AtomicWriter&) = delete;
  AtomicWriter& operator=(const AtomicWriter&) = delete;
  ~AtomicWriter();

  void write(std::span<const std::byte> bytes);
  void commit();

 private:
  Path file_;
  /// `file_` with links followed.
  Path target_;
  Path temporary_;
  int descriptor_ = -1;
};

}  // namespace gradine::io
