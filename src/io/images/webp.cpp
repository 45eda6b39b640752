#include <webp/decode.h>
#include <webp/demux.h>

#include <memory>

#include "io/images/formats.h"

namespace gradine::io {
namespace {

Orientation webp_orientation(const WebPDemuxer* demuxer) {
  WebPChunkIterator chunk{};
  if (WebPDemuxGetChunk(demuxer, "EXIF", 1, &chunk) == 0) return {};
  const Orientation orientation = exif_orientation({chunk.chunk.bytes, chunk.chunk.size});
  WebPDemuxReleaseChunkIterator(&chunk);
  return orientation;
}

}  // namespace

/// The decoder for animations takes still pictures too.
void decode_webp(ByteSpan bytes, Canvas& canvas) {
  const auto require = [&](bool holds) {
    if (!holds) fail(canvas.file, "is a WebP that does not decode: it is damaged or ends early");
  };
  const WebPData data{bytes.data(), bytes.size()};
  const std::unique_ptr<WebPDemuxer, void (*)(WebPDemuxer*)> demuxer(WebPDemux(&data),
                                                                     WebPDemuxDelete);
  require(demuxer != nullptr);
  canvas.orientation = webp_orientation(demuxer.get());
  canvas.start({WebPDemuxGetI(demuxer.get(), WEBP_FF_CANVAS_WIDTH),
                WebPDemuxGetI(demuxer.get(), WEBP_FF_CANVAS_HEIGHT), 4});

  // libwebp holds two frames of RGBA, and a third while it decodes a lossless one.
  const std::size_t row_bytes = 4 * canvas.width;
  canvas.account_for(3 * row_bytes * canvas.height);
  const std::unique_ptr<WebPAnimDecoder, void (*)(WebPAnimDecoder*)> decoder(
      WebPAnimDecoderNew(&data, nullptr), WebPAnimDecoderDelete);
  std::uint8_t* rgba = nullptr;
  int timestamp = 0;
  require(decoder != nullptr && WebPAnimDecoderGetNext(decoder.get(), &rgba, &timestamp) != 0);
  for (std::int64_t y = 0; y < canvas.height; ++y) {
    canvas.add_row(std::span(rgba + y * row_bytes, row_bytes));
  }
}

}  // namespace gradine::io
