// A CSV file as rows of cells, whatever its separator, and without what stands above its header.
#pragma once

#include "io/labels/tree.h"

namespace gradine::io::labels {

struct Table {
  using Row = std::vector<std::string>;

  /// "" beyond the row's end.
  static const std::string& cell(const Row& row, std::size_t column);
  /// The columns whose heading is one of these keywords.
  std::vector<std::size_t> columns_named(std::initializer_list<std::string_view> names) const;

  Path file;
  /// May be empty.
  Row header;
  /// Each has something in the column `pictures`.
  std::vector<Row> rows;
  std::size_t pictures = 0;
};

/// Nothing unless a column names pictures, and there is another. Throws `FileError`.
std::optional<Table> read_table(Tree& tree, const Path& file);

}  // namespace gradine::io::labels
