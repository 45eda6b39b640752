// From the samples of a TIFF to levels.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "io/images/tiff_file.h"

namespace gradine::io {

/// How a sample is stored.
struct TiffSampleType {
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

/// One channel of sRGB, from 0 to 1, for CIE's L*a*b* under D50.
inline double lab_to_srgb(double lightness, double a, double b, int channel) {
  // From X, Y and Z as shares of D50's, with Bradford's adaptation to sRGB's white.
  constexpr double kToLinear[3][3] = {
      {3.02173, -1.61687, -0.40486}, {-0.94375, 1.91614, 0.02761}, {0.06937, -0.22899, 1.15962}};
  const auto share = [](double f) {
    return f > 6.0 / 29 ? f * f * f : (116 * f - 16) * 27 / 24389;
  };
  const double fy = (lightness + 16) / 116;
  const auto [x, y, z] = kToLinear[channel];
  const double linear =
      std::clamp(x * share(fy + a / 500) + y * share(fy) + z * share(fy - b / 200), 0.0, 1.0);
  return linear <= 0.0031308 ? 12.92 * linear : 1.055 * std::pow(linear, 1 / 2.4) - 0.055;
}

/// What the samples of a pixel mean.
class TiffColours {
 public:
  /// Grey, RGB, a palette, CMYK or Lab.
  static bool knows(int photometric) {
    return photometric <= PHOTOMETRIC_PALETTE || photometric == PHOTOMETRIC_SEPARATED ||
           photometric == PHOTOMETRIC_CIELAB;
  }

  TiffColours(const TiffFile& tiff, int photometric)
      : type{tiff.tag<std::uint16_t>(TIFFTAG_BITSPERSAMPLE),
             tiff.tag<std::uint16_t>(TIFFTAG_SAMPLEFORMAT)},
        samples(tiff.tag<std::uint16_t>(TIFFTAG_SAMPLESPERPIXEL)),
        photometric_(photometric),
        white_(type.white()) {
    if (photometric == PHOTOMETRIC_RGB || photometric == PHOTOMETRIC_CIELAB) colours_ = 3;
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

  const TiffSampleType type;
  const int samples;

 private:
  float level(const double* pixel, int channel) const {
    switch (photometric_) {
      case PHOTOMETRIC_MINISWHITE: return level_of(white_ - pixel[0], white_);
      case PHOTOMETRIC_PALETTE: return palette_[channel][static_cast<std::size_t>(pixel[0])] >> 8;
      case PHOTOMETRIC_SEPARATED:
        return level_of((white_ - pixel[channel]) * (white_ - pixel[3]), white_ * white_);
      case PHOTOMETRIC_CIELAB: {
        // a* and b* are in two's complement, from -128 to below 128.
        const auto axis = [&](int i) {
          return std::fmod(pixel[i] * 256 / (white_ + 1) + 128, 256) - 128;
        };
        return level_of(lab_to_srgb(100 * pixel[0] / white_, axis(1), axis(2), channel), 1);
      }
      default: return level_of(pixel[channel], white_);
    }
  }

  int photometric_;
  double white_;
  int colours_ = 1;
  int alpha_ = EXTRASAMPLE_UNSPECIFIED;
  std::array<const std::uint16_t*, 3> palette_{};
};

}  // namespace gradine::io
