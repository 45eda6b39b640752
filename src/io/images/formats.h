// The formats of picture files, and their decoders.
#pragma once

#include "io/images/canvas.h"

namespace gradine::io {

bool has_picture_ending(const Path& file);
/// Whether a file is meant as a picture, by its name or else by its first bytes. Common formats
/// that we lack count too, so that their owner hears of each.
bool is_picture(const Path& file);

/// Decodes `canvas.file` in the format that its first bytes tell, since names often lie.
void decode_picture(Canvas& canvas);

/// Each decodes the first frame or page of a whole file, and makes up no pixel that is missing.
void decode_bmp(ByteSpan bytes, Canvas& canvas);
void decode_gif(ByteSpan bytes, Canvas& canvas);
void decode_jpeg(ByteSpan bytes, Canvas& canvas);
void decode_png(ByteSpan bytes, Canvas& canvas);
void decode_pnm(ByteSpan bytes, Canvas& canvas);
void decode_tiff(ByteSpan bytes, Canvas& canvas);
void decode_webp(ByteSpan bytes, Canvas& canvas);

/// For a header that claims more pixels than its file can hold.
[[noreturn]] void fail_truncated(const Canvas& canvas, ByteSpan bytes, std::int64_t width,
                                 std::int64_t height);

}  // namespace gradine::io
