#include <gradine/check.h>

#include "core/random.h"
#include "core/text.h"
#include "ops/roi/random_box.h"

namespace gradine::check {
namespace {

template <class Draw>
Generator each_from(std::string name, Draw draw) {
  return {std::move(name), [draw](std::span<double> values, const Shape&, std::uint64_t seed) {
            Random random(seed);
            for (double& value : values) value = draw(random);
          }};
}

}  // namespace

Generator normal(double mean, double deviation) {
  return each_from(mean == 0 && deviation == 1 ? "normal" : text("normal:{},{}", mean, deviation),
                   [=](Random& random) { return mean + deviation * random.normal(); });
}

Generator uniform(double low, double high) {
  return each_from(text("uniform:{},{}", low, high),
                   [=](Random& random) { return random.uniform(low, high); });
}

Generator small_integers(int limit) {
  require(limit >= 0, "small_integers: the limit is {}, expected 0 or more", limit);
  return each_from(text("integers:{}", limit), [=](Random& random) {
    return static_cast<double>(random.below(2 * Index{limit} + 1) - limit);
  });
}

Generator boxes(int images, double height, double width) {
  require(images > 0 && height >= 0 && width >= 0,
          "boxes: got {} images of {} x {}, expected 1 or more and no negative size", images,
          height, width);
  const auto fill = [=](std::span<double> values, const Shape& shape, std::uint64_t seed) {
    if (values.empty()) return;
    const Index row = shape.empty() ? 0 : shape.back();
    require(row == 4 || row == 5, "boxes: the shape is {}, expected rows of 4 or 5", shape);
    Random random(seed);
    for (auto next = values.begin(); next != values.end(); next += row) {
      const auto box = roi::random_box(random, images, height, width);
      std::copy(box.end() - row, box.end(), next);
    }
  };
  return {text("boxes:{},{},{}", images, height, width), fill};
}

Generator Generator::parse(std::string_view name) {
  const std::size_t colon = name.find(':');
  const std::string_view kind = name.substr(0, colon);
  std::vector<double> numbers;
  if (colon != std::string_view::npos) {
    for (const auto word : split(name.substr(colon + 1), ',')) numbers.push_back(parse_real(word));
  }
  if (kind == "normal" && numbers.empty()) return normal();
  if (kind == "normal" && numbers.size() == 2) return normal(numbers[0], numbers[1]);
  if (kind == "uniform" && numbers.size() == 2) return uniform(numbers[0], numbers[1]);
  if (kind == "integers" && numbers.empty()) return small_integers();
  if (kind == "integers" && numbers.size() == 1 && std::abs(numbers[0]) <= 1e9) {
    return small_integers(static_cast<int>(numbers[0]));
  }
  if (kind == "boxes" && numbers.size() == 3 && std::abs(numbers[0]) <= 1e9) {
    return boxes(static_cast<int>(numbers[0]), numbers[1], numbers[2]);
  }
  fail(
      "'{}' is no generator; expected normal[:MEAN,DEVIATION], uniform:LOW,HIGH, "
      "integers[:LIMIT] or boxes:IMAGES,HEIGHT,WIDTH",
      name);
}

}  // namespace gradine::check
