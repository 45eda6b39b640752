#include "ops/common/radix_sort.h"

#include <numeric>

namespace gradine {

void radix_sort(std::span<gpu::KeyedRow> items, gpu::KeyedRow* spare) {
  using gpu::KeyedRow;
  constexpr int kDigitBits = 8;
  constexpr std::size_t kDigits = 1 << kDigitBits;
  const auto before = [](const KeyedRow& a, const KeyedRow& b) { return a.before(b); };
  if (std::ranges::is_sorted(items, before)) return;
  // With few items, a pass would spend its time on the histogram.
  if (items.size() < kDigits / 4) return std::sort(items.begin(), items.end(), before);

  std::uint64_t varying = 0;
  for (const KeyedRow& item : items) varying |= item.key ^ items[0].key;
  std::span<KeyedRow> from = items;
  std::span<KeyedRow> to(spare, items.size());
  for (int shift = 0; shift < 64; shift += kDigitBits) {
    const auto digit = [shift](std::uint64_t key) { return (key >> shift) % kDigits; };
    if (digit(varying) == 0) continue;
    std::array<Index, kDigits> places{};
    for (const KeyedRow& item : from) ++places[digit(item.key)];
    std::exclusive_scan(places.begin(), places.end(), places.begin(), Index{0});
    for (const KeyedRow& item : from) to[places[digit(item.key)]++] = item;
    std::swap(from, to);
  }
  if (from.data() != items.data()) std::ranges::copy(from, items.begin());
}

}  // namespace gradine
