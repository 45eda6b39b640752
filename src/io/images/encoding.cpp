// Pictures as the bytes of files.
#include <gradine/io/drawing.h>
#include <png.h>

#include <cstdio>
#include <cstdlib>
// It needs FILE.
#include <jpeglib.h>

#include "io/file.h"

namespace gradine::io {
namespace {

using Bytes = std::vector<std::byte>;

void check_size(std::int64_t width, std::int64_t height, std::int64_t pixels) {
  if (width > 0 && height > 0 && pixels % width == 0 && pixels / width == height) return;
  throw InvalidArgument(fmt::format("a picture of {} x {} has {} pixels", width, height, pixels));
}

/// A writer to memory whose errors are exceptions.
struct PngEncoder {
  PngEncoder() {
    if (info == nullptr) throw std::bad_alloc();
    png_set_write_fn(png, &bytes, on_write, [](png_structp) {});
  }
  PngEncoder(const PngEncoder&) = delete;
  PngEncoder& operator=(const PngEncoder&) = delete;
  ~PngEncoder() { png_destroy_write_struct(&png, &info); }

  [[noreturn]] static void on_error(png_structp /*writer*/, const char* cause) {
    throw Error(fmt::format("cannot encode a PNG: {}", cause));
  }
  static void on_write(png_structp writer, png_bytep data, std::size_t count) {
    const auto more = std::as_bytes(std::span(data, count));
    auto& all = *static_cast<Bytes*>(png_get_io_ptr(writer));
    all.insert(all.end(), more.begin(), more.end());
  }

  Bytes bytes;
  png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, nullptr, on_error, nullptr);
  png_infop info = png_create_info_struct(png);
};

/// Without a palette, the samples are RGB.
Bytes png_of(std::int64_t width, std::int64_t height, const std::uint8_t* samples,
             std::span<const png_color> palette) {
  PngEncoder encoder;
  png_set_IHDR(encoder.png, encoder.info, width, height, 8,
               palette.empty() ? PNG_COLOR_TYPE_RGB : PNG_COLOR_TYPE_PALETTE, PNG_INTERLACE_NONE,
               PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
  if (!palette.empty()) png_set_PLTE(encoder.png, encoder.info, palette.data(), palette.size());
  std::string key = "Software";
  std::string name = "Gradine";
  png_text mark{};
  mark.compression = PNG_TEXT_COMPRESSION_NONE;
  mark.key = key.data();
  mark.text = name.data();
  png_set_text(encoder.png, encoder.info, &mark, 1);
  png_set_compression_level(encoder.png, palette.empty() ? 2 : 6);
  png_write_info(encoder.png, encoder.info);
  const std::int64_t row = width * (palette.empty() ? 3 : 1);
  for (std::int64_t y = 0; y < height; ++y) png_write_row(encoder.png, samples + y * row);
  png_write_end(encoder.png, nullptr);
  return std::move(encoder.bytes);
}

struct JpegEncoder : jpeg_compress_struct {
  JpegEncoder() : jpeg_compress_struct() {
    err = jpeg_std_error(&errors);
    errors.error_exit = [](j_common_ptr) { throw Error("cannot encode a JPEG"); };
    jpeg_create_compress(this);
    jpeg_mem_dest(this, &bytes, &size);
  }
  JpegEncoder(const JpegEncoder&) = delete;
  JpegEncoder& operator=(const JpegEncoder&) = delete;
  ~JpegEncoder() {
    jpeg_destroy_compress(this);
    std::free(bytes);
  }

  jpeg_error_mgr errors{};
  unsigned char* bytes = nullptr;
  unsigned long size = 0;
};

}  // namespace

Bytes encode_png(const Bitmap& bitmap) {
  check_size(bitmap.width, bitmap.height, std::ssize(bitmap.pixels));
  return png_of(bitmap.width, bitmap.height,
                reinterpret_cast<const std::uint8_t*>(bitmap.pixels.data()), {});
}

Bytes encode_png(const Mask& mask) {
  check_size(mask.width, mask.height, std::ssize(mask.classes));
  std::vector<png_color> palette(256, {255, 255, 255});
  for (int label = 0; label < Mask::kUnlabelled; ++label) {
    const auto [red, green, blue] = colour_of(label);
    palette[label] = {red, green, blue};
  }
  return png_of(mask.width, mask.height, mask.classes.data(), palette);
}

Bytes encode_jpeg(const Bitmap& bitmap) {
  check_size(bitmap.width, bitmap.height, std::ssize(bitmap.pixels));
  JpegEncoder jpeg;
  jpeg.image_width = bitmap.width;
  jpeg.image_height = bitmap.height;
  jpeg.input_components = 3;
  jpeg.in_color_space = JCS_RGB;
  jpeg_set_defaults(&jpeg);
  jpeg_start_compress(&jpeg, TRUE);
  while (jpeg.next_scanline < jpeg.image_height) {
    auto* row = const_cast<std::uint8_t*>(bitmap.pixels[jpeg.next_scanline * bitmap.width].data());
    jpeg_write_scanlines(&jpeg, &row, 1);
  }
  jpeg_finish_compress(&jpeg);
  const auto bytes = std::as_bytes(std::span(jpeg.bytes, jpeg.size));
  return {bytes.begin(), bytes.end()};
}

bool is_own_png(const Path& file) {
  using namespace std::string_view_literals;
  // The mark follows the header and the palette.
  constexpr std::uint64_t kStart = 1024;
  try {
    Reader reader(file, Reader::Gzip::never);
    const Bytes start = reader.read(std::min(reader.size(), kStart), "its start");
    const std::string_view text(reinterpret_cast<const char*>(start.data()), start.size());
    return text.find("tEXtSoftware\0Gradine"sv) != std::string_view::npos;
  } catch (const FileError&) {
    return false;
  }
}

}  // namespace gradine::io
