#include <array>
#include <cstdio>

#include "io/images/picture.h"

// These come after <cstdio>, and in this order.
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

namespace gradine::io {
namespace {

/// A decompressor whose errors are exceptions.
struct JpegDecoder : jpeg_decompress_struct {
  explicit JpegDecoder(const Path& path) : jpeg_decompress_struct{}, file(path) {
    err = jpeg_std_error(&errors);
    errors.error_exit = on_error;
    errors.emit_message = on_message;
    jpeg_create_decompress(this);
    monitor.progress_monitor = on_progress;
    progress = &monitor;
  }
  JpegDecoder(const JpegDecoder&) = delete;
  JpegDecoder& operator=(const JpegDecoder&) = delete;
  ~JpegDecoder() { jpeg_destroy_decompress(this); }

  static const JpegDecoder& of(j_common_ptr common) {
    return *static_cast<JpegDecoder*>(reinterpret_cast<j_decompress_ptr>(common));
  }

  [[noreturn]] static void on_error(j_common_ptr common) {
    const Path& name = of(common).file;
    if (common->err->msg_code == JERR_OUT_OF_MEMORY) fail<OutOfMemory>(name, "out of memory");
    std::array<char, JMSG_LENGTH_MAX> cause{};
    common->err->format_message(common, cause.data());
    fail(name, "is a JPEG that does not decode: {}", cause.data());
  }

  /// After these warnings libjpeg makes up pixels. The others are quirks that cameras have.
  static void on_message(j_common_ptr common, int /*level*/) {
    const int code = common->err->msg_code;
    if (code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC) {
      on_error(common);
    }
  }

  /// Each scan is a pass over the whole picture, and may take a few bytes. Encoders write about
  /// ten.
  static void on_progress(j_common_ptr common) {
    constexpr int kMostScans = 100;
    if (of(common).input_scan_number <= kMostScans) return;
    fail(of(common).file, "is a JPEG of more than {} scans", kMostScans);
  }

  Orientation orientation() const {
    constexpr std::string_view kExif("Exif\0\0", 6);
    for (jpeg_saved_marker_ptr saved = marker_list; saved != nullptr; saved = saved->next) {
      const std::string_view text(reinterpret_cast<const char*>(saved->data), saved->data_length);
      if (!text.starts_with(kExif)) continue;
      return exif_orientation(std::span(saved->data, text.size()).subspan(kExif.size()));
    }
    return {};
  }

  const Path& file;
  jpeg_error_mgr errors{};
  jpeg_progress_mgr monitor{};
};

/// Adobe's files hold the light that each ink leaves, and others the ink.
void inks_to_rgb(std::span<const std::uint8_t> inks, bool adobe, std::uint8_t* rgb) {
  const auto light = [&](std::size_t at) { return adobe ? inks[at] : 255 - inks[at]; };
  for (std::size_t at = 0; at < inks.size(); at += 4) {
    for (int ink = 0; ink < 3; ++ink) *rgb++ = (light(at + ink) * light(at + 3) + 127) / 255;
  }
}

}  // namespace

void Picture::decode_jpeg(const Path& file, std::span<const std::uint8_t> bytes,
                          std::int64_t detail) {
  JpegDecoder jpeg(file);
  jpeg_mem_src(&jpeg, bytes.data(), bytes.size());
  jpeg_save_markers(&jpeg, JPEG_APP0 + 1, 0xffff);
  jpeg_read_header(&jpeg, TRUE);
  require_within_limit(file, jpeg.image_width, jpeg.image_height);
  orientation = jpeg.orientation();

  const bool inks = jpeg.num_components == 4;
  channels = jpeg.num_components == 1 ? 1 : 3;
  if (channels == 3) jpeg.out_color_space = inks ? JCS_CMYK : JCS_RGB;
  const std::int64_t shorter = std::min(jpeg.image_width, jpeg.image_height);
  while (jpeg.scale_denom < DCTSIZE && shorter / jpeg.scale_denom / 2 >= detail) {
    jpeg.scale_denom *= 2;
  }
  jpeg_calc_output_dimensions(&jpeg);
  width = jpeg.output_width;
  height = jpeg.output_height;
  exact_width = static_cast<double>(jpeg.image_width) / jpeg.scale_denom;
  exact_height = static_cast<double>(jpeg.image_height) / jpeg.scale_denom;
  // With several scans, libjpeg keeps all coefficients, whatever the size that it gives.
  const std::int64_t coefficients = std::int64_t{jpeg.image_width} * jpeg.image_height *
                                    jpeg.num_components * jpeg_has_multiple_scans(&jpeg);
  make_room(file, width * height * channels + coefficients * sizeof(JCOEF));

  jpeg_start_decompress(&jpeg);
  // Memory is touched only as far as the file has rows.
  pixels.reserve(width * height * channels);
  std::vector<std::uint8_t> ink_row(inks ? 4 * width : 0);
  while (jpeg.output_scanline < height) {
    pixels.resize((jpeg.output_scanline + 1) * width * channels);
    std::uint8_t* const row = &pixels[jpeg.output_scanline * width * channels];
    std::uint8_t* target = inks ? ink_row.data() : row;
    jpeg_read_scanlines(&jpeg, &target, 1);
    inks_to_rgb(ink_row, jpeg.saw_Adobe_marker != 0, row);
  }
}

}  // namespace gradine::io
