// libtiff decompresses strips and tiles, and this turns their samples into levels. Its own
// conversion keeps only 8 bits, so it serves only for YCbCr and other rare colour spaces.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <cstring>

#include "io/images/formats.h"
#include "io/images/tiff_file.h"

namespace gradine::io {
namespace {

/// How a sample is stored.
struct SampleType {
  /// Integers of more than 16 bits, and signed ones of 16, mostly hold data of 16 bits.
  double white() const {
    return format == SAMPLEFORMAT_IEEEFP ? 1 : std::ldexp(1, std::min(bits, 16)) - 1;
  }

  /// Sample `i` of a row.
  double read(const std::uint8_t* row, std::size_t i) const {
    const auto as = [&]<class Stored>(Stored value) -> double {
      std::memcpy(&value, row + i * sizeof(value), sizeof(value));
      return value;
    };
    const bool is_signed = format == SAMPLEFORMAT_INT;
    if (format == SAMPLEFORMAT_IEEEFP) return bits == 32 ? as(float{}) : as(double{});
    if (bits == 8) return is_signed ? as(std::int8_t{}) : row[i];
    if (bits == 16) return is_signed ? as(std::int16_t{}) : as(std::uint16_t{});
    if (bits == 32) return is_signed ? as(std::int32_t{}) : as(std::uint32_t{});
    // Other depths are packed, from the top of each byte.
    int value = 0;
    for (std::size_t bit = i * bits; bit < (i + 1) * bits; ++bit) {
      value = value << 1 | (row[bit / 8] >> (7 - bit % 8) & 1);
    }
    return value;
  }

  bool is_known() const {
    if (format == SAMPLEFORMAT_IEEEFP) return bits == 32 || bits == 64;
    if (format == SAMPLEFORMAT_INT) return bits == 8 || bits == 16 || bits == 32;
    return format == SAMPLEFORMAT_UINT && (bits <= 16 || bits == 32);
  }

  int bits = 0;
  int format = 0;
};

/// What the samples of a pixel mean.
class TiffColours {
 public:
  /// Grey, RGB or CMYK, and perhaps a palette.
  static bool knows(int photometric) {
    return photometric <= PHOTOMETRIC_PALETTE || photometric == PHOTOMETRIC_SEPARATED;
  }

  TiffColours(const TiffFile& tiff, int photometric)
      : type{tiff.tag<std::uint16_t>(TIFFTAG_BITSPERSAMPLE),
             tiff.tag<std::uint16_t>(TIFFTAG_SAMPLEFORMAT)},
        samples(tiff.tag<std::uint16_t>(TIFFTAG_SAMPLESPERPIXEL)),
        photometric_(photometric),
        white_(type.white()) {
    if (photometric == PHOTOMETRIC_RGB) colours_ = 3;
    if (photometric == PHOTOMETRIC_SEPARATED) colours_ = 4;
    std::uint16_t extras = 0;
    const std::uint16_t* kinds = nullptr;
    TIFFGetFieldDefaulted(tiff.get(), TIFFTAG_EXTRASAMPLES, &extras, &kinds);
    if (extras > 0 && samples > colours_) alpha_ = kinds[0];
    // As in Pillow, colour may have three further samples, and grey only alpha.
    const int most = colours_ > 1 ? colours_ + 3 : 1 + (alpha_ != EXTRASAMPLE_UNSPECIFIED);
    if (samples < colours_ || samples > most) {
      tiff.refuse(fmt::format("its {} samples a pixel are not grey, RGB or CMYK", samples));
    }
    if (!type.is_known())
      tiff.refuse(fmt::format("its samples of {} bits are of an unknown type", type.bits));
    if (photometric != PHOTOMETRIC_PALETTE) return;
    tiff.check(
        type.format == SAMPLEFORMAT_UINT && type.bits <= 16 &&
        TIFFGetField(tiff.get(), TIFFTAG_COLORMAP, &palette_[0], &palette_[1], &palette_[2]) != 0);
  }

  int channels() const { return photometric_ <= PHOTOMETRIC_MINISBLACK ? 1 : 3; }
  bool deep() const {
    if (photometric_ == PHOTOMETRIC_PALETTE) return false;
    return type.format != SAMPLEFORMAT_UINT || 8 % type.bits != 0;
  }

  /// Writes a pixel's `channels()` levels, on white.
  void convert(const double* pixel, float* levels) const {
    const double alpha = alpha_ == EXTRASAMPLE_UNSPECIFIED ? 1 : pixel[colours_] / white_;
    // Associated alpha is already multiplied into the colours.
    const double weight = alpha_ == EXTRASAMPLE_ASSOCALPHA ? 1 : alpha;
    for (int i = 0; i < channels(); ++i) {
      levels[i] = static_cast<float>(level(pixel, i) * weight + 255 * (1 - alpha));
    }
  }

  const SampleType type;
  const int samples;

 private:
  float level(const double* pixel, int channel) const {
    switch (photometric_) {
      case PHOTOMETRIC_MINISWHITE: return level_of(white_ - pixel[0], white_);
      case PHOTOMETRIC_PALETTE: return palette_[channel][static_cast<std::size_t>(pixel[0])] >> 8;
      case PHOTOMETRIC_SEPARATED:
        return level_of((white_ - pixel[channel]) * (white_ - pixel[3]), white_ * white_);
      default: return level_of(pixel[channel], white_);
    }
  }

  int photometric_;
  double white_;
  int colours_ = 1;
  int alpha_ = EXTRASAMPLE_UNSPECIFIED;
  std::array<const std::uint16_t*, 3> palette_{};
};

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
    canvas.make_room(size);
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
  canvas.make_room(2 * sizeof(std::uint32_t) * canvas.width * canvas.height);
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
