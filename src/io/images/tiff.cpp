// libtiff decompresses strips and tiles, and `TiffColours` reads their samples. libtiff's own
// conversion keeps only 8 bits, so it serves only for YCbCr and other rare colour spaces.
#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "io/images/formats.h"
#include "io/images/tiff_colours.h"

namespace gradine::io {
namespace {

/// The strips or tiles that lie side by side, in all planes, decompressed. A strip is a tile as
/// wide as the picture.
class TileRow {
 public:
  TileRow(const TiffFile& tiff, const TiffColours& colours, Canvas& canvas)
      : tiff_(tiff),
        colours_(colours),
        tiled_(TIFFIsTiled(tiff.get()) != 0),
        width_(canvas.width),
        height_(canvas.height) {
    tile_width_ = tiled_ ? tiff.tag<std::uint32_t>(TIFFTAG_TILEWIDTH) : width_;
    tile_height_ = tiled_ ? tiff.tag<std::uint32_t>(TIFFTAG_TILELENGTH)
                          : std::min<std::int64_t>(tiff.tag<std::uint32_t>(TIFFTAG_ROWSPERSTRIP),
                                                   canvas.height);
    canvas.require_within_limits(tile_width_, tile_height_);
    across_ = (width_ + tile_width_ - 1) / tile_width_;
    canvas.require_within_limits(across_ * tile_width_, tile_height_);
    const bool planar = tiff.tag<std::uint16_t>(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE;
    planes_ = planar ? colours.samples : 1;
    row_bytes_ = (tile_width_ * (colours.samples / planes_) * colours.type.bits + 7) / 8;
    const std::size_t size = planes_ * across_ * tile_height_ * row_bytes_;
    canvas.account_for(size);
    // Memory is touched only as far as the file has data.
    bytes_.reset(static_cast<std::uint8_t*>(std::calloc(size, 1)));
    if (bytes_ == nullptr) throw std::bad_alloc();
  }

  /// Writes the samples of row `y`, pixel after pixel. Rows are read in order.
  void read(std::int64_t y, std::span<double> samples) {
    if (y % tile_height_ == 0) decompress(y);
    const int together = colours_.samples / planes_;
    for (int plane = 0; plane < planes_; ++plane) {
      for (std::int64_t left = 0; left < width_; left += tile_width_) {
        const std::uint8_t* const row = tile(plane, left) + y % tile_height_ * row_bytes_;
        const std::int64_t count = std::min(tile_width_, width_ - left) * together;
        double* const first = &samples[left * colours_.samples + plane];
        for (std::int64_t i = 0; i < count; ++i) first[i * planes_] = colours_.type.read(row, i);
      }
    }
  }

 private:
  std::uint8_t* tile(int plane, std::int64_t left) const {
    return &bytes_[(plane * across_ + left / tile_width_) * tile_height_ * row_bytes_];
  }

  void decompress(std::int64_t top) {
    TIFF* const file = tiff_.get();
    const tmsize_t size =
        (tiled_ ? tile_height_ : std::min(tile_height_, height_ - top)) * row_bytes_;
    for (int plane = 0; plane < planes_; ++plane) {
      for (std::int64_t left = 0; left < width_; left += tile_width_) {
        std::uint8_t* const into = tile(plane, left);
        const tmsize_t got =
            tiled_
                ? TIFFReadEncodedTile(file, TIFFComputeTile(file, left, top, 0, plane), into, size)
                : TIFFReadEncodedStrip(file, TIFFComputeStrip(file, top, plane), into, size);
        tiff_.check(got == size);
      }
    }
  }

  const TiffFile& tiff_;
  const TiffColours& colours_;
  bool tiled_;
  std::int64_t width_;
  std::int64_t height_;
  std::int64_t tile_width_ = 0;
  std::int64_t tile_height_ = 0;
  std::int64_t across_ = 0;
  int planes_ = 0;
  std::size_t row_bytes_ = 0;
  std::unique_ptr<std::uint8_t[], void (*)(void*)> bytes_{nullptr, std::free};
};

void decode_samples(const TiffFile& tiff, const TiffColours& colours, Canvas& canvas) {
  // With the limit on preprocessing, this keeps an example finite.
  constexpr float kLargestLevel = 255e18F;
  TileRow tiles(tiff, colours, canvas);
  std::vector<double> samples(canvas.width * colours.samples);
  std::vector<float> row(canvas.width * canvas.channels);
  for (std::int64_t y = 0; y < canvas.height; ++y) {
    tiles.read(y, samples);
    for (std::int64_t x = 0; x < canvas.width; ++x) {
      colours.convert(&samples[x * colours.samples], &row[x * canvas.channels]);
    }
    if (!std::ranges::all_of(row, [](float level) { return std::abs(level) <= kLargestLevel; })) {
      fail(canvas.file, "has a value that is NaN or beyond 1e18, in row {}", y);
    }
    canvas.add_row(row);
  }
}

void decode_as_rgb(const TiffFile& tiff, int orientation, Canvas& canvas) {
  // libtiff holds a strip or a tile of its own, which may be as large.
  canvas.account_for(2 * sizeof(std::uint32_t) * canvas.width * canvas.height);
  std::vector<std::uint32_t> pixels(canvas.width * canvas.height);
  // Asked for the file's own orientation, it turns nothing.
  tiff.check(TIFFReadRGBAImageOriented(tiff.get(), canvas.width, canvas.height, pixels.data(),
                                       orientation, 1) != 0);
  std::vector<std::uint8_t> row;
  for (const std::uint32_t pixel : pixels) {
    for (const std::uint32_t level : {TIFFGetR(pixel), TIFFGetG(pixel), TIFFGetB(pixel)})
      row.push_back(level);
    if (std::ssize(row) < 3 * canvas.width) continue;
    canvas.add_row(row);
    row.clear();
  }
}

}  // namespace

void decode_tiff(ByteSpan bytes, Canvas& canvas) {
  const TiffFile tiff(canvas.file, bytes);
  const std::int64_t width = tiff.tag<std::uint32_t>(TIFFTAG_IMAGEWIDTH);
  const std::int64_t height = tiff.tag<std::uint32_t>(TIFFTAG_IMAGELENGTH);
  canvas.require_within_limits(width, height);
  const bool is_compressed = tiff.tag<std::uint16_t>(TIFFTAG_COMPRESSION) != COMPRESSION_NONE;
  if (!is_compressed &&
      width * height * tiff.tag<std::uint16_t>(TIFFTAG_BITSPERSAMPLE) / 8 > std::ssize(bytes)) {
    fail_truncated(canvas, bytes, width, height);
  }
  const int orientation = tiff.tag<std::uint16_t>(TIFFTAG_ORIENTATION);
  canvas.orientation = numbered_orientation(orientation);
  const int photometric = tiff.tag<std::uint16_t>(TIFFTAG_PHOTOMETRIC);
  if (!TiffColours::knows(photometric)) {
    canvas.start({width, height, 3});
    return decode_as_rgb(tiff, orientation, canvas);
  }
  const TiffColours colours(tiff, photometric);
  canvas.start({width, height, colours.channels(), colours.deep()});
  decode_samples(tiff, colours, canvas);
}

}  // namespace gradine::io
