#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace gradine::tasks {

/// Gives each row of the finite `costs` [rows, columns] a column of its own, such that their sum is
/// least. There are at least as many columns as rows. It takes rows² x columns steps at most.
std::vector<std::int64_t> cheapest_assignment(std::span<const double> costs, std::int64_t rows,
                                              std::int64_t columns);

}  // namespace gradine::tasks
