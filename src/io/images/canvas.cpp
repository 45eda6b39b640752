#include "io/images/canvas.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace gradine::io {
namespace {

std::uint8_t on_white(std::uint8_t level, std::uint8_t alpha) {
  return 255 - ((255 - level) * alpha + 127) / 255;
}

/// Exact for a pixel that is opaque.
float on_white(float level, float alpha) { return std::lerp(255.0F, level, alpha / 255); }

/// Takes away the alpha that follows each pixel's colours.
template <class Level>
std::span<Level> without_alpha(std::span<Level> row, int colours, Content content) {
  std::size_t kept = 0;
  for (std::size_t at = 0; at < row.size(); at += colours + 1) {
    const Level alpha = row[at + colours];
    const bool is_black = alpha == 0 && colours > 1;
    for (int i = 0; i < colours; ++i) {
      row[kept++] = content == Content::colours ? on_white(row[at + i], alpha)
                    : is_black                  ? 0
                                                : row[at + i];
    }
  }
  return row.first(kept);
}

}  // namespace

void Canvas::require_within_limits(std::int64_t columns, std::int64_t rows) const {
  if (columns <= 0 || rows <= 0) fail(file, "has {} x {} pixels, expected some", columns, rows);
  if (columns > kMostPixels / rows) {
    fail(file, "has {} x {} pixels, and the limit is {} in all", columns, rows, kMostPixels);
  }
  if (std::max(columns, rows) > kLongestSide) {
    fail(file, "has {} x {} pixels, and the limit for a side is {}", columns, rows, kLongestSide);
  }
}

void Canvas::account_for(std::uint64_t bytes) {
  // A picture of 16 million pixels, with alpha.
  constexpr std::uint64_t kMuch = std::uint64_t{64} << 20;
  static std::mutex large_pictures;
  memory_ += bytes;
  if (memory_ <= kMuch) return;
  require_memory(file, memory_);
  if (!large_picture_lock_) large_picture_lock_ = std::unique_lock(large_pictures);
}

void Canvas::start(const Raster& raster) {
  require_within_limits(raster.width, raster.height);
  exact_width = width = raster.width;
  exact_height = height = raster.height;
  channels = raster.samples <= 2 ? 1 : 3;
  has_alpha_ = raster.samples > channels;
  deep = raster.deep;
  prepare();
}

void Canvas::add_row(std::span<std::uint8_t> row) {
  take(has_alpha_ ? without_alpha(row, channels, content) : row);
}

void Canvas::add_row(std::span<float> row) {
  if (has_alpha_) row = without_alpha(row, channels, content);
  if (deep) return take(row);
  std::vector<std::uint8_t> bytes(row.size());
  std::ranges::transform(row, bytes.begin(), [](float level) { return std::lrint(level); });
  take(bytes);
}

Frame Canvas::frame() const {
  return {std::llround(exact_width * reduction), std::llround(exact_height * reduction),
          orientation};
}

Orientation numbered_orientation(std::size_t number) {
  constexpr std::array<Orientation, 8> kMeanings{{{false, false, false},
                                                  {true, false, false},
                                                  {true, true, false},
                                                  {false, true, false},
                                                  {false, false, true},
                                                  {false, true, true},
                                                  {true, true, true},
                                                  {true, false, true}}};
  return number >= 1 && number <= kMeanings.size() ? kMeanings[number - 1] : Orientation{};
}

Orientation exif_orientation(ByteSpan exif) {
  if (exif.size() >= 6 && exif[0] == 'E') exif = exif.subspan(6);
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
  if (number(2, 2) != kTiffMark) return {};
  // The first directory is a count, and entries of 12 bytes: tag, type, count and value.
  const std::size_t directory = number(4, 4);
  for (std::size_t i = 0; i < number(directory, 2); ++i) {
    const std::size_t entry = directory + 2 + 12 * i;
    if (number(entry, 2) != kOrientationTag) continue;
    return numbered_orientation(number(entry + 8, number(entry + 2, 2) == kShortType ? 2 : 4));
  }
  return {};
}

}  // namespace gradine::io
