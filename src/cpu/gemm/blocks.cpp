#include "cpu/gemm/blocks.h"

namespace gradine {

void balance(const Planner& plan, std::vector<Blocks*> cuts, Index others, double multiply_adds) {
  constexpr double kWorthAThread = 16 * kTaskElements;
  const auto threads =
      static_cast<Index>(std::clamp<double>(multiply_adds / kWorthAThread, 1, plan.threads()));
  const auto is_balanced = [&] {
    Index tasks = others;
    for (const Blocks* cut : cuts) tasks *= cut->count();
    return 10 * tasks >= 9 * round_up(tasks, threads);
  };
  while (!is_balanced()) {
    std::ranges::sort(cuts, std::greater(), &Blocks::longest);
    if (std::ranges::none_of(cuts, &Blocks::refine)) break;
  }
}

}  // namespace gradine
