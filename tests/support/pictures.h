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

/// Lossless, from RGB or RGBA.
std::string webp(const Pixels& pixels);

struct TiffOptions {
  /// 8 or 16, or 32 for floats, which are the samples divided by 1,000.
  int bits = 8;
  /// The value of TIFF's tag. The default is grey or RGB, and one more sample is alpha.
  int photometric = -1;
  bool associated_alpha = false;
  bool lzw = false;
  bool big_endian = false;
  bool planar = false;
  /// Tiles of 16 x 16 pixels, and not strips of three rows.
  bool tiled = false;
  int orientation = 1;
};
std::string tiff(const Pixels& pixels, const TiffOptions& options = {});

/// Of 24 bits, from RGB.
std::string bmp(const Pixels& pixels);

struct BmpHeader {
  int width = 0;
  /// Negative if the first row is the top one.
  int height = 0;
  int bits = 24;
  int compression = 0;
  int size = 40;
  /// The masks or the palette, which follow the header's first 40 bytes.
  std::vector<std::uint32_t> table{};
};
std::string bmp(const BmpHeader& header, const std::string& data);

/// From grey samples that are even, and at most 100 in a row.
std::string gif(const Pixels& pixels);

/// Binary PGM or PPM.
std::string pnm(const Pixels& pixels, int maxval = 255);

/// EXIF data with this orientation.
std::string exif(int orientation, bool big_endian = false);

/// Writes `count` noisy pictures, JPEG and PNG of several sizes, in which one channel is bright.
/// Those of different subfolders differ.
void write_colour(const Folder& folder, const std::string& subfolder, int channel, int count);

}  // namespace test
