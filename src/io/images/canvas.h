// What a decoder writes a picture to, row by row.
#pragma once

#include <mutex>

#include "io/file.h"

namespace gradine::io {

/// Above the 200 million pixels of the largest sensors in phones.
inline constexpr std::int64_t kMostPixels = std::int64_t{1} << 28;
/// libpng's limit.
inline constexpr std::int64_t kLongestSide = 1'000'000;
inline constexpr std::uint64_t kLargestPictureFile = std::uint64_t{1} << 30;

using ByteSpan = std::span<const std::uint8_t>;

/// What EXIF's orientation asks for: flips of the stored axes, and then their exchange.
struct Orientation {
  bool flip_x = false;
  bool flip_y = false;
  bool transpose = false;

  bool operator==(const Orientation&) const = default;
};

/// A picture's whole size as it is stored, and how it is turned upright.
struct Frame {
  /// The width and the height once it is turned.
  std::pair<std::int64_t, std::int64_t> upright() const {
    return orientation.transpose ? std::pair(height, width) : std::pair(width, height);
  }
  /// The place among the stored pixels of one of the upright picture.
  std::int64_t stored_at(std::int64_t x, std::int64_t y) const {
    if (orientation.transpose) std::swap(x, y);
    return (orientation.flip_y ? height - 1 - y : y) * width +
           (orientation.flip_x ? width - 1 - x : x);
  }

  std::int64_t width = 0;
  std::int64_t height = 0;
  Orientation orientation{};
};

/// What a file's samples mean.
enum class Content : std::uint8_t {
  colours,
  /// Those of a mask. A PNG's palette is not applied, and a transparent colour is black.
  numbers,
};

/// From the number that TIFF and EXIF store. One that is not 1 to 8 turns nothing.
Orientation numbered_orientation(std::size_t number);
/// From EXIF data: a TIFF header, perhaps after "Exif\0\0". Data that make no sense turn nothing.
Orientation exif_orientation(ByteSpan exif);

/// A sample as a level. Levels go from 0 for black to 255 for white, at every depth.
inline float level_of(double sample, double white) {
  return static_cast<float>(sample * 255 / white);
}

/// The rows that a decoder is about to give.
struct Raster {
  std::int64_t width = 0;
  std::int64_t height = 0;
  /// For each pixel: 1 for grey or 3 for RGB, and one more for alpha.
  int samples = 0;
  /// Whether its levels need more than 8 bits.
  bool deep = false;
};

/// Takes a decoder's rows, lays them on white, and hands them to a subclass. It also holds the
/// limits that all formats share. Its functions throw `FileError` or `OutOfMemory`.
class Canvas {
 public:
  Canvas(Path path, std::int64_t least_side, Content kind = Content::colours)
      : file(std::move(path)), detail(least_side), content(kind) {}
  virtual ~Canvas() = default;

  /// Call it as soon as a header has given the size.
  void require_within_limits(std::int64_t columns, std::int64_t rows) const;
  /// Call it before each large allocation, with its size. Only one picture at a time may need much
  /// memory, however many threads decode.
  void account_for(std::uint64_t bytes);
  /// Call it once, before the rows.
  void start(const Raster& raster);
  /// The next row from the top, which may be overwritten. Bytes are for rasters that are not deep.
  void add_row(std::span<std::uint8_t> row);
  void add_row(std::span<float> row);
  Frame frame() const;

  const Path file;
  /// A JPEG may be decoded at a fraction of its size, but with no side below this many pixels.
  const std::int64_t detail;
  const Content content;

  std::int64_t width = 0;
  std::int64_t height = 0;
  /// The same before rounding up: a JPEG that is decoded at 1/8 may end in a part of a pixel.
  double exact_width = 0;
  double exact_height = 0;
  /// 8 for that JPEG.
  int reduction = 1;
  /// 1 or 3.
  int channels = 0;
  bool deep = false;
  bool is_lossy = false;
  Orientation orientation;
  /// As 0xRRGGBB, where the samples are places in a palette.
  std::vector<std::uint32_t> palette;

 private:
  /// Called by `start`, when the members above are set.
  virtual void prepare() {}
  /// A row without alpha: bytes, or floats if the picture is deep.
  virtual void take(std::span<const std::uint8_t> row) = 0;
  virtual void take(std::span<const float> row) = 0;

  bool has_alpha_ = false;
  std::uint64_t memory_ = 0;
  std::unique_lock<std::mutex> large_picture_lock_;
};

}  // namespace gradine::io
