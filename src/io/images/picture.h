// Decoded pictures, and parts of them at another size.
#pragma once

#include <gradine/io/images.h>

#include "io/images/formats.h"

namespace gradine::io {

/// Rows of grey or RGB levels, as they are stored.
class Picture final : public Canvas {
 public:
  /// Decodes a file. Throws `FileError`.
  Picture(const Path& path, std::int64_t least_side, Content kind = Content::colours)
      : Canvas(path, least_side, kind) {
    decode_picture(*this);
  }

  /// The rows are in `bytes`, or in `levels` if the picture is deep.
  std::vector<std::uint8_t> bytes;
  std::vector<float> levels;

 private:
  void prepare() override {
    const std::int64_t count = width * height * channels;
    account_for(count * (deep ? sizeof(float) : 1));
    // Memory is touched only as far as the file has rows.
    deep ? levels.reserve(count) : bytes.reserve(count);
  }

  void take(std::span<const std::uint8_t> row) override {
    bytes.insert(bytes.end(), row.begin(), row.end());
  }

  void take(std::span<const float> row) override {
    levels.insert(levels.end(), row.begin(), row.end());
  }
};

/// Factors on a picture's colours.
struct Tint {
  float brightness = 1;
  float contrast = 1;
  float saturation = 1;

  bool operator==(const Tint&) const = default;
};

/// Writes the window as an example, by linear interpolation that averages what it shrinks. What
/// lies beyond the picture is 0. The preprocessing is `completed`.
void resample(const Picture& picture, Window window, const Tint& tint,
              const Preprocessing& preprocessing, std::span<float> example);

/// With its defaults written out. Throws `InvalidArgument` if it makes no sense.
Preprocessing completed(Preprocessing preprocessing);

}  // namespace gradine::io
