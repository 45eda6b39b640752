// Files, beyond what std::filesystem offers. Failures throw `std::system_error`.
#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <utility>

namespace gradine::platform {

using Path = std::filesystem::path;

/// An open file, which no child process inherits.
class File {
 public:
  static File open(const Path& path);
  /// Opens `folder / names` and follows no link among the names, not even one that is made
  /// meanwhile where the system can see to that.
  static File open_below(const Path& folder, const Path& names);
  /// To write. It fails with `std::errc::file_exists` if the name is taken.
  static File create(const Path& path);

  File() = default;
  File(File&& other) noexcept : descriptor_(other.release()) {}
  File& operator=(File other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    return *this;
  }
  ~File();

  struct Status {
    bool is_regular;
    std::uint64_t size;
    /// The same for all names of one file.
    std::pair<std::uint64_t, std::uint64_t> identity;
  };
  Status status() const;

  void seek(std::uint64_t offset) const;
  /// These return how many bytes they moved, which may be fewer. At the end, `read` returns 0.
  std::size_t read(std::span<std::byte> bytes) const;
  std::size_t write(std::span<const std::byte> bytes) const;
  /// Waits until the disk has all that was written.
  void sync() const;

  /// The C library's number for it, as zlib takes it.
  int descriptor() const { return descriptor_; }
  /// The same, which the caller must then close.
  int release() { return std::exchange(descriptor_, -1); }

 private:
  /// Throws what `errno` says if the descriptor is negative.
  explicit File(int descriptor);

  int descriptor_ = -1;
};

/// Makes a rename in the folder outlast a crash. A folder that may not be read, or a file system
/// that cannot sync one, is no failure.
void sync_folder(const Path& folder);

/// Why no other file can be renamed to this one, which lies in `folder` and is no link. Empty if
/// nothing shows.
std::string obstacle_to_replacing(const Path& file, const Path& folder);
/// Those reasons that only one system has.
std::string own_obstacle_to_replacing(const Path& file, const Path& folder);

/// The largest file that the process may write.
std::uint64_t file_size_limit();
/// True for root, for whom some file systems keep blocks.
bool may_use_reserved_blocks();

/// The variable's value, or an empty path.
Path path_in_environment(const char* variable);
Path home_folder();

}  // namespace gradine::platform
