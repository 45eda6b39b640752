#include "tasks/data/sketch.h"

#include <fmt/ranges.h>
#include <gradine/error.h>

#include <algorithm>
#include <charconv>

namespace gradine::tasks {

Sketch::Sketch(const std::vector<io::LabelledPicture>& images) {
  for (const io::LabelledPicture& image : images) add(image.fingerprint);
}

Sketch Sketch::parse(std::string_view text) {
  constexpr std::size_t kDigits = 8;
  Sketch sketch;
  for (; !text.empty(); text.remove_prefix(kDigits)) {
    const std::string digits(text.substr(0, kDigits));
    const char* const end = digits.data() + digits.size();
    std::uint32_t hash = 0;
    if (digits.size() < kDigits || std::from_chars(digits.data(), end, hash, 16).ptr != end) {
      throw InvalidArgument("its list of pictures is damaged");
    }
    sketch.add(hash);
  }
  return sketch;
}

std::string Sketch::text() const { return fmt::format("{:08x}", fmt::join(hashes_, "")); }

std::int64_t Sketch::count_in(const Sketch& other) const {
  return std::ranges::count_if(hashes_, [&](std::uint32_t hash) { return other.contains(hash); });
}

}  // namespace gradine::tasks
