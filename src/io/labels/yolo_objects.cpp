#include "io/labels/yolo_objects.h"

#include <algorithm>

#include "io/labels/text_file.h"

namespace gradine::io::labels {
namespace {

/// From the first four numbers: a centre, and a size that is multiplied by `scale`.
Box centred_box(std::span<const double> values, double scale = 1) {
  const double half_width = scale * values[2] / 2;
  const double half_height = scale * values[3] / 2;
  return {values[0] - half_width, values[1] - half_height, values[0] + half_width,
          values[1] + half_height};
}

bool holds(const Box& box, double x, double y) {
  return x >= box.x1 && x <= box.x2 && y >= box.y1 && y <= box.y2;
}

/// Whether x, y and a visibility of 0, 1 or 2 follow a box's four numbers, for each key point.
bool may_have_visibilities(std::span<const double> values) {
  bool fits = values.size() % 3 == 1;
  for (std::size_t i = 6; i < values.size(); i += 3)
    fits = fits && (values[i] == 0 || values[i] == 1 || values[i] == 2);
  return fits;
}

/// A polygon may have 0 and 1 in their places, at the border, but has no 2 and an even count.
bool surely_has_visibilities(std::span<const double> values) {
  return may_have_visibilities(values) &&
         (values.size() % 2 == 1 || std::ranges::find(values, 2.0) != values.end());
}

/// A class, and then a centre and a size, or the corners of a polygon. Either may end with a score.
std::optional<Object> object_in(std::string_view line, bool has_key_points, LongLines& long_lines) {
  // Where blanks part the numbers, a comma inside one is a decimal comma.
  std::vector<std::string_view> words = parts_of(line, " \t;");
  if (words.size() < 5 || words[0].ends_with(',')) words = parts_of(line, " \t,");
  if (words.size() < 5) return {};
  const std::optional<std::int64_t> label = index_in(words[0]);
  const std::optional<std::vector<double>> values = numbers_in(std::span(words).subspan(1));
  if (!label || !values) return {};
  if (values->size() <= 5 || has_key_points || surely_has_visibilities(*values))
    return Object{centred_box(*values), *label};
  long_lines.add(*values);
  return Object{box_around(*values), *label};
}

}  // namespace

void LongLines::add(std::span<const double> values) {
  lengths_.insert(values.size());
  // Key points lie in their box and the box in the picture, both give or take a tenth.
  const Box grown = centred_box(values, 1.2);
  const Box shrunk = centred_box(values, 0.8);
  const Box picture{0, 0, 1, 1};
  bool fits = holds(picture, shrunk.x1, shrunk.y1) && holds(picture, shrunk.x2, shrunk.y2);
  const bool has_visibilities = may_have_visibilities(values);
  std::set<std::pair<bool, bool>> quadrants;
  for (std::size_t i = 4; i + 1 < values.size(); i += has_visibilities ? 3 : 2) {
    const double x = values[i];
    const double y = values[i + 1];
    if (x <= 0 && y <= 0) continue;  // A key point that is missing has 0 or -1.
    fits = fits && holds(grown, x, y);
    quadrants.emplace(x < values[0], y < values[1]);
  }
  if (!fits) {
    ++votes_against_;
    return;
  }
  // A polygon's second corner lies near the others, and they seldom surround its first.
  if (has_visibilities || !holds(grown, values[2], values[3]) || quadrants.size() == 4)
    ++votes_for_;
}

std::vector<Object> read_yolo_objects(const Path& file, bool has_key_points,
                                      LongLines& long_lines) {
  std::vector<Object> objects;
  const std::string text = read_text(file, kLargestText);
  for (std::string_view line : lines_of(text)) {
    line = line.substr(0, line.find('#'));
    if (parts_of(line, " \t,;").empty()) continue;
    const std::optional<Object> object = object_in(line, has_key_points, long_lines);
    if (!object)
      fail(file, "has the line '{}', expected a class's number, x, y, width and height",
           excerpt(line));
    if (std::max(object->box.x2, object->box.y2) > 2) {
      fail(file, "has the line '{}', expected shares of the picture from 0 to 1, and not pixels",
           excerpt(line));
    }
    objects.push_back(*object);
  }
  return objects;
}

}  // namespace gradine::io::labels
