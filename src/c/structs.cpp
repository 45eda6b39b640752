#include "c/structs.h"

namespace gradine::c {

static_assert(GRADINE_MAX_RANK == kMaxRank);

std::size_t stated_size(const void* given, std::string_view name) {
  // Far more than any struct will need, and less than most values that were never set.
  constexpr std::size_t kLongest = 4096;
  std::size_t size = 0;
  std::memcpy(&size, given, sizeof size);
  // No struct is its size alone, so the size of a pointer to it is refused too.
  require(size > sizeof size && size <= kLongest && size % sizeof size == 0,
          "{}.size is {}, expected the size of the struct in bytes", name, size);
  return size;
}

void require_no_unknown_members(const void* given, std::size_t known, std::string_view name) {
  const auto* const bytes = static_cast<const unsigned char*>(given);
  const std::size_t size = stated_size(given, name);
  for (std::size_t byte = known; byte < size; ++byte) {
    require<Unsupported>(bytes[byte] == 0,
                         "{} has a member set at byte {}, but Gradine {} knows only its first {}",
                         name, byte, GRADINE_VERSION, known);
  }
}

Dims to_dims(const gradine_ints& ints, std::string_view name) {
  require(ints.count >= 0 && ints.count <= kMaxRank, "{}.count is {}, expected 0 to {}", name,
          ints.count, kMaxRank);
  const std::span values(ints.values);
  for (const std::int64_t beyond : values.subspan(ints.count)) {
    require(beyond == 0, "{}.count is {}, but more values are set; GRADINE_INTS counts them", name,
            ints.count);
  }
  return Dims(values.first(ints.count));
}

gradine_ints to_ints(const Dims& dims) {
  gradine_ints ints{.values = {}, .count = dims.size()};
  std::ranges::copy(dims, ints.values);
  return ints;
}

}  // namespace gradine::c
