// An RGB picture to draw on, and to save as a PNG.
#pragma once

#include <png.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <stdexcept>
#include <string>
#include <vector>

struct Point {
  Point operator+(Point other) const { return {x + other.x, y + other.y}; }
  Point operator-(Point other) const { return {x - other.x, y - other.y}; }
  Point operator*(double factor) const { return {x * factor, y * factor}; }
  double length() const { return std::hypot(x, y); }

  double x = 0;
  double y = 0;
};

using Colour = std::array<std::uint8_t, 3>;

/// What falls outside the picture is not drawn.
class Canvas {
 public:
  Canvas(int width, int height, Colour background)
      : width_(width), height_(height), pixels_(std::size_t{1} * width * height, background) {}

  void square(Point corner, int side, Colour colour) {
    for (int i = 0; i < side * side; ++i) {
      const auto [row, column] = std::div(i, side);
      set(corner + Point(column, row), colour);
    }
  }

  void line(Point from, Point to, Colour colour) {
    const double steps = std::clamp<double>((to - from).length(), 1, width_ + height_);
    for (int i = 0; i <= steps; ++i) set(from + (to - from) * (i / steps), colour);
  }

  void frame(Point low, Point high, Colour colour) {
    line(low, {high.x, low.y}, colour);
    line(low, {low.x, high.y}, colour);
    line({high.x, low.y}, high, colour);
    line({low.x, high.y}, high, colour);
  }

  void save(const std::string& file) const {
    png_image image{};
    image.version = PNG_IMAGE_VERSION;
    image.width = width_;
    image.height = height_;
    image.format = PNG_FORMAT_RGB;
    if (png_image_write_to_file(&image, file.c_str(), 0, pixels_.data(), 0, nullptr) == 0) {
      throw std::runtime_error(file + ": " + image.message);
    }
  }

 private:
  void set(Point point, Colour colour) {
    if (point.x >= 0 && point.x < width_ && point.y >= 0 && point.y < height_) {
      pixels_[static_cast<std::size_t>(point.y) * width_ + static_cast<int>(point.x)] = colour;
    }
  }

  int width_;
  int height_;
  std::vector<Colour> pixels_;
};
