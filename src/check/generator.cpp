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

/// Pixels of [N, C, spatial], of which the share `density` is drawn and the others are zero.
template <class Draw>
Generator pixels_from(std::string name, double density, Draw draw) {
  const auto fill = [=](std::span<double> values, const Shape& shape, std::uint64_t seed) {
    const Index plane = shape.size() > 2 ? part_of(shape, 2).product() : 1;
    const Index channels = shape.size() > 1 ? shape[1] : 1;
    Random random(seed);
    for (Index image = 0; image < std::ssize(values); image += channels * plane) {
      for (Index pixel = image; pixel < image + plane; ++pixel) {
        const bool is_kept = random.uniform() < density;
        for (Index c = 0; c < channels; ++c) values[pixel + c * plane] = is_kept ? draw(random) : 0;
      }
    }
  };
  return {std::move(name), fill};
}

std::string with_density(std::string_view kind, double density) {
  require(density >= 0 && density <= 1, "{}: the density is {}, expected 0 to 1", kind, density);
  return text("{}:{}", kind, density);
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

Generator sparse(double density) {
  return each_from(with_density("sparse", density), [=](Random& random) {
    return random.uniform() < density ? random.normal() : 0;
  });
}

Generator sparse_pixels(double density) {
  return pixels_from(with_density("pixels", density), density,
                     [](Random& random) { return random.normal(); });
}

Generator mask(double density) {
  return pixels_from(with_density("mask", density), density, [](Random&) { return 1.0; });
}

Generator causal() {
  const auto fill = [](std::span<double> values, const Shape& shape, std::uint64_t seed) {
    if (values.empty()) return;
    require(shape.size() > 2, "causal: the shape is {}, expected filters [O, I, kernel...]", shape);
    normal().fill(values, shape, seed);
    const Index taps = part_of(shape, 2).product();
    for (Index filter = 0; filter < shape[0] * shape[1]; ++filter) {
      const bool keeps_middle = filter % shape[1] <= filter / shape[1];
      std::ranges::fill(
          values.subspan(filter * taps, taps).subspan(taps / 2 + (keeps_middle ? 1 : 0)), 0);
    }
  };
  return {"causal", fill};
}

Generator outliers(int count, double value) {
  require(count >= 0, "outliers: the count is {}, expected 0 or more", count);
  const auto fill = [=](std::span<double> values, const Shape& shape, std::uint64_t seed) {
    normal().fill(values, shape, seed);
    Random random(seed, 1);
    Index missing = count;
    for (Index i = 0; i < std::ssize(values) && missing > 0; ++i) {
      if (random.below(std::ssize(values) - i) >= missing) continue;
      values[i] = value;
      --missing;
    }
  };
  return {text("outliers:{},{}", count, value), fill};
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
  if (kind == "sparse" && numbers.size() == 1) return sparse(numbers[0]);
  if (kind == "pixels" && numbers.size() == 1) return sparse_pixels(numbers[0]);
  if (kind == "mask" && numbers.size() == 1) return mask(numbers[0]);
  if (kind == "causal" && numbers.empty()) return causal();
  if (kind == "outliers" && numbers.size() == 2 && std::abs(numbers[0]) <= 1e9) {
    return outliers(static_cast<int>(numbers[0]), numbers[1]);
  }
  fail(
      "'{}' is no generator; expected normal[:MEAN,DEVIATION], uniform:LOW,HIGH, "
      "integers[:LIMIT], boxes:IMAGES,HEIGHT,WIDTH, sparse:DENSITY, pixels:DENSITY, mask:DENSITY, "
      "causal or outliers:COUNT,VALUE",
      name);
}

}  // namespace gradine::check
