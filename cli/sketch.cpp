#include "sketch.h"

#include <fmt/ranges.h>
#include <gradine/error.h>

#include <algorithm>
#include <charconv>

namespace gradine::cli {

Sketch::Sketch(const std::vector<std::uint64_t>& fingerprints)
    : hashes_(fingerprints.begin(), fingerprints.end()) {
  tidy();
}

Sketch::Sketch(const std::vector<io::SurveyedImage>& images) : hashes_(images.size()) {
  std::ranges::transform(images, hashes_.begin(), &io::SurveyedImage::fingerprint);
  tidy();
}

Sketch Sketch::parse(std::string_view text) {
  constexpr std::size_t kDigits = 8;
  Sketch sketch;
  for (; !text.empty(); text.remove_prefix(kDigits)) {
    const std::string digits(text.substr(0, kDigits));
    const char* const end = digits.data() + digits.size();
    if (digits.size() < kDigits ||
        std::from_chars(digits.data(), end, sketch.hashes_.emplace_back(), 16).ptr != end) {
      throw InvalidArgument("its list of pictures is damaged");
    }
  }
  sketch.tidy();
  return sketch;
}

std::string Sketch::text() const { return fmt::format("{:08x}", fmt::join(hashes_, "")); }

bool Sketch::contains(std::uint64_t fingerprint) const {
  return std::ranges::binary_search(hashes_, static_cast<std::uint32_t>(fingerprint));
}

std::int64_t Sketch::count_in(const Sketch& other) const {
  return std::ranges::count_if(hashes_, [&](std::uint32_t hash) { return other.contains(hash); });
}

void Sketch::add(const Sketch& other) {
  hashes_.insert(hashes_.end(), other.hashes_.begin(), other.hashes_.end());
  tidy();
}

void Sketch::tidy() {
  std::ranges::sort(hashes_);
  hashes_.erase(std::ranges::unique(hashes_).begin(), hashes_.end());
}

}  // namespace gradine::cli
