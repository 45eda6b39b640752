// Masks as files, and what their pixels stand for.
#pragma once

#include "io/images/canvas.h"
#include "io/labels/annotations.h"

namespace gradine::io::labels {

/// Marks a key of `MaskCoding::Key::value` that is no grey.
inline constexpr std::uint32_t kColourBit = 1 << 24;
inline constexpr std::size_t kMostMaskClasses = Mask::kUnlabelled;

/// The key of 0xRRGGBB, and back.
inline std::uint32_t key_of_colour(std::uint32_t rgb) {
  return rgb == (rgb & 0xff) * 0x010101 ? rgb & 0xff : rgb | kColourBit;
}
inline std::uint32_t colour_of_key(std::uint32_t key) {
  return key >= kColourBit ? key - kColourBit : std::min(key, 255U) * 0x010101;
}

/// Pixels by their key.
using Histogram = std::map<std::uint32_t, std::int64_t>;

/// What one mask holds.
struct MaskCensus {
  const Histogram& by(MaskCoding::Key key) const {
    return key == MaskCoding::Key::value        ? values
           : key == MaskCoding::Key::brightness ? brightness
                                                : indices;
  }

  Path file;
  Frame frame;
  bool is_lossy = false;
  /// Only the first thousand keys or so.
  Histogram values;
  Histogram brightness;
  /// The pixels that are neither nearly black nor nearly white.
  std::int64_t midtones = 0;
  /// These two are empty without a palette. The second has the value of each index in use.
  Histogram indices;
  std::map<std::uint32_t, std::uint32_t> palette;
};

/// Throws `FileError`.
MaskCensus census_of(const Path& file);

/// Sets the coding and the classes of a set with these masks, of which there are some. Throws
/// `FileError` where that is ambiguous.
void choose_coding(const std::vector<MaskCensus>& masks, const ClassList& legend, LabelledSet& set,
                   Notes& notes);

}  // namespace gradine::io::labels
