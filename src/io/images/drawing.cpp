#include <gradine/io/drawing.h>
#include <stb/stb_easy_font.h>

#include <algorithm>
#include <cmath>

#include "io/images/picture.h"
#include "io/text.h"

namespace gradine::io {
namespace {

void fill(Bitmap& bitmap, const Box& box, const Rgb& colour) {
  const auto pixel = [](double at, std::int64_t extent) {
    return at > 0 ? std::llround(std::min<double>(at, extent)) : 0;
  };
  for (auto y = pixel(box.y1, bitmap.height); y < pixel(box.y2, bitmap.height); ++y) {
    for (auto x = pixel(box.x1, bitmap.width); x < pixel(box.x2, bitmap.width); ++x) {
      bitmap.pixels.at(y * bitmap.width + x) = colour;
    }
  }
}

/// On a plate of this colour, which stands on (x, y) if there is room above.
void draw_caption(Bitmap& bitmap, double x, double y, double zoom, const Rgb& colour,
                  std::string text) {
  constexpr double kLine = 11;
  const double width = zoom * (stb_easy_font_width(text.data()) + 3);
  x = std::round(std::max(std::min(x, bitmap.width - width), 0.0));
  y = std::round(std::max(y - zoom * kLine, 0.0));
  fill(bitmap, {x, y, x + width, y + zoom * kLine}, colour);

  struct Vertex {
    float x, y, z;
    std::array<std::uint8_t, 4> colour;
  };
  // The font draws a letter as a few rectangles.
  std::vector<std::array<Vertex, 4>> quads(16 * text.size());
  quads.resize(stb_easy_font_print(2, 2, text.data(), nullptr, quads.data(),
                                   static_cast<int>(std::span(quads).size_bytes())));
  const bool is_light = 3 * colour[0] + 6 * colour[1] + colour[2] > 1400;
  for (const auto& [first, second, opposite, fourth] : quads) {
    fill(bitmap,
         {x + zoom * first.x, y + zoom * first.y, x + zoom * opposite.x, y + zoom * opposite.y},
         is_light ? Rgb{0, 0, 0} : Rgb{255, 255, 255});
  }
}

}  // namespace

Bitmap read_bitmap(const Path& file) {
  return working_on(file, [&] {
    const Picture picture(file, kMostPixels);
    const Frame frame = picture.frame();
    const auto [width, height] = frame.upright();
    Bitmap bitmap{width, height, std::vector<Rgb>(width * height)};
    for (std::int64_t i = 0; i < width * height; ++i) {
      const std::int64_t first = frame.stored_at(i % width, i / width) * picture.channels;
      for (int channel = 0; channel < 3; ++channel) {
        const std::int64_t at = first + channel % picture.channels;
        bitmap.pixels[i][channel] = picture.deep
                                        ? std::lrint(std::clamp(picture.levels[at], 0.0F, 255.0F))
                                        : picture.bytes[at];
      }
    }
    return bitmap;
  });
}

Rgb colour_of(std::int64_t label) {
  // Steps of the golden angle keep the hues of neighbours apart, and three shades help further.
  const double hue = std::fmod(0.58 + 0.381966 * static_cast<double>(label), 1.0);
  const auto [dark, light] =
      std::array{std::pair(30, 225), std::pair(90, 255), std::pair(10, 160)}[label / 4 % 3];
  Rgb colour{};
  for (int channel = 0; channel < 3; ++channel) {
    const double distance = std::abs(std::remainder(hue - channel / 3.0, 1.0));
    colour[channel] = std::lrint(std::lerp(dark, light, std::clamp(2 - 6 * distance, 0.0, 1.0)));
  }
  return colour;
}

void draw_box(Bitmap& bitmap, const Box& box, const Rgb& colour, std::string_view caption) {
  constexpr std::size_t kLongestCaption = 60;
  const double zoom = std::ceil(std::max(bitmap.width, bitmap.height) / 800.0);
  const double line = 2 * zoom;
  const auto& [x1, y1, x2, y2] = box;
  for (const Box& side : {Box{x1, y1, x2, y1 + line}, Box{x1, y2 - line, x2, y2},
                          Box{x1, y1, x1 + line, y2}, Box{x2 - line, y1, x2, y2}}) {
    fill(bitmap, side, colour);
  }
  if (caption.empty()) return;
  draw_caption(bitmap, x1, y1, zoom, colour, as_ascii(caption).substr(0, kLongestCaption));
}

}  // namespace gradine::io
