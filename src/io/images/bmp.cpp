// Windows and OS/2 bitmaps. stb_image refuses run-length coding, which ImageMagick writes by
// default, and gives wrong colours for headers of 12 and 56 bytes.
#include <algorithm>
#include <array>
#include <bit>

#include "io/images/formats.h"

namespace gradine::io {
namespace {

enum class BmpCoding : std::uint32_t { plain, rle8, rle4, masks };

/// A file, and what its headers say.
struct BmpLayout {
  BmpLayout(const Path& path, ByteSpan contents) : file(path), bytes(contents) {
    constexpr std::size_t kFileHeader = 14;
    const std::size_t header = number(kFileHeader, 4);
    const bool is_os2 = header == 12;
    if (!is_os2 && (header < 40 || header > 124)) refuse("its header is of an unknown kind");
    pixels_at = number(10, 4);
    width = is_os2 ? number(18, 2) : number(18, 4);
    const std::int64_t rows = static_cast<std::int32_t>(is_os2 ? number(20, 2) : number(22, 4));
    height = std::abs(rows);
    bottom_up = rows > 0;
    bits = static_cast<int>(number(is_os2 ? 24 : 28, 2));
    coding = is_os2 ? BmpCoding::plain : BmpCoding{number(30, 4)};
    if (!is_known()) refuse("its depth or compression is of an unknown kind");

    if (bits == 16) masks = {0x7c00, 0x3e0, 0x1f, 0};
    if (coding == BmpCoding::masks) {
      masks = {number(54, 4), number(58, 4), number(62, 4), header >= 56 ? number(66, 4) : 0};
      if (masks[0] == 0 || masks[1] == 0 || masks[2] == 0) refuse("a colour has no bits");
    }
    if (bits <= 8) read_palette(kFileHeader + header, is_os2 ? 3 : 4);
  }

  /// It fills the space before the pixels. Colours that it lacks are black.
  void read_palette(std::size_t at, std::size_t entry_bytes) {
    for (std::uint32_t& colour : palette) {
      if (at + entry_bytes <= pixels_at) colour = number(at, 3);
      at += entry_bytes;
    }
  }

  [[noreturn]] void refuse(std::string_view cause) const {
    fail(file, "is a BMP that does not decode: {}", cause);
  }

  /// Little-endian, of `size` bytes.
  std::uint32_t number(std::size_t at, int size) const {
    if (at + size > bytes.size()) refuse("it ends early");
    std::uint32_t value = 0;
    for (int i = size - 1; i >= 0; --i) value = value << 8 | bytes[at + i];
    return value;
  }

  bool is_known() const {
    if (coding == BmpCoding::rle8) return bits == 8;
    if (coding == BmpCoding::rle4) return bits == 4;
    if (bits == 16 || bits == 24 || bits == 32) return coding <= BmpCoding::masks;
    return coding == BmpCoding::plain && (bits == 1 || bits == 2 || bits == 4 || bits == 8);
  }

  /// Pixel `x` of the row that begins at byte `at`. Small ones fill a byte from its top.
  std::uint32_t pixel(std::size_t at, std::size_t x) const {
    if (bits >= 8) return number(at + x * (bits / 8), bits / 8);
    return number(at + x * bits / 8, 1) >> (8 - bits - x * bits % 8) & ((1 << bits) - 1);
  }

  const Path& file;
  ByteSpan bytes;
  std::size_t pixels_at = 0;
  std::int64_t width = 0;
  std::int64_t height = 0;
  bool bottom_up = true;
  int bits = 0;
  BmpCoding coding = BmpCoding::plain;
  /// The bits of red, green, blue and alpha in a pixel, or in an entry of the palette.
  std::array<std::uint32_t, 4> masks{0xff0000, 0xff00, 0xff, 0};
  std::array<std::uint32_t, 256> palette{};
};

/// The palette indices of a run-length coded file, in stored order. Those that it skips are 0.
std::vector<std::uint8_t> expand_runs(const BmpLayout& bmp) {
  enum : std::uint8_t { kEndOfRow, kEndOfPicture, kJump };
  std::vector<std::uint8_t> indices(bmp.width * bmp.height);
  std::int64_t x = 0;
  std::int64_t y = 0;
  const auto put = [&](std::uint32_t index) {
    if (x < bmp.width) indices[y * bmp.width + x++] = index;
  };
  // A pair is a count and the byte to repeat; or 0 and a command, or the count of plain pixels.
  for (std::size_t at = bmp.pixels_at; y * bmp.width + x < std::ssize(indices);) {
    const std::size_t count = bmp.number(at, 1);
    const std::size_t second = bmp.number(at + 1, 1);
    at += 2;
    if (count > 0) {
      for (std::size_t i = 0; i < count; ++i) put(bmp.pixel(at - 1, i % (8 / bmp.bits)));
    } else if (second == kEndOfRow) {
      x = 0;
      ++y;
    } else if (second == kEndOfPicture) {
      break;
    } else if (second == kJump) {
      x += bmp.number(at++, 1);
      y += bmp.number(at++, 1);
    } else {
      for (std::size_t i = 0; i < second; ++i) put(bmp.pixel(at, i));
      at += (second * bmp.bits + 15) / 16 * 2;
    }
  }
  return indices;
}

}  // namespace

void decode_bmp(ByteSpan bytes, Canvas& canvas) {
  const BmpLayout bmp(canvas.file, bytes);
  canvas.require_within_limits(bmp.width, bmp.height);
  const std::size_t stride = (bmp.width * bmp.bits + 31) / 32 * 4;
  std::vector<std::uint8_t> runs;
  if (bmp.coding == BmpCoding::rle8 || bmp.coding == BmpCoding::rle4) {
    canvas.account_for(bmp.width * bmp.height);
    runs = expand_runs(bmp);
  } else if (stride * (bmp.height - 1) > bytes.size()) {
    fail_truncated(canvas, bytes, bmp.width, bmp.height);
  }

  const std::span masks(bmp.masks.data(), bmp.masks[3] != 0 ? 4 : 3);
  const bool deep = std::ranges::any_of(masks, [](auto mask) { return std::popcount(mask) != 8; });
  canvas.start({bmp.width, bmp.height, static_cast<int>(masks.size()), deep});
  std::vector<float> row(bmp.width * masks.size());
  for (std::int64_t y = 0; y < bmp.height; ++y) {
    const std::int64_t stored = bmp.bottom_up ? bmp.height - 1 - y : y;
    float* level = row.data();
    for (std::int64_t x = 0; x < bmp.width; ++x) {
      std::uint32_t pixel = runs.empty() ? bmp.pixel(bmp.pixels_at + stored * stride, x)
                                         : runs[stored * bmp.width + x];
      if (bmp.bits <= 8) pixel = bmp.palette[pixel];
      for (const std::uint32_t mask : masks) *level++ = level_of(pixel & mask, mask);
    }
    canvas.add_row(row);
  }
}

}  // namespace gradine::io
