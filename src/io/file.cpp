#include "io/file.h"

#include <fcntl.h>
#include <gradine/info.h>
#include <gradine/io/files.h>
#include <gradine/io/text.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>

namespace gradine::io {
namespace {

constexpr std::uint64_t kChunk = 1 << 20;

[[noreturn]] void fail_system(const Path& file, std::string_view action) {
  fail(file, "cannot {}: {}", action, std::generic_category().message(errno));
}

void refuse_special(const Path& file) {
  std::error_code ignored;
  const auto status = std::filesystem::status(file, ignored);
  if (!exists(status) || is_regular_file(status)) return;
  fail(file, "is {}, expected a file", is_directory(status) ? "a folder" : "a device or a pipe");
}

/// Where a chain of links ends, whether or not a file is there. A circle ends on one of its links.
Path behind_links(Path file) {
  constexpr int kMostLinks = 40;
  for (int i = 0; i < kMostLinks; ++i) {
    std::error_code no_link;
    const Path next = read_symlink(file, no_link);
    if (no_link) break;
    file = file.parent_path() / next;
  }
  return file;
}

}  // namespace

std::string about(const Path& file, std::string_view message) {
  constexpr std::size_t kLongest = 2000;
  return printable(file.string()) + ": " + excerpt(message, kLongest);
}

std::string excerpt(std::string_view text, std::size_t longest) {
  if (text.size() <= longest) return printable(text);
  // The further bytes of a letter begin with the bits 10.
  while (longest > 0 && (text[longest] & 0xc0) == 0x80) --longest;
  return printable(text.substr(0, longest)) + "...";
}

void require_memory(const Path& file, std::uint64_t bytes) {
  if (bytes <= kChunk) return;
  const std::uint64_t limit = info().memory_bytes;
  if (bytes <= limit) return;
  fail<OutOfMemory>(file, "out of memory: it needs at least {} bytes, and the process may have {}",
                    bytes, limit);
}

Reader::Reader(Path file, Gzip gzip) : file_(std::move(file)) {
  refuse_special(file_);
  descriptor_ = open(file_.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor_ < 0) fail_system(file_, "open it");
  if (struct stat status{}; fstat(descriptor_, &status) == 0) size_ = status.st_size;
  if (gzip == Gzip::never) return;
  gzip_ = gzdopen(descriptor_, "rb");
  if (gzip_ != nullptr) return;
  close(descriptor_);
  fail<OutOfMemory>(file_, "out of memory");
}

Reader::~Reader() { gzip_ != nullptr ? gzclose(static_cast<gzFile>(gzip_)) : close(descriptor_); }

std::size_t Reader::read_some(std::span<std::byte> into) {
  if (gzip_ == nullptr) {
    const ssize_t got = ::read(descriptor_, into.data(), into.size());
    if (got < 0) fail_system(file_, "read it");
    return got;
  }
  auto* const stream = static_cast<gzFile>(gzip_);
  const int got = gzread(stream, into.data(), static_cast<unsigned>(into.size()));
  int status = Z_OK;
  gzerror(stream, &status);
  if (status == Z_ERRNO) fail_system(file_, "read it");
  if (status == Z_MEM_ERROR) fail<OutOfMemory>(file_, "out of memory");
  if (status == Z_BUF_ERROR) fail(file_, "is truncated: its gzip stream ends early");
  if (got < 0) fail(file_, "is damaged: its gzip stream does not decode");
  return got;
}

void Reader::expect(std::uint64_t count, std::string_view what) const {
  const bool packed = gzip_ != nullptr && gzdirect(static_cast<gzFile>(gzip_)) == 0;
  const std::uint64_t most = std::max(size_ * (packed ? kMostInflation : 1), position_) - position_;
  if (count <= most) return;
  fail(file_, "is truncated: {} needs {} bytes, and has {}{}", what, count,
       packed ? "at most " : "", most);
}

std::vector<std::byte> Reader::read(std::uint64_t count, std::string_view what) {
  expect(count, what);
  require_memory(file_, count);
  std::vector<std::byte> bytes;
  bytes.reserve(count);
  while (bytes.size() < count) {
    const std::size_t have = bytes.size();
    bytes.resize(have + std::min(kChunk, count - have));
    const std::size_t got = read_some(std::span(bytes).subspan(have));
    if (got == 0) fail(file_, "is truncated: {} needs {} bytes, and has {}", what, count, have);
    bytes.resize(have + got);
  }
  position_ += count;
  return bytes;
}

void Reader::expect_end() {
  std::array<std::byte, 1> more{};
  if (read_some(more) > 0) fail(file_, "holds more data than its header says");
}

AtomicWriter::AtomicWriter(Path file) : file_(std::move(file)) {
  static std::atomic<unsigned> counter;
  refuse_special(file_);
  if (!file_.has_filename()) fail(file_, "is not the name of a file");
  target_ = behind_links(file_);
  struct stat old{};
  const bool replaces = stat(target_.c_str(), &old) == 0;
  if (replaces ? access(target_.c_str(), W_OK) != 0 : errno != ENOENT)
    fail_system(file_, "write it");
  do {
    temporary_ = target_.parent_path() / fmt::format(".gradine-{}-{}.part", getpid(), counter++);
    descriptor_ = open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  } while (descriptor_ < 0 && errno == EEXIST);
  if (descriptor_ < 0) fail_system(file_, "write in its folder");
  if (replaces) fchmod(descriptor_, old.st_mode & 0777);
}

AtomicWriter::~AtomicWriter() {
  close(descriptor_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void AtomicWriter::write(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) fail_system(file_, "write it");
    bytes = bytes.subspan(std::max<ssize_t>(written, 0));
  }
}

void AtomicWriter::commit() {
  if (fsync(descriptor_) != 0) fail_system(file_, "write it");
  if (rename(temporary_.c_str(), target_.c_str()) != 0) fail_system(file_, "replace it");
  temporary_.clear();
}

void require_writable(const Path& file) { static_cast<void>(AtomicWriter(file)); }

}  // namespace gradine::io
