#include "io/images/formats.h"

#include <algorithm>

#include "io/folder.h"

namespace gradine::io {
namespace {

using Decoder = void (*)(ByteSpan, Canvas&);

/// The bytes that `decoder_for` looks at.
constexpr std::size_t kSignatureBytes = 18;

/// Null for a file of another format.
Decoder decoder_for(std::span<const std::byte> contents) {
  using namespace std::string_view_literals;
  std::string start(reinterpret_cast<const char*>(contents.data()),
                    std::min(contents.size(), kSignatureBytes));
  start.resize(kSignatureBytes, ' ');
  const auto is_in = [](char letter, std::string_view set) {
    return set.find(letter) != std::string_view::npos;
  };
  if (start.starts_with("\xff\xd8")) return decode_jpeg;
  if (start.starts_with("\x89PNG")) return decode_png;
  if (start.starts_with("RIFF") && start.substr(8, 4) == "WEBP") return decode_webp;
  if (is_one_of(start.substr(0, 6), {"GIF87a", "GIF89a"})) return decode_gif;
  if (is_one_of(start.substr(0, 4), {"II*\0"sv, "MM\0*"sv, "II+\0"sv, "MM\0+"sv}))
    return decode_tiff;
  // Text may begin as these two do, so the size of BMP's header and PNM's first number count too.
  if (start.starts_with("BM") && start.ends_with("\0\0\0"sv)) return decode_bmp;
  if (start[0] == 'P' && is_in(start[1], "123456") && is_in(start[2], " \t\r\n#")) {
    const std::size_t next = start.find_first_not_of(" \t\r\n", 2);
    if (next == std::string::npos || is_in(start[next], "#0123456789")) return decode_pnm;
  }
  return nullptr;
}

}  // namespace

bool has_picture_ending(const Path& file) {
  return is_one_of(Path(lower_name(file)).extension().string(),
                   {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".tif", ".tiff", ".bmp",
                    ".gif", ".pbm", ".pgm", ".ppm", ".pnm", ".avif", ".heic"});
}

bool is_picture(const Path& file) {
  if (has_picture_ending(file)) return true;
  const std::string ending = Path(lower_name(file)).extension().string();
  // Cameras' raw files are TIFFs whose first page is only a preview.
  if (is_one_of(ending, {".3fr", ".arw", ".cr2", ".dcr", ".dng", ".erf", ".iiq", ".kdc", ".mef",
                         ".mos", ".nef", ".nrw", ".pef", ".sr2", ".srf", ".srw"})) {
    return false;
  }
  try {
    Reader reader(file, Reader::Gzip::never);
    const std::uint64_t count = std::min<std::uint64_t>(reader.size(), kSignatureBytes);
    return decoder_for(reader.read(count, "its start")) != nullptr;
  } catch (const FileError&) {
    return false;
  }
}

void decode_picture(Canvas& canvas) {
  const Path& file = canvas.file;
  Reader reader(file, Reader::Gzip::never);
  const std::uint64_t size = reader.size();
  if (size == 0) fail(file, "is empty");
  if (size > kLargestPictureFile) {
    fail(file, "has {} bytes, and the limit for a picture is {}", size, kLargestPictureFile);
  }
  canvas.account_for(size);
  const std::vector<std::byte> contents = reader.read(size, "the picture");
  const Decoder decode = decoder_for(contents);
  if (decode == nullptr) fail(file, "is not a JPEG, PNG, WebP, TIFF, BMP, GIF or PNM picture");
  decode({reinterpret_cast<const std::uint8_t*>(contents.data()), size}, canvas);
}

void fail_truncated(const Canvas& canvas, ByteSpan bytes, std::int64_t width, std::int64_t height) {
  fail(canvas.file, "is truncated: {} bytes cannot hold {} x {} pixels", bytes.size(), width,
       height);
}

}  // namespace gradine::io
