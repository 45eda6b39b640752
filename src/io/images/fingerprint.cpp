#include "io/images/fingerprint.h"

#include <xxhash.h>

#include <algorithm>
#include <bit>

#include "io/images/formats.h"

namespace gradine::io {
namespace {

static_assert(std::endian::native == std::endian::little,
              "numbers are hashed as they lie in memory");

/// Hashes each row with the hash so far as its seed, and keeps none. A row is hashed as RGB, and as
/// bytes if they hold it exactly, so that the format does not matter.
class HashingCanvas final : public Canvas {
 public:
  using Canvas::Canvas;

  std::uint64_t hash = 0;

 private:
  void take(std::span<const std::uint8_t> row) override { absorb(row); }

  void take(std::span<const float> row) override {
    const auto is_byte = [](float level) {
      return level >= 0 && level <= 255 && level == static_cast<std::uint8_t>(level);
    };
    if (!std::ranges::all_of(row, is_byte)) return absorb(row);
    absorb<std::uint8_t>(std::vector<std::uint8_t>(row.begin(), row.end()));
  }

  template <class Level>
  void absorb(std::span<const Level> row) {
    std::vector<Level> rgb;
    if (channels == 1) {
      rgb.resize(3 * row.size());
      for (std::size_t x = 0; x < row.size(); ++x) std::fill_n(&rgb[3 * x], 3, row[x]);
      row = rgb;
    }
    hash = XXH3_64bits_withSeed(row.data(), row.size_bytes(), hash);
  }
};

}  // namespace

std::uint64_t fingerprint_of(const Path& file, Frame* frame) {
  HashingCanvas canvas(file, kMostPixels);
  working_on(file, [&] { decode_picture(canvas); });
  if (frame != nullptr) *frame = canvas.frame();
  return canvas.hash;
}

double uniform_of(std::uint64_t fingerprint, std::uint64_t seed) {
  return static_cast<double>(XXH64(&fingerprint, sizeof(fingerprint), seed) >> 11) * 0x1p-53;
}

}  // namespace gradine::io
