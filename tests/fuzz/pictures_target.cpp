// Pictures in every format, EXIF, and the preprocessing that a model's metadata asks for.
#include <gradine/io/images.h>
#include <zlib.h>

#include <algorithm>
#include <cmath>

#include "fuzz/targets.h"
#include "support/pictures.h"

namespace test::fuzz {
namespace {

namespace gr = gradine;

Pixels gradient(int width, int height, int channels, int levels = 256) {
  Pixels pixels{width, height, {}};
  for (int i = 0; i < width * height * channels; ++i) pixels.samples.push_back(i * 7 % levels);
  return pixels;
}

bool reads(const std::string& bytes, const gr::io::Preprocessing& preprocessing) {
  const Path file = scratch_folder().write("picture", bytes);
  const auto read = [&] {
    const gr::Dataset data = gr::io::image_dataset({{file, 0}}, 1, preprocessing, {0.5, 0.01});
    std::vector<float> example(data.shape.product());
    bytes.size() % 2 == 0 ? data.load(0, example) : data.load_varied(0, bytes.size(), example);
    promised(std::ranges::all_of(example, [](float value) { return std::isfinite(value); }),
             "an example is finite");
  };
  return accepts(read, file);
}

/// The preprocessing and the classes, with " | " between them.
bool run_task(const std::string& input) {
  static const std::string picture = png(gradient(3, 5, 3));
  const Inputs parts = parts_of(input, " | ");
  return accepts([&] {
    const gr::io::ImageTask task = *gr::io::stored_task(
        {{"gradine.preprocessing", parts[0]}, {"gradine.classes", parts.back()}});
    std::map<std::string, std::string> metadata;
    gr::io::store_task(task, metadata);
    promised(gr::io::stored_task(metadata)->preprocessing == task.preprocessing,
             "a task reads back");
    if (task.preprocessing.shape.product() <= 1024) reads(picture, task.preprocessing);
  });
}

bool run_picture(const std::string& input) {
  const gr::io::Preprocessing small{{3, 2, 3}};
  if (input.starts_with('{')) return run_task(input);
  if (input.starts_with("\x89PNG")) return reads(with_checksums(input), small);
  const bool was_read = reads(input, small);
  // EXIF data have the form of a TIFF file.
  if (!input.starts_with("II") && !input.starts_with("MM")) return was_read;
  promised(reads(jpeg(gradient(3, 2, 1), {.exif = input.substr(0, 60'000)}), small),
           "no EXIF data make a picture unreadable");
  return true;
}

Inputs picture_seeds() {
  Inputs seeds{
      exif(6),
      exif(3, true),
      jpeg(gradient(9, 17, 3), {.exif = exif(5)}),
      jpeg(gradient(33, 24, 1), {.progressive = true}),
      jpeg(gradient(5, 3, 4), {.ycck = true}),
      png(gradient(5, 3, 1, 2), {.bits = 1, .palette = {1, 2, 3, 4, 5, 6, 7, 255}}),
      png(gradient(9, 9, 3), {.bits = 16, .interlaced = true, .exif = exif(7, true)}),
      webp(gradient(5, 3, 4)),
      tiff(gradient(5, 4, 4), {.bits = 16, .lzw = true, .big_endian = true, .planar = true}),
      tiff(gradient(17, 2, 1), {.bits = 32, .lzw = true, .tiled = true, .orientation = 6}),
      tiff(gradient(3, 2, 4), {.photometric = 5}),
      tiff(gradient(3, 2, 3), {.photometric = 8}),
      bmp(gradient(3, 2, 3)),
      bmp({2, -1, 16, 3, 56, {0xf00, 0xf0, 0xf, 0xf000}}, "abcd"),
      bmp({5, 2, 4, 2, 40, {1, 2, 3}}, {2, 0x12, 0, 3, 0x21, 0, 0, 0, 0, 2, 1, 0, 0, 1}),
      gif(gradient(5, 3, 1)),
      pnm(gradient(3, 2, 3), 1000),
      "P1 # bits\n3 1 010",
      "P2 2 1 9 0 9\n",
      "P4 9 1 ab",
      R"({"shape":[3,4,2], "fit":"crop", "mean":[0.5], "std":[0.5,1.0,2.0]} | ["a", "b"])"};
  for (const int channels : {1, 2, 4}) seeds.push_back(png(gradient(4, 3, channels)));
  return seeds;
}

}  // namespace

/// A chunk is its length, its name, its data, and a checksum without which libpng reads no further.
std::string with_checksums(std::string png) {
  auto* const bytes = reinterpret_cast<unsigned char*>(png.data());
  for (std::size_t at = 8; at + 12 <= png.size();) {
    std::size_t length = 0;
    for (int i = 0; i < 4; ++i) length = length << 8 | bytes[at + i];
    if (at + 12 + length > png.size()) break;
    const uLong sum = crc32(0, bytes + at + 4, length + 4);
    at += 8 + length;
    for (const int shift : {24, 16, 8, 0}) bytes[at++] = static_cast<unsigned char>(sum >> shift);
  }
  return png;
}

Target pictures_target() {
  return {"pictures", run_picture, picture_seeds, "stretch null true [ ] { } [] {}"};
}

}  // namespace test::fuzz
