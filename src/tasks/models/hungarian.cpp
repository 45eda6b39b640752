// The Hungarian method, by shortest augmenting paths.
#include "tasks/models/hungarian.h"

#include <cmath>
#include <utility>

namespace gradine::tasks {

std::vector<std::int64_t> cheapest_assignment(std::span<const double> costs, std::int64_t rows,
                                              std::int64_t columns) {
  constexpr std::int64_t kFree = -1;
  std::vector<std::int64_t> column_of(rows, kFree);
  std::vector<std::int64_t> row_of(columns, kFree);
  // With these potentials taken off, no cost is negative, and those of assigned pairs are 0.
  std::vector<double> row_potential(rows);
  std::vector<double> column_potential(columns);
  for (std::int64_t newcomer = 0; newcomer < rows; ++newcomer) {
    // Dijkstra's search for the nearest free column, through assigned columns and their rows.
    std::vector<double> distance(columns, INFINITY);
    std::vector<std::int64_t> reached_from(columns);
    std::vector<char> is_settled(columns);
    std::int64_t column = kFree;
    double reach = 0;
    for (std::int64_t row = newcomer; row != kFree; row = row_of[column]) {
      column = kFree;
      for (std::int64_t other = 0; other < columns; ++other) {
        if (is_settled[other] != 0) continue;
        const double through =
            reach + costs[row * columns + other] - row_potential[row] - column_potential[other];
        if (through < distance[other]) {
          distance[other] = through;
          reached_from[other] = row;
        }
        if (column == kFree || distance[other] < distance[column]) column = other;
      }
      is_settled[column] = 1;
      reach = distance[column];
    }
    row_potential[newcomer] += reach;
    for (std::int64_t other = 0; other < columns; ++other) {
      if (is_settled[other] == 0 || other == column) continue;
      row_potential[row_of[other]] += reach - distance[other];
      column_potential[other] -= reach - distance[other];
    }
    // Each row on the path moves on to the column that it reached.
    while (column != kFree) {
      row_of[column] = reached_from[column];
      column = std::exchange(column_of[reached_from[column]], column);
    }
  }
  return column_of;
}

}  // namespace gradine::tasks
