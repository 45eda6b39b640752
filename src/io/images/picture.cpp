#include "io/images/picture.h"

#include <algorithm>
#include <array>

namespace gradine::io {

Picture::Picture(const Path& file, std::int64_t detail) {
  Reader reader(file, Reader::Gzip::never);
  const std::uint64_t size = reader.size();
  if (size == 0) fail(file, "is empty");
  if (size > kLargestPictureFile) {
    fail(file, "has {} bytes, and the limit for a picture is {}", size, kLargestPictureFile);
  }
  make_room(file, size);
  const std::vector<std::byte> contents = reader.read(size, "the picture");
  const std::span bytes(reinterpret_cast<const std::uint8_t*>(contents.data()), size);
  // Names often lie about the format.
  const std::string_view start(reinterpret_cast<const char*>(contents.data()), size);
  if (start.starts_with("\xff\xd8")) {
    decode_jpeg(file, bytes, detail);
  } else if (start.starts_with("\x89PNG")) {
    decode_png(file, bytes);
  } else {
    fail(file, "is neither JPEG nor PNG");
  }
}

void Picture::require_within_limit(const Path& file, std::int64_t columns, std::int64_t rows) {
  if (columns * rows <= kMostPixels) return;
  fail(file, "has {} x {} pixels, and the limit is {} in all", columns, rows, kMostPixels);
}

void Picture::make_room(const Path& file, std::uint64_t bytes) {
  // A picture of 16 million pixels, with alpha.
  constexpr std::uint64_t kMuch = std::uint64_t{64} << 20;
  static std::mutex large_pictures;
  if (bytes <= kMuch) return;
  require_memory(file, bytes);
  if (!turn_) turn_ = std::unique_lock(large_pictures);
}

Orientation exif_orientation(std::span<const std::uint8_t> exif) {
  const bool big_endian = !exif.empty() && exif[0] == 'M';
  const auto number = [&](std::size_t at, std::size_t bytes) {
    std::size_t value = 0;
    for (std::size_t i = 0; i < bytes && at + bytes <= exif.size(); ++i) {
      value = value << 8 | exif[at + (big_endian ? i : bytes - 1 - i)];
    }
    return value;
  };
  constexpr std::size_t kTiffMark = 42;
  constexpr std::size_t kOrientationTag = 0x112;
  constexpr std::size_t kShortType = 3;
  constexpr std::array<Orientation, 8> kMeanings{{{false, false, false},
                                                  {true, false, false},
                                                  {true, true, false},
                                                  {false, true, false},
                                                  {false, false, true},
                                                  {false, true, true},
                                                  {true, true, true},
                                                  {true, false, true}}};
  if (number(2, 2) != kTiffMark) return {};
  // The first directory is a count, and entries of 12 bytes: tag, type, count and value.
  const std::size_t directory = number(4, 4);
  for (std::size_t i = 0; i < number(directory, 2); ++i) {
    const std::size_t entry = directory + 2 + 12 * i;
    if (number(entry, 2) != kOrientationTag) continue;
    const std::size_t value = number(entry + 8, number(entry + 2, 2) == kShortType ? 2 : 4);
    if (value >= 1 && value <= kMeanings.size()) return kMeanings[value - 1];
  }
  return {};
}

}  // namespace gradine::io
