#include "io/labels/table.h"

#include <csv.h>

#include <algorithm>
#include <ranges>

#include "io/folder.h"
#include "io/images/formats.h"
#include "io/labels/text_file.h"

namespace gradine::io::labels {
namespace {

using Row = Table::Row;

/// The separator and the pictures' column are told from this much of a file.
constexpr std::size_t kSampleBytes = 1 << 18;
constexpr std::size_t kSampleRows = 100;
constexpr std::size_t kMostCells = 1 << 25;

/// Cells are trimmed. Rows have no empty cells at their end, and none is empty.
class CsvParser {
 public:
  CsvParser(const Path& file, char separator) : file_(file) {
    csv_init(&parser_, 0);
    csv_set_delim(&parser_, separator);
    csv_set_blk_size(&parser_, 1 << 20);
  }
  CsvParser(const CsvParser&) = delete;
  CsvParser& operator=(const CsvParser&) = delete;
  ~CsvParser() { csv_free(&parser_); }

  std::vector<Row> rows_of(std::string_view text) {
    if (csv_parse(&parser_, text.data(), text.size(), on_cell, on_row, this) < text.size()) {
      throw std::bad_alloc();
    }
    csv_fini(&parser_, on_cell, on_row, this);
    return std::move(rows_);
  }

 private:
  static void on_cell(void* text, std::size_t size, void* state) {
    auto& self = *static_cast<CsvParser*>(state);
    if (++self.cells_ > kMostCells)
      fail(self.file_, "has more cells than the limit of {}", kMostCells);
    self.row_.emplace_back(trimmed({static_cast<const char*>(text), size}));
  }
  static void on_row(int /*end*/, void* state) {
    auto& self = *static_cast<CsvParser*>(state);
    while (!self.row_.empty() && self.row_.back().empty()) self.row_.pop_back();
    if (!self.row_.empty()) self.rows_.push_back(std::move(self.row_));
    self.row_.clear();
  }

  const Path& file_;
  csv_parser parser_{};
  std::size_t cells_ = 0;
  Row row_;
  std::vector<Row> rows_;
};

std::ptrdiff_t filled_cells(const Row& row) {
  return std::ssize(row) - std::ranges::count(row, "");
}

bool is_heading_of_pictures(const std::string& cell) {
  const std::string word = keyword(cell);
  return word == "id" ||
         std::ranges::any_of(std::array{"file", "image", "img", "path", "picture", "photo"},
                             [&](std::string_view start) { return word.starts_with(start); });
}

/// How surely a cell names a picture. Without an ending, "7" may as well be a label.
int evidence_of(const std::string& cell, Tree& tree, const Path& file) {
  return (has_picture_ending(cell) ? 1 : 0) + (tree.find(cell, file).empty() ? 0 : 2);
}

struct Reading {
  char separator = ',';
  std::size_t pictures = 0;
  std::int64_t evidence = 0;
};

Reading best_reading(std::string_view sample, Tree& tree, const Path& file) {
  constexpr std::size_t kFirstColumns = 64;
  Reading best;
  for (const char separator : {',', ';', '\t', '|', ' '}) {
    // A blank parts cells only where nothing else does.
    if (separator == ' ' && best.evidence > 0) break;
    std::vector<Row> rows = CsvParser(file, separator).rows_of(sample);
    std::erase_if(rows, [](const Row& row) { return filled_cells(row) < 2; });
    rows.resize(std::min(rows.size(), kSampleRows));
    for (std::size_t column = 0; column < kFirstColumns; ++column) {
      std::int64_t evidence = 0;
      bool has_heading = false;
      for (const Row& row : rows) {
        const int own = evidence_of(Table::cell(row, column), tree, file);
        has_heading = has_heading || (own == 0 && is_heading_of_pictures(Table::cell(row, column)));
        evidence += own;
      }
      if (has_heading) evidence *= 2;
      if (evidence > best.evidence) best = {separator, column, evidence};
    }
  }
  return best;
}

}  // namespace

const std::string& Table::cell(const Row& row, std::size_t column) {
  static const std::string none;
  return column < row.size() ? row[column] : none;
}

std::vector<std::size_t> Table::columns_named(std::initializer_list<std::string_view> names) const {
  std::vector<std::size_t> found;
  for (std::size_t i = 0; i < header.size(); ++i) {
    if (i != pictures && is_one_of(keyword(header[i]), names)) found.push_back(i);
  }
  return found;
}

std::optional<Table> read_table(Tree& tree, const Path& file) {
  const std::string text = read_text(file, kLargestTable);
  const Reading reading = best_reading(std::string_view(text).substr(0, kSampleBytes), tree, file);
  if (reading.evidence == 0) return {};
  Table table{file, {}, CsvParser(file, reading.separator).rows_of(text), reading.pictures};
  std::vector<Row>& rows = table.rows;
  const auto name_in = [&](const Row& row) { return Table::cell(row, table.pictures); };

  // A title fills one cell, and a header several.
  const auto first = std::ranges::find_if(rows, [&](const Row& row) {
    return evidence_of(name_in(row), tree, file) > 0 && (filled_cells(row) > 1 || &row != &rows[0]);
  });
  auto header = first;
  bool is_sure = false;
  for (auto row = rows.begin(); row != first; ++row) {
    const bool is_heading = is_heading_of_pictures(name_in(*row));
    if (filled_cells(*row) < 2 || (is_sure && !is_heading)) continue;
    header = row;
    is_sure = is_heading;
  }
  if (header != first) table.header = *header++;
  rows.erase(rows.begin(), header);
  // Such a row as that of the totals must not tell what the columns are.
  std::erase_if(rows, [&](const Row& row) {
    if (name_in(row).empty() || row == table.header) return true;
    if (evidence_of(name_in(row), tree, file) > 0) return false;
    tree.notes().add(Remark::missing_picture, excerpt(name_in(row)));
    return true;
  });
  return table;
}

}  // namespace gradine::io::labels
