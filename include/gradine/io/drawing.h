// Pictures to look at: drawn on, and encoded. Part of gradine::io.
#pragma once

#include <gradine/io/labels.h>

#include <array>

namespace gradine::io {

using Rgb = std::array<std::uint8_t, 3>;

/// Its pixels are in rows, from the top.
struct Bitmap {
  std::int64_t width = 0;
  std::int64_t height = 0;
  std::vector<Rgb> pixels{};
};

/// Upright, and at its full size. Throws `FileError`.
GRADINE_API Bitmap read_bitmap(const std::filesystem::path& file);

/// The colour that a class has wherever it is drawn. Those of the first 255 all differ.
GRADINE_API Rgb colour_of(std::int64_t label);

/// A frame, with a caption at its top left corner. Letters that ASCII lacks are drawn as "?".
GRADINE_API void draw_box(Bitmap& bitmap, const Box& box, const Rgb& colour,
                          std::string_view caption);

/// The bytes of a file. A mask's palette has the colours of `colour_of`, and white for unlabelled.
/// These throw `InvalidArgument` unless the pixels are as many as the size says, and not none.
GRADINE_API std::vector<std::byte> encode_png(const Bitmap& bitmap);
GRADINE_API std::vector<std::byte> encode_png(const Mask& mask);
GRADINE_API std::vector<std::byte> encode_jpeg(const Bitmap& bitmap);

/// True if the file came from `encode_png`, and so is a result that can be made again.
GRADINE_API bool is_own_png(const std::filesystem::path& file);

}  // namespace gradine::io
