// Reading and writing whole files, with errors that name them.
#pragma once

#include <fmt/format.h>
#include <gradine/error.h>

#include <filesystem>
#include <span>
#include <vector>

#include "platform/files.h"

namespace gradine::io {

using Path = std::filesystem::path;

/// Text from a file, made fit for a message: printable, and of about `longest` bytes at most.
std::string excerpt(std::string_view text, std::size_t longest = 120);
/// "file: message" as one line of text, whatever bytes they hold. A long message is cut short.
std::string about(const Path& file, std::string_view message);

template <class Kind = FileError, class... Args>
[[noreturn]] void fail(const Path& file, fmt::format_string<Args...> pattern, Args&&... args) {
  throw Kind(about(file, fmt::format(pattern, std::forward<Args>(args)...)));
}

/// Calls `work`. If the system refuses it, the message is "file: cannot `action`: " and the reason.
template <class Work>
auto attempt(const Path& file, std::string_view action, const Work& work) {
  try {
    return work();
  } catch (const std::system_error& error) {
    fail(file, "cannot {}: {}", action, error.code().message());
  }
}

/// Throws if the name is that of a folder, a device or a pipe.
void refuse_special(const Path& file);

/// Throws `OutOfMemory` where the system would grant the bytes, and end the process that used them.
void require_memory(const Path& file, std::uint64_t bytes);

/// Calls `work`, and names the file if memory runs out.
template <class Work>
auto working_on(const Path& file, const Work& work) {
  try {
    return work();
  } catch (const std::bad_alloc&) {
    fail<OutOfMemory>(file, "out of memory");
  } catch (const OutOfMemory& error) {
    if (!std::string_view(error.what()).starts_with("out of memory")) throw;
    fail<OutOfMemory>(file, "{}", error.what());
  }
}

/// Deflate, which gzip and PNG use, makes at most 258 bytes of two bits.
inline constexpr std::uint64_t kMostInflation = 1032;

/// Reads a regular file from its start.
class Reader {
 public:
  enum class Gzip : std::uint8_t { never, if_found };

  Reader(Path file, Gzip gzip);
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;
  ~Reader();

  /// Of the file as it is stored.
  std::uint64_t size() const { return size_; }
  /// Throws if the file is too short for `count` more bytes, which a message calls `what`.
  void expect(std::uint64_t count, std::string_view what) const;
  /// The next `count` bytes. Memory grows with what the file really holds, whatever a header
  /// claims.
  std::vector<std::byte> read(std::uint64_t count, std::string_view what);
  /// Throws if anything follows, or if a checksum is wrong.
  void expect_end();

 private:
  std::size_t read_some(std::span<std::byte> into);

  Path file_;
  /// zlib takes it over, if `gzip_` is set.
  platform::File open_;
  void* gzip_ = nullptr;
  std::uint64_t size_ = 0;
  std::uint64_t position_ = 0;
};

/// A file that takes the place of `file` when it is complete. Until then it leaves no trace.
class AtomicWriter {
 public:
  explicit AtomicWriter(Path file);
  AtomicWriter(const AtomicWriter&) = delete;
  AtomicWriter& operator=(const AtomicWriter&) = delete;
  ~AtomicWriter();

  void write(std::span<const std::byte> bytes);
  /// If the file cannot be replaced, the bytes are kept under a name that the error gives.
  void commit();

 private:
  Path file_;
  /// `file_` with links followed.
  Path target_;
  Path temporary_;
  platform::File open_;
};

}  // namespace gradine::io
