#include "io/images/picture.h"

#include "io/images/formats.h"

namespace gradine::io {

Picture::Picture(const Path& path, std::int64_t least_side) : Canvas(path, least_side) {
  decode_picture(*this);
}

void Picture::prepare() {
  const std::int64_t count = width * height * channels;
  make_room(count * (deep ? sizeof(float) : 1));
  // Memory is touched only as far as the file has rows.
  deep ? levels.reserve(count) : bytes.reserve(count);
}

void Picture::take(std::span<const std::uint8_t> row) {
  bytes.insert(bytes.end(), row.begin(), row.end());
}

void Picture::take(std::span<const float> row) {
  levels.insert(levels.end(), row.begin(), row.end());
}

}  // namespace gradine::io
