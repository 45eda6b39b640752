// One IDX file: two zero bytes, a type, a rank, 32-bit extents, and values, all big-endian.
#include <gradine/io/idx.h>

#include <algorithm>
#include <bit>

#include "io/file.h"

namespace gradine::io {
namespace {

static_assert(std::endian::native == std::endian::little);

Shape read_shape(Reader& reader, const Path& file, int rank) {
  if (rank > kMaxRank) fail(file, "has {} axes, and the limit is {}", rank, kMaxRank);
  Shape shape;
  while (shape.size() < rank) {
    std::int64_t extent = 0;
    for (const std::byte digit : reader.read(4, "its header")) {
      extent = extent * 256 + std::to_integer<int>(digit);
    }
    shape.push_back(extent);
  }
  try {
    return Spec(shape).shape();
  } catch (const InvalidArgument& error) {
    fail(file, "{}", error.what());
  }
}

/// The extents, and `Stored` values in big-endian order, as a tensor of `Kept`.
template <class Stored, class Kept>
Tensor read_values(Reader& reader, const Path& file, int rank) {
  const Shape shape = read_shape(reader, file, rank);
  reader.expect(shape.product() * sizeof(Stored), "its data");
  require_memory(file, shape.product() * (sizeof(Stored) + sizeof(Kept)));
  std::vector<std::byte> bytes = reader.read(shape.product() * sizeof(Stored), "its data");
  reader.expect_end();
  Tensor tensor = Tensor::empty(Spec(shape, dtype_of<Kept>()));
  Kept* kept = tensor.mutable_data<Kept>();
  for (auto at = bytes.begin(); at != bytes.end(); at += sizeof(Stored)) {
    std::array<std::byte, sizeof(Stored)> value{};
    std::reverse_copy(at, at + sizeof(Stored), value.begin());
    *kept++ = std::bit_cast<Stored>(value);  // NOLINT(bugprone-signed-char-misuse): it is a number.
  }
  return tensor;
}

}  // namespace

Tensor read_idx(const Path& file) {
  Reader reader(file, Reader::Gzip::if_found);
  const std::vector<std::byte> magic = reader.read(4, "its header");
  const bool has_zeros = magic[0] == std::byte{0} && magic[1] == std::byte{0};
  const int rank = std::to_integer<int>(magic[3]);
  return working_on(file, [&] {
    switch (has_zeros ? std::to_integer<int>(magic[2]) : 0) {
      case 0x08: return read_values<std::uint8_t, std::uint8_t>(reader, file, rank);
      case 0x09: return read_values<std::int8_t, std::int32_t>(reader, file, rank);
      case 0x0b: return read_values<std::int16_t, std::int32_t>(reader, file, rank);
      case 0x0c: return read_values<std::int32_t, std::int32_t>(reader, file, rank);
      case 0x0d: return read_values<float, float>(reader, file, rank);
      case 0x0e: return read_values<double, double>(reader, file, rank);
      default: fail(file, "is not an IDX file: it does not begin with two zero bytes and a type");
    }
  });
}

}  // namespace gradine::io
