#include <array>
#include <cstdio>

#include "io/images/formats.h"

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
    if (code == JWRN_JPEG_EOF && of(common).needs_end_marker) on_error(common);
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
      if (text.starts_with(kExif)) return exif_orientation({saved->data, text.size()});
    }
    return {};
  }

  const Path& file;
  /// Nothing else tells that all scans have come, or all of an arithmetic code.
  bool needs_end_marker = false;
  jpeg_error_mgr errors{};
  jpeg_progress_mgr monitor{};
};

/// From CMYK, which Adobe's files store inverted.
std::span<std::uint8_t> inks_to_rgb(std::span<std::uint8_t> row, bool adobe) {
  const auto light = [&](std::size_t at) { return adobe ? row[at] : 255 - row[at]; };
  std::size_t kept = 0;
  for (std::size_t at = 0; at < row.size(); at += 4) {
    for (int ink = 0; ink < 3; ++ink) row[kept++] = (light(at + ink) * light(at + 3) + 127) / 255;
  }
  return row.first(kept);
}

}  // namespace

void decode_jpeg(ByteSpan bytes, Canvas& canvas) {
  JpegDecoder jpeg(canvas.file);
  jpeg_mem_src(&jpeg, bytes.data(), bytes.size());
  jpeg_save_markers(&jpeg, JPEG_APP0 + 1, 0xffff);
  jpeg_read_header(&jpeg, TRUE);
  canvas.require_within_limits(jpeg.image_width, jpeg.image_height);
  canvas.orientation = jpeg.orientation();
  const bool several_scans = jpeg_has_multiple_scans(&jpeg) != 0;
  jpeg.needs_end_marker = several_scans || jpeg.arith_code != 0;

  const bool inks = jpeg.num_components == 4;
  const int channels = jpeg.num_components == 1 ? 1 : 3;
  if (channels == 3) jpeg.out_color_space = inks ? JCS_CMYK : JCS_RGB;
  const std::int64_t shorter = std::min(jpeg.image_width, jpeg.image_height);
  while (jpeg.scale_denom < DCTSIZE && shorter / jpeg.scale_denom / 2 >= canvas.detail) {
    jpeg.scale_denom *= 2;
  }
  jpeg_calc_output_dimensions(&jpeg);
  // With several scans, libjpeg keeps all coefficients, whatever the size that it gives.
  if (several_scans) {
    canvas.account_for(sizeof(JCOEF) * jpeg.image_width * jpeg.image_height * jpeg.num_components);
  }
  canvas.start({jpeg.output_width, jpeg.output_height, channels});
  canvas.is_lossy = true;
  canvas.reduction = static_cast<int>(jpeg.scale_denom);
  canvas.exact_width = static_cast<double>(jpeg.image_width) / jpeg.scale_denom;
  canvas.exact_height = static_cast<double>(jpeg.image_height) / jpeg.scale_denom;

  jpeg_start_decompress(&jpeg);
  std::vector<std::uint8_t> row(canvas.width * jpeg.output_components);
  while (jpeg.output_scanline < jpeg.output_height) {
    std::uint8_t* target = row.data();
    jpeg_read_scanlines(&jpeg, &target, 1);
    canvas.add_row(inks ? inks_to_rgb(row, jpeg.saw_Adobe_marker != 0) : std::span(row));
  }
}

}  // namespace gradine::io
