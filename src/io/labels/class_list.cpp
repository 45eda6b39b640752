#include "io/labels/class_list.h"

#include <algorithm>
#include <charconv>
#include <functional>

#include "io/folder.h"
#include "io/labels/text_file.h"

namespace gradine::io::labels {
namespace {

constexpr std::string_view kSeparators = " \t,;:=()[]\"";

std::string_view unquoted(std::string_view text) {
  const bool is_quoted =
      text.size() >= 2 && text.front() == text.back() && (text[0] == '"' || text[0] == '\'');
  return is_quoted ? trimmed(text.substr(1, text.size() - 2)) : text;
}

std::optional<std::uint32_t> hex_colour(std::string_view word) {
  std::uint32_t colour = 0;
  if (word.size() != 7 || word[0] != '#') return {};
  if (std::from_chars(&word[1], &word[6] + 1, colour, 16).ptr != &word[6] + 1) return {};
  return colour;
}

/// A line as a name with numbers before or after it: "3 road", "road:128,64,128::", "road #804080".
struct ListLine {
  explicit ListLine(std::string_view line) {
    const std::vector<std::string_view> words = parts_of(line, kSeparators);
    const auto is_name = [](std::string_view word) { return !index_in(word) && !hex_colour(word); };
    const auto first = std::ranges::find_if(words, is_name);
    if (first == words.end()) return;
    const auto last = std::find_if(words.rbegin(), words.rend(), is_name).base() - 1;
    std::size_t end = last->data() + last->size() - line.data();
    // As in "3 road (paved)".
    if (line.substr(end).starts_with(')')) ++end;
    name = unquoted(line.substr(0, end).substr(first->data() - line.data()));
    for (auto word = words.begin(); word != words.end(); ++word) {
      if (word >= first && word <= last) continue;
      if (const auto number = index_in(*word)) numbers.push_back(*number);
      if (const auto rgb = hex_colour(*word)) colour = rgb;
    }
    // A number before the name is the class's, if there are four.
    const bool leads = numbers.size() == 4 && first - words.begin() != 3;
    if (colour || (numbers.size() != 3 && numbers.size() != 4)) return;
    const auto rgb = numbers.begin() + (leads ? 1 : 0);
    if (*std::max_element(rgb, rgb + 3) > 255) return;
    colour = rgb[0] << 16 | rgb[1] << 8 | rgb[2];
    numbers.erase(rgb, rgb + 3);
  }

  bool has_more() const { return !name.empty() && (colour || numbers.size() == 1); }

  std::string_view name;
  std::vector<std::int64_t> numbers;
  std::optional<std::uint32_t> colour;
};

/// CVAT's "name:r,g,b:parts:actions", whose name may be anything.
std::optional<ListLine> labelmap_line(std::string_view text) {
  const std::size_t colon = text.find(':');
  const std::size_t next = text.find(':', colon + 1);
  if (colon == std::string_view::npos || next == std::string_view::npos) return {};
  const std::string colour = "x " + std::string(text.substr(colon + 1, next - colon - 1));
  ListLine line(colour);
  line.name = trimmed(text.substr(0, colon));
  return line.colour ? std::optional(line) : std::nullopt;
}

/// A row below a header with a column for the name, which may then be anything.
std::optional<ListLine> table_line(std::string_view header, std::string_view text) {
  const std::vector<std::string_view> headings = parts_of(header, "\t,;");
  const std::vector<std::string_view> cells = parts_of(text, "\t,;");
  const auto name = std::ranges::find_if(headings, [](std::string_view heading) {
    return is_one_of(keyword(heading), {"name", "class", "classname", "label", "category"});
  });
  if (name == headings.end() || headings.size() < 2 || cells.size() != headings.size()) return {};
  std::string others;
  for (std::size_t i = 0; i < cells.size(); ++i)
    others += fmt::format("{} ", &headings[i] == &*name ? "x" : cells[i]);
  ListLine line(others);
  line.name = unquoted(cells[name - headings.begin()]);
  return line;
}

/// No entries unless all lines below a title or a header have a number, or all a colour, and the
/// names then differ. Otherwise the digits are part of the names, as in "zone 1" and "zone 2".
ClassList with_numbers_or_colours(const Path& file, const std::vector<std::string_view>& texts) {
  std::vector<ListLine> lines;
  for (const std::string_view text : texts) {
    std::optional<ListLine> line = labelmap_line(text);
    if (!line && !lines.empty()) line = table_line(texts[0], text);
    lines.push_back(line.value_or(ListLine(text)));
  }
  const auto first = std::ranges::find_if(lines, &ListLine::has_more);
  const auto is_header = [](const ListLine& line) {
    return parts_of(line.name, "\t,;").size() >= 2;
  };
  if (first == lines.end() || (first != lines.begin() && !is_header(first[-1]))) return {};
  ClassList list{file, {}, first->numbers.size() == 1};
  std::set<std::string_view> names;
  std::set<std::int64_t> numbers;
  for (const ListLine& line : std::span(first, lines.end())) {
    if (!line.has_more() || line.numbers.size() != first->numbers.size() ||
        line.colour.has_value() != first->colour.has_value()) {
      return {};
    }
    const std::int64_t number = list.is_numbered ? line.numbers[0] : std::ssize(list.entries);
    if (!names.insert(line.name).second || !numbers.insert(number).second) return {};
    list.entries.push_back({class_name(line.name), number, line.colour});
  }
  std::ranges::sort(list.entries, {}, &ClassList::Entry::number);
  // "Boeing 737" and "Airbus 320" are names.
  const std::string_view text = texts[first - lines.begin()];
  const bool follows_name =
      text.starts_with(first->name) && text.find_first_of("\t,;:=") == std::string_view::npos;
  if (follows_name && !first->colour && list.entries[0].number > 1) return {};
  return list;
}

ClassList read_class_list(const Path& file) {
  const std::string text = read_text(file, kLargestText);
  std::vector<std::string_view> lines = lines_of(text);
  std::erase_if(lines, [](std::string_view line) {
    return parts_of(line, kSeparators).empty() || line.starts_with("sep=") ||
           (line[0] == '#' && !hex_colour(line.substr(0, 7)));
  });
  if (lines.size() > kMostClasses)
    fail(file, "has more classes than the limit of {}", kMostClasses);
  ClassList list = with_numbers_or_colours(file, lines);
  if (!list.entries.empty()) return list;

  list.file = file;
  if (lines.size() == 1) lines = parts_of(lines[0], ",;\t");
  for (std::string_view line : lines) {
    // A spreadsheet pads a row with separators, and a list may have a comma after each name.
    line = line.substr(0, line.find_last_not_of(ending_of(file) == ".csv" ? ",;" : ",") + 1);
    list.entries.push_back({class_name(unquoted(trimmed(line))), std::ssize(list.entries)});
  }
  return list;
}

}  // namespace

bool is_class_list(const Path& file) {
  return ending_of(file) == ".names" || ending_of(file) == ".labels" ||
         is_one_of(keyword(Path(file.stem()).stem().string()),
                   {"classes", "classnames", "classdict", "labelmap", "labelcolors", "names",
                    "codes", "labels"});
}

ClassList find_class_list(Tree& tree) {
  std::vector<Path> files = tree.files_ending({".txt", ".names", ".labels", ".csv", ".tsv"});
  std::erase_if(files, std::not_fn(is_class_list));
  if (files.empty()) return {};
  return read_class_list(std::ranges::min(files, {}, [](const Path& file) {
    return std::pair(keyword(file.stem().string()) == "labels",
                     std::distance(file.begin(), file.end()));
  }));
}

}  // namespace gradine::io::labels
