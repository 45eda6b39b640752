// Writes the pictures of the tutorials, from Fashion-MNIST:
//
//   clothes/   one piece of clothing in each picture, in a folder for each class
//   scenes/    several on a coloured ground, with boxes in YOLO's format
//   outlines/  the same scenes with masks
//
// usage: make_pictures FOLDER [SHARE [IDX_FOLDER]], where SHARE scales the number of pictures.
#include <gradine/io/drawing.h>
#include <gradine/io/files.h>
#include <gradine/io/idx.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <iostream>
#include <random>

namespace gr = gradine;
namespace io = gradine::io;
using std::filesystem::path;

namespace {

constexpr int kSide = 28;
constexpr std::array kClothes{"t-shirt", "trouser", "pullover", "dress", "coat",
                              "sandal",  "shirt",   "sneaker",  "bag",   "ankle-boot"};
/// Those that the scenes have.
constexpr std::array kInScenes{0, 1, 7, 8};

struct Piece {
  /// From 0 to 255.
  std::array<std::uint8_t, std::size_t{kSide} * kSide> levels{};
  std::int64_t label = 0;
};

Piece piece_at(const io::Datasets& sets, const gr::Dataset& set, std::int64_t index) {
  std::vector<float> values(std::size_t{kSide} * kSide);
  Piece piece{.label = set.load(index, values)};
  std::ranges::transform(values, piece.levels.begin(), [&](float value) {
    return std::lround(value * sets.deviation + sets.mean);
  });
  return piece;
}

void write(const path& file, std::span<const std::byte> bytes) {
  create_directories(file.parent_path());
  io::write_file(file, bytes);
}

class Scene {
 public:
  static constexpr int kWidth = 160;
  static constexpr int kHeight = 128;

  explicit Scene(std::mt19937& random) : random_(random) {
    const io::Rgb top = colour(40, 130);
    const io::Rgb bottom = colour(40, 130);
    for (int i = 0; i < kWidth * kHeight; ++i) {
      picture.pixels.push_back(blend(top, bottom, static_cast<double>(i) / (kWidth * kHeight)));
    }
  }

  /// At a random place and size, unless that would hide an earlier piece.
  void add(const Piece& piece, int label) {
    const int side = between(24, 64);
    const int left = between(0, kWidth - side);
    const int top = between(0, kHeight - side);
    std::vector<std::pair<int, double>> covered;
    io::Box box{kWidth, kHeight, 0, 0};
    for (int i = 0; i < side * side; ++i) {
      const int level = piece.levels[i / side * kSide / side * kSide + i % side * kSide / side];
      const int x = left + i % side;
      const int y = top + i / side;
      if (level < 16) continue;
      if (mask.classes[y * kWidth + x] != 0) return;
      covered.emplace_back(y * kWidth + x, level / 255.0);
      box = {std::min<double>(box.x1, x), std::min<double>(box.y1, y), std::max(box.x2, x + 1.0),
             std::max(box.y2, y + 1.0)};
    }
    const io::Rgb dye = colour(120, 255);
    for (const auto& [pixel, brightness] : covered) {
      picture.pixels[pixel] = blend({20, 20, 20}, dye, brightness);
      mask.classes[pixel] = label + 1;
    }
    boxes += std::to_string(label);
    for (const double share : {(box.x1 + box.x2) / 2 / kWidth, (box.y1 + box.y2) / 2 / kHeight,
                               (box.x2 - box.x1) / kWidth, (box.y2 - box.y1) / kHeight}) {
      boxes += ' ' + std::to_string(share);
    }
    boxes += '\n';
  }

  io::Bitmap picture{kWidth, kHeight};
  io::Mask mask{kWidth, kHeight, std::vector<std::uint8_t>(std::size_t{kWidth} * kHeight)};
  /// A line for each piece: its class, its centre and its size.
  std::string boxes;

 private:
  int between(int low, int high) { return low + static_cast<int>(random_() % (high - low + 1)); }
  io::Rgb colour(int low, int high) {
    io::Rgb rgb{};
    for (std::uint8_t& level : rgb) level = between(low, high);
    return rgb;
  }
  static io::Rgb blend(io::Rgb from, const io::Rgb& to, double share) {
    for (int i = 0; i < 3; ++i) from[i] = std::lround(std::lerp(from[i], to[i], share));
    return from;
  }

  std::mt19937& random_;
};

void write_clothes(const io::Datasets& sets, const gr::Dataset& set, int count,
                   const path& folder) {
  for (int i = 0; i < count; ++i) {
    const Piece piece = piece_at(sets, set, i);
    io::Bitmap picture{kSide, kSide};
    for (const std::uint8_t level : piece.levels) picture.pixels.push_back({level, level, level});
    write(folder / kClothes[piece.label] / (std::to_string(i) + ".png"), io::encode_png(picture));
  }
}

void write_scenes(const io::Datasets& sets, const gr::Dataset& set, int count, const path& root,
                  const std::string& split) {
  std::mt19937 random(count);
  for (int i = 0; i < count; ++i) {
    Scene scene(random);
    for (int tries = 0; tries < 5;) {
      const Piece piece = piece_at(sets, set, static_cast<std::int64_t>(random() % set.size));
      const auto* const place = std::ranges::find(kInScenes, piece.label);
      if (place == kInScenes.end()) continue;
      scene.add(piece, static_cast<int>(place - kInScenes.begin()));
      ++tries;
    }
    const std::string name = std::to_string(i);
    for (const char* const folder : {"scenes", "outlines"})
      write(root / folder / split / "images" / (name + ".jpg"), io::encode_jpeg(scene.picture));
    write(root / "scenes" / split / "labels" / (name + ".txt"),
          std::as_bytes(std::span(scene.boxes)));
    write(root / "outlines" / split / "masks" / (name + ".png"), io::encode_png(scene.mask));
  }
}

}  // namespace

int main(int argc, char** argv) try {
  const path root = argc > 1 ? argv[1] : ".";
  const double share = argc > 2 ? std::stod(argv[2]) : 1;
  const auto scaled = [&](int count) {
    return static_cast<int>(std::clamp(share, 0.0, 5.0) * count);
  };
  const io::Datasets sets =
      io::read_idx_folder(argc > 3 ? argv[3] : "/usr/share/datasets/fashion-mnist");
  write_clothes(sets, sets.train, scaled(2000), root / "clothes/train");
  write_clothes(sets, sets.test, scaled(2000), root / "clothes/val");
  write_scenes(sets, sets.train, scaled(240), root, "train");
  write_scenes(sets, sets.test, scaled(60), root, "val");
  std::ofstream(root / "scenes/data.yaml")
      << "train: train/images\nval: val/images\nnames: [t-shirt, trouser, sneaker, bag]\n";
  std::ofstream(root / "outlines/classes.txt") << "ground\nt-shirt\ntrouser\nsneaker\nbag\n";

  const auto kind_of = [&](const char* folder) { return io::LabelFiles(root / folder).kind(); };
  return kind_of("scenes") == io::LabelKind::boxes && kind_of("outlines") == io::LabelKind::masks
             ? 0
             : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
