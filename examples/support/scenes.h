// Fashion-MNIST items pasted into larger scenes, each with a box that fits it badly.
#pragma once

#include <gradine/gradine.h>
#include <gradine/io/idx.h>

#include <random>

#include "canvas.h"

/// Where an item is, and where its box says that it is.
struct Placement {
  Point item_centre;
  Point low;
  Point high;
};

/// A batch of scenes as the inputs of a graph. A scene has an item in each quarter.
struct Batch {
  static constexpr int kScenes = 16;
  static constexpr int kItemsPerScene = 4;
  static constexpr int kItems = kScenes * kItemsPerScene;
  static constexpr int kSide = 96;

  gradine::Var images = gradine::input({kScenes, 1, kSide, kSide});
  gradine::Var rois = gradine::input({kItems, 5});
  gradine::Var labels = gradine::input({kItems}, gradine::DType::i32);
  std::array<Placement, kItems> placements;
};

/// Goes through a data set again and again. Two of these make the same scenes.
class Scenes {
 public:
  /// `stem` is the start of two files' names, such as "fashion-mnist/train".
  explicit Scenes(const std::string& stem)
      : items_(gradine::io::read_idx(stem + "-images-idx3-ubyte.gz")),
        labels_(gradine::io::read_idx(stem + "-labels-idx1-ubyte.gz")) {
    if (size() < Batch::kItems || items_.shape() != gradine::Shape{size(), kItemSide, kItemSide}) {
      throw std::runtime_error(stem + ": expected a batch or more of 28 x 28 images with labels");
    }
  }

  std::int64_t size() const { return labels_.count(); }

  void fill(Batch& batch) {
    std::ranges::fill(batch.images.write<float>(), 0);
    for (int i = 0; i < Batch::kItems; ++i, next_ = (next_ + 1) % size()) {
      const int scene = i / Batch::kItemsPerScene;
      const Placement place = batch.placements[i] =
          sloppy_box(paste(batch, scene, i % 2, i / 2 % 2));
      // The box's last pixel is inside it.
      const std::array<double, 5> row{1.0 * scene, place.low.x, place.low.y, place.high.x - 1,
                                      place.high.y - 1};
      std::ranges::copy(row, &batch.rois.write<float>()[i * row.size()]);
      batch.labels.write<std::int32_t>()[i] = labels_.data<std::uint8_t>()[next_];
    }
  }

 private:
  static constexpr int kItemSide = 28;
  /// A box is off by up to this many pixels on each axis, and its sides by up to half as many.
  static constexpr int kSlop = 12;

  /// The standard library's distributions differ between vendors; its engines do not.
  int between(int low, int high) { return low + static_cast<int>(random_() % (high - low + 1)); }

  /// Returns the item's centre.
  Point paste(const Batch& batch, int scene, int column, int row) {
    constexpr int kMargin = 6;
    constexpr int kCell = Batch::kSide / 2 - kMargin;
    const int left = kMargin + column * kCell + between(0, kCell - kItemSide);
    const int top = kMargin + row * kCell + between(0, kCell - kItemSide);
    const std::span<float> pixels = batch.images.write<float>();
    const std::uint8_t* item = items_.data<std::uint8_t>() + next_ * kItemSide * kItemSide;
    for (int y = top; y < top + kItemSide; ++y, item += kItemSide) {
      std::transform(item, item + kItemSide,
                     &pixels[(scene * Batch::kSide + y) * Batch::kSide + left],
                     [](std::uint8_t value) { return value / 255.0F; });
    }
    return Point(left, top) + Point{kItemSide, kItemSide} * 0.5;
  }

  Placement sloppy_box(Point item_centre) {
    const auto jitter = [&](int most) {
      return Point{1.0 * between(-most, most), 1.0 * between(-most, most)};
    };
    const Point centre = item_centre + jitter(kSlop);
    const Point half = Point{kItemSide, kItemSide} * 0.5 + jitter(kSlop / 4);
    return {item_centre, centre - half, centre + half};
  }

  gradine::Tensor items_;
  gradine::Tensor labels_;
  std::int64_t next_ = 0;
  std::mt19937 random_;
};
