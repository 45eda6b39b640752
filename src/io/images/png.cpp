#include <png.h>

#include <algorithm>

#include "io/images/formats.h"

namespace gradine::io {
namespace {

/// A reader from memory whose errors are exceptions.
struct PngDecoder {
  PngDecoder(const Path& path, ByteSpan bytes)
      : file(path),
        rest(bytes),
        png(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, on_error, on_warning)),
        info(png_create_info_struct(png)) {
    if (info == nullptr) {
      png_destroy_read_struct(&png, nullptr, nullptr);
      fail<OutOfMemory>(file, "out of memory");
    }
    png_set_read_fn(png, this, on_read);
    // Text and colour profiles are of no use here, and may unpack to any size.
    static constexpr png_byte kUnused[] = "iCCP\0iTXt\0tEXt\0zTXt\0sPLT";
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, kUnused, sizeof(kUnused) / 5);
  }
  PngDecoder(const PngDecoder&) = delete;
  PngDecoder& operator=(const PngDecoder&) = delete;
  ~PngDecoder() { png_destroy_read_struct(&png, &info, nullptr); }

  [[noreturn]] static void on_error(png_structp reader, const char* cause) {
    fail(static_cast<PngDecoder*>(png_get_error_ptr(reader))->file,
         "is a PNG that does not decode: {}", cause);
  }
  static void on_warning(png_structp /*reader*/, const char* /*cause*/) {}

  static void on_read(png_structp reader, png_bytep into, std::size_t count) {
    auto& left = static_cast<PngDecoder*>(png_get_io_ptr(reader))->rest;
    if (count > left.size()) on_error(reader, "it ends early");
    std::copy_n(left.begin(), count, into);
    left = left.subspan(count);
  }

  Orientation orientation() const {
    png_uint_32 size = 0;
    png_bytep exif = nullptr;
    png_get_eXIf_1(png, info, &size, &exif);
    return exif_orientation({exif, size});
  }

  /// Empty unless the samples are places in it.
  std::vector<std::uint32_t> palette() const {
    png_colorp colours = nullptr;
    int count = 0;
    if (png_get_color_type(png, info) == PNG_COLOR_TYPE_PALETTE)
      png_get_PLTE(png, info, &colours, &count);
    std::vector<std::uint32_t> all;
    for (const png_color& c : std::span(colours, count))
      all.push_back(c.red << 16 | c.green << 8 | c.blue);
    return all;
  }

  const Path& file;
  ByteSpan rest;
  png_structp png;
  png_infop info;
};

/// From big-endian samples of 16 bits.
void add_deep_row(ByteSpan row, Canvas& canvas) {
  std::vector<float> levels(row.size() / 2);
  for (std::size_t i = 0; i < levels.size(); ++i) {
    levels[i] = level_of(row[2 * i] << 8 | row[2 * i + 1], 0xffff);
  }
  canvas.add_row(levels);
}

}  // namespace

void decode_png(ByteSpan bytes, Canvas& canvas) {
  const PngDecoder decoder(canvas.file, bytes);
  // Our own limits follow, with a better message.
  png_set_user_limits(decoder.png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
  png_read_info(decoder.png, decoder.info);
  const std::int64_t width = png_get_image_width(decoder.png, decoder.info);
  const std::int64_t height = png_get_image_height(decoder.png, decoder.info);
  canvas.require_within_limits(width, height);
  if (png_get_rowbytes(decoder.png, decoder.info) * height > bytes.size() * kMostInflation) {
    fail_truncated(canvas, bytes, width, height);
  }

  if (canvas.content == Content::numbers) canvas.palette = decoder.palette();
  canvas.palette.empty() ? png_set_expand(decoder.png) : png_set_packing(decoder.png);
  const int passes = png_set_interlace_handling(decoder.png);
  png_read_update_info(decoder.png, decoder.info);
  // Each pass of an interlaced file adds to all rows.
  const std::size_t row_bytes = png_get_rowbytes(decoder.png, decoder.info);
  const std::int64_t kept_rows = passes > 1 ? height : 1;
  canvas.account_for(kept_rows * row_bytes);
  canvas.start({width, height, png_get_channels(decoder.png, decoder.info),
                png_get_bit_depth(decoder.png, decoder.info) == 16});
  std::vector<std::uint8_t> rows(kept_rows * row_bytes);
  for (int pass = 1; pass <= passes; ++pass) {
    for (std::int64_t y = 0; y < height; ++y) {
      const std::span row(&rows[y % kept_rows * row_bytes], row_bytes);
      png_read_row(decoder.png, row.data(), nullptr);
      if (pass == passes) canvas.deep ? add_deep_row(row, canvas) : canvas.add_row(row);
    }
  }
  // EXIF data may follow the pixels.
  png_read_end(decoder.png, decoder.info);
  canvas.orientation = decoder.orientation();
}

}  // namespace gradine::io
