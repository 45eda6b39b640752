#include <gif_lib.h>

#include <algorithm>
#include <array>

#include "io/images/formats.h"

namespace gradine::io {
namespace {

/// A reader from memory whose errors are exceptions.
struct GifDecoder {
  GifDecoder(const Path& path, ByteSpan bytes) : file(path), rest(bytes) {
    int error = 0;
    gif = DGifOpen(this, on_read, &error);
    if (gif == nullptr) refuse(error);
  }
  GifDecoder(const GifDecoder&) = delete;
  GifDecoder& operator=(const GifDecoder&) = delete;
  ~GifDecoder() { DGifCloseFile(gif, nullptr); }

  static int on_read(GifFileType* reader, GifByteType* into, int count) {
    ByteSpan& left = static_cast<GifDecoder*>(reader->UserData)->rest;
    const std::size_t got = std::min<std::size_t>(count, left.size());
    std::copy_n(left.begin(), got, into);
    left = left.subspan(got);
    return static_cast<int>(got);
  }

  [[noreturn]] void refuse(int error) const {
    const char* const cause =
        error == D_GIF_ERR_READ_FAILED ? "it ends early" : GifErrorString(error);
    fail(file, "is a GIF that does not decode: {}", cause != nullptr ? cause : "it is damaged");
  }

  void check(int status) const {
    if (status != GIF_OK) refuse(gif->Error);
  }

  /// Reads up to the pixels of the first frame. Returns its transparent index, or -1.
  int seek_frame() const {
    GraphicsControlBlock control{0, false, 0, NO_TRANSPARENT_COLOR};
    for (GifRecordType record{};;) {
      check(DGifGetRecordType(gif, &record));
      if (record == IMAGE_DESC_RECORD_TYPE) break;
      if (record != EXTENSION_RECORD_TYPE) refuse(D_GIF_ERR_NO_IMAG_DSCR);
      int kind = 0;
      GifByteType* block = nullptr;
      check(DGifGetExtension(gif, &kind, &block));
      if (kind == GRAPHICS_EXT_FUNC_CODE && block != nullptr) {
        DGifExtensionToGCB(block[0], block + 1, &control);
      }
      while (block != nullptr) check(DGifGetExtensionNext(gif, &block));
    }
    check(DGifGetImageDesc(gif));
    return control.TransparentColor;
  }

  /// RGBA for each index. Without a colour table, an index is a grey level.
  std::array<std::array<std::uint8_t, 4>, 256> palette(int transparent) const {
    const ColorMapObject* const table =
        gif->Image.ColorMap != nullptr ? gif->Image.ColorMap : gif->SColorMap;
    std::array<std::array<std::uint8_t, 4>, 256> colours{};
    for (int i = 0; i < std::ssize(colours); ++i) {
      const auto grey = static_cast<GifByteType>(table == nullptr ? i : 0);
      const auto [red, green, blue] = table != nullptr && i < table->ColorCount
                                          ? table->Colors[i]
                                          : GifColorType{grey, grey, grey};
      colours[i] = {red, green, blue, static_cast<std::uint8_t>(i == transparent ? 0 : 255)};
    }
    return colours;
  }

  const Path& file;
  ByteSpan rest;
  GifFileType* gif = nullptr;
};

/// The rows of a frame in the order in which they are stored.
std::vector<int> stored_rows(const GifImageDesc& frame) {
  using Passes = std::vector<std::pair<int, int>>;
  std::vector<int> rows;
  for (const auto& [first, step] :
       frame.Interlace ? Passes{{0, 8}, {4, 8}, {2, 4}, {1, 2}} : Passes{{0, 1}}) {
    for (int y = first; y < frame.Height; y += step) rows.push_back(y);
  }
  return rows;
}

}  // namespace

void decode_gif(ByteSpan bytes, Canvas& canvas) {
  // A code of 12 bits stands for at most 4,096 pixels.
  constexpr std::uint64_t kMostPixelsInAByte = 2731;
  const GifDecoder decoder(canvas.file, bytes);
  const int transparent = decoder.seek_frame();
  const GifImageDesc& frame = decoder.gif->Image;
  // As in Pillow, the picture grows to hold its frame, and has index 0 around it unless an index is
  // transparent.
  const std::int64_t width = std::max(decoder.gif->SWidth, frame.Left + frame.Width);
  const std::int64_t height = std::max(decoder.gif->SHeight, frame.Top + frame.Height);
  canvas.require_within_limits(frame.Width, frame.Height);
  if (std::uint64_t{1} * frame.Width * frame.Height > bytes.size() * kMostPixelsInAByte) {
    fail_truncated(canvas, bytes, frame.Width, frame.Height);
  }
  canvas.start({width, height, 4});
  canvas.account_for(width * height);
  std::vector<GifPixelType> indices(width * height, std::max(transparent, 0));
  for (const int y : stored_rows(frame)) {
    GifPixelType* const line = &indices[(frame.Top + y) * width + frame.Left];
    decoder.check(DGifGetLine(decoder.gif, line, frame.Width));
  }

  const auto palette = decoder.palette(transparent);
  std::vector<std::uint8_t> row(4 * width);
  for (std::int64_t y = 0; y < height; ++y) {
    for (std::int64_t x = 0; x < width; ++x) {
      std::ranges::copy(palette[indices[y * width + x]], &row[4 * x]);
    }
    canvas.add_row(row);
  }
}

}  // namespace gradine::io
