// The classes or the boxes in the columns of a table.
#include <algorithm>
#include <cmath>
#include <ranges>
#include <utility>

#include "io/folder.h"
#include "io/labels/annotations.h"
#include "io/labels/table.h"
#include "io/labels/text_file.h"
#include "io/text.h"

namespace gradine::io::labels {
namespace {

using Row = Table::Row;
using Columns = std::vector<std::size_t>;

bool all_cells(const Table& table, std::size_t column, const auto& holds) {
  return std::ranges::all_of(table.rows,
                             [&](const Row& row) { return holds(Table::cell(row, column)); });
}

std::optional<bool> truth_in(const std::string& cell) {
  const std::string word = keyword(cell);
  if (number_in(cell) == 1 || is_one_of(word, {"true", "yes", "y", "x"})) return true;
  if (number_in(cell) == 0 || cell.empty() || is_one_of(word, {"false", "no", "n"})) return false;
  return {};
}

/// True if most of the column's cells that are not empty are of a kind. Throws if any other is not.
bool is_column_of(const Table& table, std::size_t column, bool (*is_of_kind)(const std::string&),
                  std::string_view kind) {
  std::int64_t lead = 0;
  const Row* odd = nullptr;
  for (const Row& row : table.rows) {
    const std::string& cell = Table::cell(row, column);
    if (cell.empty()) continue;
    lead += is_of_kind(cell) ? 1 : -1;
    if (odd == nullptr && !is_of_kind(cell)) odd = &row;
  }
  if (lead <= 0 || odd == nullptr) return lead > 0;
  fail(table.file, "has '{}' as the {} of {}, expected {}", excerpt((*odd)[column]),
       table.header[column], excerpt((*odd)[table.pictures]), kind);
}

std::optional<std::size_t> split_column(const Table& table) {
  const auto is_split = [](const std::string& cell) { return split_name(cell).plain; };
  for (const std::size_t column :
       table.columns_named({"split", "set", "subset", "dataset", "partition", "usage"})) {
    if (is_column_of(table, column, is_split, "train, val or test")) return column;
  }
  return {};
}

Annotation* add_row(const Table& table, const Row& row, std::optional<std::size_t> split,
                    Tree& tree, Annotations& found) {
  return found.add(tree, row[table.pictures], table.file,
                   split ? split_name(Table::cell(row, *split)).split : Split::none);
}

/// All but those of the pictures and the splits, empty ones, and the row numbers that pandas
/// writes.
Columns other_columns(const Table& table) {
  std::set<std::size_t> filled;
  for (const Row& row : table.rows) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      if (!row[i].empty()) filled.insert(i);
    }
  }
  filled.erase(table.pictures);
  filled.erase(split_column(table).value_or(table.pictures));
  for (const std::size_t column : table.columns_named({"", "id", "index", "unnamed0"})) {
    if (column < table.pictures) filled.erase(column);
  }
  return {filled.begin(), filled.end()};
}

/// Empty unless headings such as "label", or "label 1" and "label 2", or the caller tell.
Columns named_label_columns(const Table& table, const std::string& wanted) {
  Columns found;
  std::set<std::string> kinds;
  for (const std::size_t column : other_columns(table)) {
    const std::string& heading = Table::cell(table.header, column);
    if (!wanted.empty() && case_folded(heading) == case_folded(trimmed(wanted))) return {column};
    std::string word = keyword(heading);
    word.erase(word.find_last_not_of("0123456789") + 1);
    if (!is_one_of(word, {"label", "labels", "labelname", "class", "classes", "classname",
                          "category", "categories", "tag", "tags", "target", "choice"}))
      continue;
    found.push_back(column);
    kinds.insert(word);
  }
  if (!wanted.empty())
    fail(table.file, "has no column '{}'; it has {}", excerpt(wanted), first_few(table.header));
  if (kinds.size() <= 1) return found;
  // Beside a class's name, its number says nothing more.
  std::erase_if(found, [&](std::size_t column) {
    return all_cells(table, column,
                     [](const std::string& cell) { return number_in(cell).has_value(); });
  });
  return found.size() == 1 ? found : Columns();
}

[[noreturn]] void refuse_columns(const Table& table) {
  std::vector<std::string> names;
  for (const std::size_t column : other_columns(table))
    names.push_back(Table::cell(table.header, column));
  fail(table.file,
       "is ambiguous: its labels may be in the columns {}; name one with --label-column",
       first_few(names));
}

/// The signs that part several labels in a cell. A comma or a blank may as well be part of a name,
/// so it counts only if some part is a whole label elsewhere, or for commas, a part of another
/// cell.
std::string separators_in(const Table& table, const Columns& columns) {
  std::set<std::string_view> cells;
  for (const Row& row : table.rows) {
    for (const std::size_t column : columns | std::views::take(row.size()))
      cells.insert(Table::cell(row, column));
  }
  const auto parts = [&](const char* sign, const auto& is_evidence) {
    return std::ranges::any_of(cells, [&](std::string_view cell) {
      const std::vector<std::string_view> all = parts_of(cell, sign);
      return all.size() > 1 && std::ranges::any_of(all, is_evidence);
    });
  };
  const auto is_whole = [&](std::string_view part) { return cells.contains(part); };
  std::set<std::string_view> seen;
  if (parts(";|\n", [](std::string_view) { return true; })) return ";|\n";
  if (parts(",",
            [&](std::string_view part) { return is_whole(part) || !seen.insert(part).second; }))
    return ",";
  const bool is_plural = keyword(Table::cell(table.header, columns[0])).ends_with('s') &&
                         keyword(Table::cell(table.header, columns[0])) != "class";
  return is_plural && parts(" ", is_whole) ? " " : "";
}

std::vector<std::string> labels_in(std::string_view cell, std::string_view separators) {
  // As Python prints a list.
  const bool is_list = cell.starts_with('[') && cell.ends_with(']');
  std::vector<std::string> labels;
  for (std::string_view part : is_list ? parts_of(cell, "[],") : parts_of(cell, separators)) {
    if (is_list && part.size() >= 2 && (part[0] == '\'' || part[0] == '"'))
      part = part.substr(1, part.size() - 2);
    // pandas writes 3.0 in a column that has gaps.
    if (part.ends_with(".0") && index_in(part)) part.remove_suffix(2);
    if (!part.empty()) labels.emplace_back(part);
  }
  return labels;
}

/// Returns the columns that have the labels.
Columns read_classes(const Table& table, const std::string& wanted, Tree& tree,
                     Annotations& found) {
  Columns columns = named_label_columns(table, wanted);
  const Columns others = other_columns(table);
  if (others.empty()) return {};
  // Among many columns of 0 and 1, "tag" is one more class.
  const auto has_only_marks = [&](std::size_t column) {
    return all_cells(table, column,
                     [](const std::string& cell) { return truth_in(cell).has_value(); });
  };
  if (wanted.empty() && others.size() > 2 && std::ranges::all_of(others, has_only_marks))
    columns.clear();
  Columns marks;
  if (columns.empty() && others.size() > 1) {
    std::ranges::copy_if(others, std::back_inserter(marks), [&](std::size_t column) {
      const auto is_mark = [](const std::string& cell) { return truth_in(cell).has_value(); };
      return !Table::cell(table.header, column).empty() &&
             is_column_of(table, column, is_mark, "0 or 1");
    });
  }
  // Two such columns among many are more likely attributes than classes.
  const bool has_marks = marks.size() > 1 && 2 * marks.size() > others.size();
  if (has_marks) columns = marks;
  if (has_marks && marks != others) {
    tree.notes().add(about(
        table.file, fmt::format("took its {} columns of 0 and 1 for the classes", marks.size())));
  }
  if (columns.empty() && (others.size() == 1 || table.header.empty())) columns = others;
  if (columns.empty()) {
    // A row may go on past its header with more labels.
    if (others[1] < table.header.size()) refuse_columns(table);
    columns = {others[0]};
  }
  if (!has_marks && !table.header.empty() && columns.back() + 1 == table.header.size()) {
    std::ranges::copy_if(others, std::back_inserter(columns),
                         [&](std::size_t i) { return i >= table.header.size(); });
  }
  const std::string separators = has_marks ? "" : separators_in(table, columns);
  if (separators == "," || separators == " ") {
    tree.notes().add(
        about(table.file, fmt::format("took '{}' to part the labels in a cell", separators)));
  }
  const std::optional<std::size_t> split = split_column(table);
  for (const Row& row : table.rows) {
    Annotation* const added = add_row(table, row, split, tree, found);
    if (added == nullptr) continue;
    for (const std::size_t column : columns) {
      if (column >= row.size()) break;
      if (has_marks && *truth_in(row[column]))
        added->labels.push_back(found.label(table.header[column], table.file));
      if (has_marks) continue;
      for (const std::string& name : labels_in(row[column], separators))
        added->labels.push_back(found.label(name, table.file));
    }
    if (has_marks && added->labels.empty()) found.is_multi_label = true;
  }
  return columns;
}

/// RetinaNet's files have no header, but the corners and then the class.
void name_box_columns(Table& table) {
  const auto is_box = [](const Row& row) {
    const auto number = [&](int column) {
      return number_in(Table::cell(row, column)).value_or(NAN);
    };
    return row.size() == 1 || (row.size() == 6 && number(1) <= number(3) && number(2) <= number(4));
  };
  if (table.header.empty() && table.pictures == 0 && other_columns(table).size() == 5 &&
      std::ranges::all_of(table.rows, is_box)) {
    table.header = {"file", "xmin", "ymin", "xmax", "ymax", "class"};
  }
}

/// Those of the corners, as TensorFlow's tools write them, or none.
Columns box_columns(const Table& table) {
  Columns columns;
  for (const auto& [name, other] :
       {std::pair("xmin", "x1"), {"ymin", "y1"}, {"xmax", "x2"}, {"ymax", "y2"}}) {
    std::ranges::copy(table.columns_named({name, other}), std::back_inserter(columns));
  }
  if (columns.size() == 4 || columns.size() < 2) return columns.size() == 4 ? columns : Columns();
  fail(table.file, "has {} columns of corners, expected xmin, ymin, xmax and ymax", columns.size());
}

void read_boxes(const Table& table, const std::string& wanted, Tree& tree, Annotations& found) {
  const Columns corners = box_columns(table);
  Columns names = named_label_columns(table, wanted);
  if (names.empty()) names = table.columns_named({"name"});
  if (names.size() != 1 && other_columns(table).size() > 4) refuse_columns(table);
  const std::optional<std::size_t> split = split_column(table);
  const Columns width = table.columns_named({"width"});
  const Columns height = table.columns_named({"height"});
  for (const Row& row : table.rows) {
    Annotation* const added = add_row(table, row, split, tree, found);
    const auto is_empty = [&](std::size_t column) { return Table::cell(row, column).empty(); };
    if (added == nullptr || std::ranges::all_of(corners, is_empty)) continue;
    const auto number = [&](std::size_t column) {
      if (const auto value = number_in(Table::cell(row, column))) return *value;
      fail(table.file, "has '{}' as the {} of {}, expected a number",
           excerpt(Table::cell(row, column)), table.header[column], excerpt(row[table.pictures]));
    };
    const Box box{number(corners[0]), number(corners[1]), number(corners[2]), number(corners[3])};
    added->objects.push_back(
        {box, found.label(names.empty() ? "object" : Table::cell(row, names[0]), table.file)});
    added->is_relative = std::max({box.x1, box.y1, box.x2, box.y2}) <= 1;
    // The two may be the box's own.
    if (width.empty() || height.empty() ||
        std::abs(box.x2 - box.x1 - number(width[0])) +
                std::abs(box.y2 - box.y1 - number(height[0])) <
            2.5)
      continue;
    added->width = number(width[0]);
    added->height = number(height[0]);
  }
}

/// A file may have several rows for a picture.
void join_rows(Annotations& found) {
  std::map<std::pair<Path, Path>, std::size_t> places;
  for (Annotation& row : std::exchange(found.all, {})) {
    const auto [place, is_new] = places.try_emplace({row.source, row.picture}, found.all.size());
    if (is_new) {
      found.all.push_back(std::move(row));
      continue;
    }
    Annotation& first = found.all[place->second];
    first.is_relative = first.is_relative && row.is_relative;
    std::ranges::copy(row.labels, std::back_inserter(first.labels));
    std::ranges::copy(row.objects, std::back_inserter(first.objects));
  }
}

}  // namespace

std::optional<Annotations> read_tables(Tree& tree, const std::vector<Path>& files,
                                       const LabelOptions& wanted) {
  Annotations classes{.kind = LabelKind::classes, .format = "CSV"};
  Annotations boxes{.kind = LabelKind::boxes, .format = "CSV"};
  // That to train on comes first, and tells which headings are labels.
  std::vector<Path> order = files;
  std::ranges::stable_partition(
      order, [&](const Path& file) { return tree.split_of_labels(file) == Split::train; });
  std::set<std::string> headings;
  for (const Path& file : order) {
    // The example of an answer that comes with a competition has made-up labels.
    if (files.size() > 1 && lower_name(file).find("submission") != std::string::npos) continue;
    working_on(file, [&] {
      std::optional<Table> table = read_table(tree, file);
      if (!table) return;
      name_box_columns(*table);
      if (!box_columns(*table).empty()) return read_boxes(*table, wanted.column, tree, boxes);
      if (wanted.kind != LabelKind::classes &&
          table->columns_named({"x", "y", "w", "h", "bbox"}).size() >= 2 &&
          !named_label_columns(*table, "").empty()) {
        fail(file,
             "seems to have boxes, but x and y may be a corner or the centre; give the columns "
             "xmin, ymin, xmax and ymax, or --task classify");
      }
      const auto is_known = [&](const std::string& heading) {
        return headings.contains(case_folded(heading));
      };
      if (!headings.empty() && !table->header.empty() &&
          std::ranges::none_of(table->header, is_known)) {
        return tree.notes().add(
            about(file, "is left out, since it lacks the other table's labels"));
      }
      for (const std::size_t column : read_classes(*table, wanted.column, tree, classes)) {
        if (column < table->header.size()) headings.insert(case_folded(table->header[column]));
      }
    });
  }
  Annotations& found = wanted.kind == LabelKind::classes || boxes.all.empty() ? classes : boxes;
  if (found.all.empty() && found.skipped.empty()) return {};
  join_rows(found);
  found.sort_classes(tree.notes());
  return std::move(found);
}

}  // namespace gradine::io::labels
