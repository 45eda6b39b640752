// Decoded pictures, and parts of them at another size.
#pragma once

#include <gradine/io/images.h>

#include <mutex>

#include "io/file.h"

namespace gradine::io {

/// Above the 200 million pixels of the largest sensors in phones.
inline constexpr std::int64_t kMostPixels = std::int64_t{1} << 28;
inline constexpr std::uint64_t kLargestPictureFile = std::uint64_t{1} << 30;

/// What EXIF's orientation asks for: flips of the stored axes, and then their exchange.
struct Orientation {
  bool flip_x = false;
  bool flip_y = false;
  bool transpose = false;
};

/// From EXIF data, which begin with a TIFF header. Data that make no sense turn nothing.
Orientation exif_orientation(std::span<const std::uint8_t> exif);

/// Rows of grey or RGB bytes, as they are stored.
class Picture {
 public:
  /// A JPEG may be decoded at a fraction of its size, but with no side below `detail` pixels.
  /// Throws `FileError`.
  Picture(const Path& file, std::int64_t detail);

  std::int64_t width = 0;
  std::int64_t height = 0;
  /// The same without the part of the last pixel that a fraction of a JPEG adds.
  double exact_width = 0;
  double exact_height = 0;
  int channels = 0;
  Orientation orientation;
  std::vector<std::uint8_t> pixels;

 private:
  void decode_jpeg(const Path& file, std::span<const std::uint8_t> bytes, std::int64_t detail);
  void decode_png(const Path& file, std::span<const std::uint8_t> bytes);
  static void require_within_limit(const Path& file, std::int64_t columns, std::int64_t rows);
  /// Comes before each large allocation. Only one picture at a time may need much memory, however
  /// many threads decode.
  void make_room(const Path& file, std::uint64_t bytes);

  std::unique_lock<std::mutex> turn_;
};

/// A stretch of an axis, whose whole is 0 to 1. It is mirrored if `end` is below `begin`.
struct Stretch {
  double begin = 0;
  double end = 1;
};

/// A part of the upright picture.
struct Window {
  Stretch x;
  Stretch y;
};

/// Writes the window as an example, by linear interpolation that averages what it shrinks. The
/// preprocessing is `completed`.
void resample(const Picture& picture, Window window, const Preprocessing& preprocessing,
              std::span<float> example);

/// With its defaults written out. Throws `InvalidArgument` if it makes no sense.
Preprocessing completed(Preprocessing preprocessing);

}  // namespace gradine::io
