#include "io/file.h"

#include <gradine/info.h>
#include <gradine/io/text.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <cerrno>

namespace gradine::io {
namespace {

constexpr std::uint64_t kChunk = 1 << 20;

}  // namespace

void refuse_special(const Path& file) {
  std::error_code ignored;
  const auto status = std::filesystem::status(file, ignored);
  if (!exists(status) || is_regular_file(status)) return;
  fail(file, "is {}, expected a file", is_directory(status) ? "a folder" : "a device or a pipe");
}

std::string about(const Path& file, std::string_view message) {
  constexpr std::size_t kLongest = 2000;
  return printable(file.string()) + ": " + excerpt(message, kLongest);
}

std::string excerpt(std::string_view text, std::size_t longest) {
  if (text.size() <= longest) return printable(text);
  // Cut before a character, not at one of UTF-8's continuation bytes.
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
  attempt(file_, "open it", [&] {
    open_ = platform::File::open(file_);
    size_ = open_.status().size;
  });
  if (gzip == Gzip::never) return;
  gzip_ = gzdopen(open_.descriptor(), "rb");
  if (gzip_ == nullptr) fail<OutOfMemory>(file_, "out of memory");
  open_.release();
}

Reader::~Reader() {
  if (gzip_ != nullptr) gzclose(static_cast<gzFile>(gzip_));
}

std::size_t Reader::read_some(std::span<std::byte> into) {
  if (gzip_ == nullptr) return attempt(file_, "read it", [&] { return open_.read(into); });
  auto* const stream = static_cast<gzFile>(gzip_);
  const int got = gzread(stream, into.data(), static_cast<unsigned>(into.size()));
  int status = Z_OK;
  gzerror(stream, &status);
  if (status == Z_ERRNO) fail(file_, "cannot read it: {}", std::generic_category().message(errno));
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

}  // namespace gradine::io
