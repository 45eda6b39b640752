// Netpbm's PBM, PGM and PPM, as text or binary. stb_image knows neither text nor a file's maxval.
#include "io/images/formats.h"

namespace gradine::io {
namespace {

/// Reads a file from left to right.
struct PnmScanner {
  [[noreturn]] void refuse(std::string_view cause) const {
    fail(file, "is a PNM that does not decode: {}", cause);
  }

  bool at_digit() const { return at < bytes.size() && bytes[at] >= '0' && bytes[at] <= '9'; }

  int byte() {
    if (at == bytes.size()) refuse("it ends early");
    return bytes[at++];
  }

  /// A decimal number, after white space and comments. One of more digits leaves the rest unread.
  std::int64_t number(int most_digits = 18) {
    for (bool in_comment = false; in_comment || !at_digit();) {
      const int letter = byte();
      in_comment = letter == '#' || (in_comment && letter != '\n' && letter != '\r');
      if (!in_comment && letter > ' ') refuse("it has other text where a number belongs");
    }
    std::int64_t value = 0;
    for (int i = 0; i < most_digits && at_digit(); ++i) value = 10 * value + (byte() - '0');
    return value;
  }

  const Path& file;
  ByteSpan bytes;
  std::size_t at = 0;
};

}  // namespace

void decode_pnm(ByteSpan bytes, Canvas& canvas) {
  // P1 to P3 are text, and P4 to P6 binary. Each three are bitmaps, grey and RGB.
  const bool is_text = bytes[1] <= '3';
  const bool is_bitmap = bytes[1] == '1' || bytes[1] == '4';
  const int channels = bytes[1] == '3' || bytes[1] == '6' ? 3 : 1;
  PnmScanner scanner{canvas.file, bytes, 2};
  const std::int64_t width = scanner.number();
  const std::int64_t height = scanner.number();
  const std::int64_t white = is_bitmap ? 1 : scanner.number();
  if (white < 1 || white > 0xffff) scanner.refuse("its maxval is not from 1 to 65535");
  // One white space ends the header.
  if (!is_text) scanner.byte();
  canvas.require_within_limits(width, height);
  if (width * height * channels / (is_bitmap ? 8 : 1) > std::ssize(bytes)) {
    fail_truncated(canvas, bytes, width, height);
  }

  int eight_bits = 0;
  const auto next_sample = [&](std::size_t x) -> std::int64_t {
    if (is_text) return is_bitmap ? scanner.number(1) : scanner.number();
    if (is_bitmap) {
      if (x % 8 == 0) eight_bits = scanner.byte();
      return eight_bits >> (7 - x % 8) & 1;
    }
    const int first = scanner.byte();
    return white > 0xff ? first << 8 | scanner.byte() : first;
  };
  canvas.start({width, height, channels, 255 % white != 0});
  std::vector<float> row(width * channels);
  for (std::int64_t y = 0; y < height; ++y) {
    for (std::size_t x = 0; x < row.size(); ++x) {
      const std::int64_t sample = next_sample(x);
      if (sample > white) scanner.refuse("a sample is above its maxval");
      // In a bitmap, 1 is black.
      row[x] = level_of(is_bitmap ? 1 - sample : sample, white);
    }
    canvas.add_row(row);
  }
}

}  // namespace gradine::io
