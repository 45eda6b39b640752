// Picture files for tests, as bytes.
#pragma once

#include <string>
#include <vector>

#include "support/files.h"

namespace test {

/// Samples in row-major order, with those of one pixel together.
struct Pixels {
  int width = 0;
  int height = 0;
  std::vector<int> samples;

  int channels() const { return static_cast<int>(samples.size()) / (width * height); }
};

/// Each pixel of `tiles` becomes a square of this side.
Pixels enlarged(const Pixels& tiles, int side);

struct PngOptions {
  int bits = 8;
  bool interlaced = false;
  /// Red, green, blue and alpha of each entry.
  std::vector<int> palette{};
  std::string exif{};
};
std::string png(const Pixels& pixels, const PngOptions& options = {});

struct JpegOptions {
  bool progressive = false;
  /// Four channels are stored as YCCK, and not as CMYK.
  bool ycck = false;
  std::string exif{};
};
std::string jpeg(const Pixels& pixels, const JpegOptions& options = {});

/// EXIF data with this orientation.
std::string exif(int orientation, bool big_endian = false);

/// Writes `count` noisy pictures, JPEG and PNG of several sizes, in which one channel is bright.
void write_colour(const Folder& folder, const std::string& subfolder, int channel, int count);

}  // namespace test
