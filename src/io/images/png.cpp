#include <png.h>

#include <algorithm>

#include "io/images/picture.h"

namespace gradine::io {
namespace {

/// A reader from memory whose errors are exceptions.
struct PngDecoder {
  PngDecoder(const Path& path, std::span<const std::uint8_t> bytes)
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

  const Path& file;
  std::span<const std::uint8_t> rest;
  png_structp png;
  png_infop info;
};

/// Takes away the alpha that follows each pixel's colours.
void lay_on_white(std::vector<std::uint8_t>& pixels, int colours) {
  std::size_t kept = 0;
  for (std::size_t at = 0; at < pixels.size(); at += colours + 1) {
    const int alpha = pixels[at + colours];
    for (int i = 0; i < colours; ++i) {
      pixels[kept++] = 255 - ((255 - pixels[at + i]) * alpha + 127) / 255;
    }
  }
  pixels.resize(kept);
}

}  // namespace

void Picture::decode_png(const Path& file, std::span<const std::uint8_t> bytes) {
  const PngDecoder decoder(file, bytes);
  png_read_info(decoder.png, decoder.info);
  exact_width = width = png_get_image_width(decoder.png, decoder.info);
  exact_height = height = png_get_image_height(decoder.png, decoder.info);
  require_within_limit(file, width, height);
  if (png_get_rowbytes(decoder.png, decoder.info) * height > bytes.size() * kMostInflation) {
    fail(file, "is truncated: {} bytes cannot hold {} x {} pixels", bytes.size(), width, height);
  }

  png_set_expand(decoder.png);
  png_set_scale_16(decoder.png);
  const int passes = png_set_interlace_handling(decoder.png);
  png_read_update_info(decoder.png, decoder.info);
  const int stored = png_get_channels(decoder.png, decoder.info);
  make_room(file, width * height * stored);
  pixels.resize(width * height * stored);
  for (std::int64_t row = 0; row < passes * height; ++row) {
    png_read_row(decoder.png, &pixels[row % height * width * stored], nullptr);
  }
  // EXIF data may follow the pixels.
  png_read_end(decoder.png, decoder.info);
  orientation = decoder.orientation();
  channels = stored <= 2 ? 1 : 3;
  if (stored > channels) lay_on_white(pixels, channels);
}

}  // namespace gradine::io
