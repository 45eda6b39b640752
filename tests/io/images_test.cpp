#include <gradine/io/images.h>
#include <gradine/io/text.h>
#include <zlib.h>

#include <set>

#include "support/pictures.h"
#include "support/testing.h"

namespace test {
namespace {

/// Values stay from 0 to 255.
gr::io::Preprocessing in_bytes(const gr::Shape& shape, gr::io::Fit fit = gr::io::Fit::stretch) {
  return {shape, fit, {0}, {1.0 / 255}};
}

Values decoded(const std::string& bytes, const gr::Shape& shape,
               gr::io::Fit fit = gr::io::Fit::stretch) {
  const Folder folder;
  return gr::io::read_image(folder.write("picture", bytes), in_bytes(shape, fit)).values();
}

TEST(Picture, PngOfEveryKind) {
  const auto gives = [](const std::string& bytes, const Values& rgb) {
    return near(decoded(bytes, {3, 1, 2}), rgb, 1e-3);
  };
  EXPECT_TRUE(gives(png({2, 1, {1, 2, 3, 4, 5, 6}}), {1, 4, 2, 5, 3, 6}));
  EXPECT_TRUE(gives(png({2, 1, {7, 9}}), {7, 9, 7, 9, 7, 9}));
  EXPECT_TRUE(gives(png({2, 1, {0, 1}}, {.bits = 1}), {0, 255, 0, 255, 0, 255}));
  EXPECT_TRUE(gives(png({2, 1, {2570, 65535}}, {.bits = 16}), {10, 255, 10, 255, 10, 255}));
  // What is transparent shows white.
  EXPECT_TRUE(gives(png({2, 1, {0, 0, 0, 51}}), {255, 204, 255, 204, 255, 204}));
  EXPECT_TRUE(gives(png({2, 1, {1, 2, 3, 255, 4, 5, 6, 0}}), {1, 255, 2, 255, 3, 255}));
  EXPECT_TRUE(gives(png({2, 1, {257, 514, 771, 65535, 0, 0, 0, 0}}, {.bits = 16}),
                    {1, 255, 2, 255, 3, 255}));
  EXPECT_TRUE(gives(png({2, 1, {1, 0}}, {.bits = 2, .palette = {9, 9, 9, 0, 1, 2, 3, 255}}),
                    {1, 255, 2, 255, 3, 255}));
  const Values all = ramp(90);
  EXPECT_TRUE(
      near(decoded(png({9, 10, {all.begin(), all.end()}}, {.interlaced = true}), {1, 10, 9}), all,
           1e-3));
  EXPECT_TRUE(near(decoded(png({1, 1, {100, 200, 0}}), {1, 1, 1}), {147.3}, 1e-3));
}

TEST(Picture, JpegOfEveryKind) {
  const auto gives = [](const std::vector<int>& pixel, const JpegOptions& options,
                        const Values& rgb) {
    return near(decoded(jpeg(enlarged({1, 1, pixel}, 37), options), {3, 1, 1}), rgb, 2);
  };
  EXPECT_TRUE(gives({200, 100, 50}, {}, {200, 100, 50}));
  EXPECT_TRUE(gives({200, 100, 50}, {.progressive = true}, {200, 100, 50}));
  EXPECT_TRUE(gives({77}, {}, {77, 77, 77}));
  // As Adobe stores inks: 255 is none.
  EXPECT_TRUE(gives({255, 100, 0, 204}, {}, {204, 80, 0}));
  EXPECT_TRUE(gives({255, 100, 0, 204}, {.ycck = true}, {204, 80, 0}));
}

/// Samples from 0 to below `levels`.
Pixels speckles(int width, int height, int channels, int levels = 256) {
  Pixels pixels{width, height, {}};
  for (int i = 0; i < width * height * channels; ++i)
    pixels.samples.push_back((i * i + 5 * i) % (levels - 5));
  return pixels;
}

/// Whether a file decodes to these grey or RGB pixels, in which `white` is white.
testing::AssertionResult shows(const std::string& bytes, const Pixels& pixels, double white = 255) {
  Values planes;
  for (int channel = 0; channel < pixels.channels(); ++channel) {
    for (std::size_t at = channel; at < pixels.samples.size(); at += pixels.channels()) {
      planes.push_back(pixels.samples[at] * 255 / white);
    }
  }
  return near(decoded(bytes, {pixels.channels(), pixels.height, pixels.width}), planes, 2e-4);
}

TEST(Picture, KeepsAllItsLevels) {
  for (const int channels : {1, 3}) {
    const Pixels dim = speckles(9, 7, channels, 1024);
    EXPECT_TRUE(shows(png(dim, {.bits = 16}), dim, 65535));
    EXPECT_TRUE(shows(png(dim, {.bits = 16, .interlaced = true}), dim, 65535));
    EXPECT_TRUE(shows(tiff(dim, {.bits = 16}), dim, 65535));
    EXPECT_TRUE(shows(tiff(dim, {.bits = 32}), dim, 1000));
    EXPECT_TRUE(shows(pnm(dim, 65535), dim, 65535));
    EXPECT_TRUE(shows(pnm(dim, 1023), dim, 1023));
    EXPECT_TRUE(shows(pnm(speckles(9, 7, channels, 100), 100), speckles(9, 7, channels, 100), 100));
  }
}

TEST(Picture, TiffOfEveryLayout) {
  for (int kind = 0; kind < 32; ++kind) {
    const auto has = [&](int bit) { return (kind >> bit & 1) != 0; };
    const int bits = has(0) ? 16 : 8;
    const Pixels pixels = speckles(19, 17, 3, 1 << bits);
    const TiffOptions options{
        .bits = bits, .lzw = has(1), .big_endian = has(2), .planar = has(3), .tiled = has(4)};
    EXPECT_TRUE(shows(tiff(pixels, options), pixels, (1 << bits) - 1)) << kind;
  }
}

TEST(Picture, TiffOfEveryColourSpace) {
  // White, and L*a*b* (50.2, 20, -30), as Pillow shows them.
  EXPECT_TRUE(near(decoded(tiff({2, 1, {255, 0, 0, 128, 20, 226}}, {.photometric = 8}), {3, 1, 2}),
                   {255, 133, 255, 108, 255, 171}, 1));
  EXPECT_TRUE(shows(tiff({2, 1, {0, 55}}, {.photometric = 0}), {2, 1, {255, 200}}));
  EXPECT_TRUE(shows(tiff({1, 1, {0, 155, 255, 51}}, {.photometric = 5}), {1, 1, {204, 80, 0}}));
  EXPECT_TRUE(shows(tiff({2, 1, {7, 0, 0, 51}}), {2, 1, {255, 204}}));
  EXPECT_TRUE(shows(tiff({1, 1, {0, 100, 255, 51}}), {1, 1, {204, 224, 255}}));
  EXPECT_TRUE(
      shows(tiff({1, 1, {0, 20, 51, 51}}, {.associated_alpha = true}), {1, 1, {204, 224, 255}}));
  EXPECT_TRUE(fails<gr::FileError>(
      [] { decoded(tiff(speckles(2, 2, 13), {.photometric = 1}), {1, 1, 1}); }, {"13 samples"}));
}

TEST(Picture, BmpOfEveryKind) {
  EXPECT_TRUE(shows(bmp(speckles(5, 3, 3)), speckles(5, 3, 3)));
  const std::vector<std::uint32_t> greys{0x090909, 0x141414, 0x1e1e1e};
  EXPECT_TRUE(shows(bmp({3, -2, 1, 0, 40, greys}, {0x40, 0, 0, 0, '\xa0', 0, 0, 0}),
                    {3, 2, {9, 20, 9, 20, 9, 20}}));
  EXPECT_TRUE(shows(bmp({3, 1, 4, 0, 40, greys}, {0x21, 0, 0, 0}), {3, 1, {30, 20, 9}}));
  // A run, plain pixels, the end of a row, a jump, and the end.
  EXPECT_TRUE(
      shows(bmp({5, 2, 8, 1, 40, greys}, {2, 1, 0, 3, 2, 0, 2, 0, 0, 0, 0, 2, 3, 0, 1, 2, 0, 1}),
            {5, 2, {9, 9, 9, 30, 9, 20, 20, 30, 9, 30}}));
  EXPECT_TRUE(shows(bmp({6, 1, 4, 2, 40, greys}, {3, 0x12, 0, 3, 0x20, 0x10}),
                    {6, 1, {20, 30, 20, 30, 9, 20}}));
  EXPECT_TRUE(shows(bmp({1, 1, 16}, {0x43, 0x04, 0, 0}), {1, 1, {1, 2, 3}}, 31));
  // The fourth byte is alpha only if a mask says so.
  EXPECT_TRUE(shows(bmp({1, 1, 32}, {1, 2, 3, 51}), {1, 1, {3, 2, 1}}));
  for (const int size : {56, 108, 124}) {
    EXPECT_TRUE(
        shows(bmp({1, 1, 32, 3, size, {0xff00, 0xff0000, 0xff000000, 0xff}}, {51, 0, 100, 5}),
              {1, 1, {204, 224, 205}}));
  }
}

TEST(Picture, PnmOfEveryKind) {
  EXPECT_TRUE(shows("P1\n# 7 7\n3 2\n010\n1 1 0", {3, 2, {1, 0, 1, 0, 0, 1}}, 1));
  EXPECT_TRUE(shows("P2 2#two\r1 300 7\t300\n", {2, 1, {7, 300}}, 300));
  EXPECT_TRUE(shows("P3 1 1 255 1 2 3\n", {1, 1, {1, 2, 3}}));
  EXPECT_TRUE(shows("P4 3 2\n\x40\xc0", {3, 2, {1, 0, 1, 0, 0, 1}}, 1));
  EXPECT_TRUE(shows("P5 2 1 255\n\n#", {2, 1, {10, 35}}));
  EXPECT_TRUE(
      fails<gr::FileError>([] { decoded("P2 1 1 9 10", {1, 1, 1}); }, {"above its maxval"}));
}

TEST(Picture, WebpAndGif) {
  EXPECT_TRUE(shows(webp(speckles(9, 7, 3)), speckles(9, 7, 3)));
  EXPECT_TRUE(shows(webp({1, 1, {0, 100, 255, 51}}), {1, 1, {204, 224, 255}}));
  const Pixels even{3, 2, {0, 2, 100, 254, 8, 8}};
  EXPECT_TRUE(shows(gif(even), even));
}

TEST(Picture, CutShortAnywhereIsRefused) {
  const Pixels rgb = speckles(4, 4, 3);
  // Each file, and the bytes at its end that hold nothing of the picture.
  const std::vector<std::pair<std::string, std::size_t>> files{
      {png(rgb), 0},
      {jpeg(rgb), 2},
      {jpeg(rgb, {.progressive = true}), 0},
      {webp(rgb), 0},
      {tiff(rgb), 0},
      {tiff(rgb, {.lzw = true, .tiled = true}), 0},
      {bmp(rgb), 0},
      {bmp({4, 1, 8, 1, 40, {1, 2}}, {2, 1, 2, 0}), 0},
      {gif(speckles(4, 4, 1)), 1},
      {pnm(rgb, 1000), 0},
      {"P3 1 2 255 1 2 3 4 5 6", 0}};
  const Folder folder;
  for (const auto& [whole, spare] : files) {
    const Path file = folder.write("cut", whole);
    EXPECT_NO_THROW(gr::io::read_image(file, {{3, 1, 1}}));
    for (std::size_t size = whole.size() - spare; size-- > 0;) {
      resize_file(file, size);
      ASSERT_THROW(gr::io::read_image(file, {{3, 1, 1}}), gr::FileError)
          << whole.substr(0, 4) << ' ' << size << " of " << whole.size();
    }
  }
}

TEST(Picture, HasTheSameLimitsInEveryFormat) {
  const auto refused = [](const std::string& bytes, std::string_view cause) {
    return fails<gr::FileError>([&] { decoded(bytes, {3, 2, 2}); }, {cause});
  };
  const std::string wide = "\1\xf0";
  // The tags for the width, the height and the rows of a strip, each with one short number.
  std::string wide_tiff = tiff({1, 1, {0}});
  for (const char tag : {0x00, 0x01, 0x16}) {
    wide_tiff.replace(wide_tiff.find({tag, 1, 3, 0, 1, 0, 0, 0}) + 8, 2, wide);
  }
  // The container of a WebP may give the size of an animation, less one, in three bytes a side.
  const std::string frame = webp({1, 1, {0, 0, 0}}).substr(12);
  const auto chunk = [](const std::string& name, const std::string& data) {
    return name + std::string{static_cast<char>(data.size()), 0, 0, 0} + data;
  };
  const std::string animation = chunk("VP8X", {2, 0, 0, 0, 0, '\xf0', 0, 0, '\xf0', 0}) +
                                chunk("ANIM", std::string(6, 0)) +
                                chunk("ANMF", std::string(16, 0) + frame);
  for (const std::string& huge : {bmp({61441, 61441}, ""), std::string("P6 61441 61441 255\n"),
                                  gif({1, 1, {0}}).replace(6, 4, wide + wide), wide_tiff,
                                  chunk("RIFF", "WEBP" + animation)}) {
    EXPECT_TRUE(refused(huge, "has 61441 x 61441 pixels, and the limit is 268435456"));
  }
  EXPECT_TRUE(refused("P5 2000000 1 255\n", "the limit for a side is 1000000"));
  // The fields of IHDR for 1,000,001 x 1 grey pixels, and their checksum.
  EXPECT_TRUE(refused(
      png({1, 1, {0}})
          .replace(16, 17, std::string("\0\x0f\x42\x41\0\0\0\1\x08\0\0\0\0\x58\x74\xa3\xaa", 17)),
      "the limit for a side"));
  EXPECT_TRUE(refused("P5 0 1 255\n", "has 0 x 1 pixels"));
  EXPECT_TRUE(refused("P5 9000 9000 255\n", "cannot hold 9000 x 9000 pixels"));
  EXPECT_TRUE(refused(bmp({9000, 9000}, ""), "cannot hold 9000 x 9000 pixels"));
}

TEST(Picture, IsTurnedUpright) {
  // How a camera stores {10 20 30, 40 50 60} under each of EXIF's numbers.
  const std::vector<Pixels> stored{
      {3, 2, {10, 20, 30, 40, 50, 60}}, {3, 2, {30, 20, 10, 60, 50, 40}},
      {3, 2, {60, 50, 40, 30, 20, 10}}, {3, 2, {40, 50, 60, 10, 20, 30}},
      {2, 3, {10, 40, 20, 50, 30, 60}}, {2, 3, {30, 60, 20, 50, 10, 40}},
      {2, 3, {60, 30, 50, 20, 40, 10}}, {2, 3, {40, 10, 50, 20, 60, 30}}};
  const Values upright{10, 20, 30, 40, 50, 60};
  for (int number = 1; const Pixels& pixels : stored) {
    for (const std::string& bytes :
         {png(pixels, {.exif = exif(number)}), jpeg(pixels, {.exif = exif(number, true)}),
          tiff(pixels, {.orientation = number})}) {
      EXPECT_TRUE(near(decoded(bytes, {1, 2, 3}, gr::io::Fit::crop), upright, 1.5)) << number;
    }
    ++number;
  }
  for (const std::string& nonsense :
       {exif(9), exif(6).substr(0, 30), std::string("MM\0*\xff\xff\xff\xff", 8)}) {
    EXPECT_TRUE(near(decoded(jpeg(stored[0], {.exif = nonsense}), {1, 2, 3}), upright, 1.5));
  }
}

TEST(Picture, IsResizedAndScaled) {
  const std::string row = png({4, 1, {0, 70, 140, 210}});
  EXPECT_TRUE(near(decoded(row, {1, 1, 2}), {50, 160}, 1e-3));
  EXPECT_TRUE(near(decoded(row, {1, 1, 2}, gr::io::Fit::crop), {70, 140}, 1e-3));
  EXPECT_TRUE(near(decoded(png({2, 1, {0, 100}}), {1, 1, 4}), {0, 25, 75, 100}, 1e-3));
  const Pixels large = enlarged({2, 2, {0, 80, 160, 240}}, 101);
  EXPECT_TRUE(near(decoded(jpeg(large), {1, 3, 3}), decoded(png(large), {1, 3, 3}), 1));

  const Folder folder;
  const Path white = folder.write("white", png({1, 1, {255}}));
  EXPECT_TRUE(near(gr::io::read_image(white, {{3, 1, 1}}).values(), {2.2489, 2.4286, 2.64}, 1e-4));
  EXPECT_TRUE(near(gr::io::read_image(white, {{1, 1, 1}}).values(), {2.4381}, 1e-4));
  EXPECT_TRUE(fails([&] { gr::io::read_image(white, {.shape = {1, 1, 1}, .mean = {0, 0, 0}}); },
                    {"mean", "one number"}));
  EXPECT_TRUE(fails([&] { gr::io::read_image(white, {{2, 1, 1}}); }, {"[2, 1, 1]"}));
}

TEST(Picture, BadFilesAreNamed) {
  const auto refused = [](const std::string& bytes, std::string_view cause) {
    return fails<gr::FileError>([&] { decoded(bytes, {3, 2, 2}); }, {"picture: ", cause});
  };
  Pixels noise{40, 40, {}};
  for (int i = 0; i < 40 * 40 * 3; ++i) noise.samples.push_back(i * i % 251);
  EXPECT_TRUE(refused("", "is empty"));
  EXPECT_TRUE(refused("<html>", "is not a JPEG, PNG, WebP, TIFF, BMP, GIF or PNM picture"));
  for (const std::string& whole : {png(noise), jpeg(noise), jpeg(noise, {.progressive = true})}) {
    EXPECT_TRUE(refused(whole.substr(0, 20), "does not decode"));
    EXPECT_TRUE(refused(whole.substr(0, whole.size() * 3 / 4), "does not decode"));
  }
  std::string huge = jpeg(noise);
  huge.replace(huge.find("\xff\xc0") + 5, 4, "\xf0\x01\xf0\x01");
  EXPECT_TRUE(refused(huge, "has 61441 x 61441 pixels, and the limit is 268435456"));
  huge = png(noise);
  huge[17] = huge[21] = 1;
  const uLong sum = crc32(0, reinterpret_cast<const Bytef*>(&huge[12]), 17);
  for (int i = 0; i < 4; ++i) huge[29 + i] = static_cast<char>(sum >> (24 - 8 * i));
  EXPECT_TRUE(refused(huge, "has 65576 x 65576 pixels"));

  const Folder folder;
  const Path sparse = folder.write("sparse.png", png(noise));
  resize_file(sparse, (std::uint64_t{1} << 30) + 1);
  EXPECT_TRUE(
      fails<gr::FileError>([&] { gr::io::read_image(sparse); }, {"sparse.png", "the limit"}));
}

TEST(Picture, HasDefaultScalesForGreyAndForColour) {
  const Folder folder;
  const Path white = folder.write("white.png", png({1, 1, {255}}));
  EXPECT_TRUE(
      near(gr::io::read_image(white, {.shape = {1, 1, 1}}).values(), {0.551 / 0.226}, 1e-6));
  EXPECT_TRUE(near(gr::io::read_image(white, {.shape = {3, 1, 1}}).values(),
                   {0.515 / 0.229, 0.544 / 0.224, 0.594 / 0.225}, 1e-6));
}

TEST(ImageDataset, VariesByTheSeedAlone) {
  const Folder folder;
  const Path file = folder.write("ramp.png", png({4, 1, {0, 60, 120, 180}}));
  const auto varied = [&](const gr::io::Augmentation& augmentation, std::uint64_t seed) {
    std::vector<float> example(4);
    const gr::Dataset data =
        gr::io::image_dataset({{file, 1}}, 2, in_bytes({1, 1, 4}), augmentation);
    EXPECT_EQ(data.load_varied(0, seed, example), 1);
    return Values(example.begin(), example.end());
  };
  EXPECT_TRUE(near(varied({0, 1}, 5), {0, 60, 120, 180}, 1e-3));
  EXPECT_TRUE(near(varied({1, 1}, 5), {180, 120, 60, 0}, 1e-3));
  std::set<Values> seen;
  int flips = 0;
  for (std::uint64_t seed = 0; seed < 100; ++seed) {
    const Values example = varied({0.5, 0.25}, seed);
    EXPECT_EQ(varied({0.5, 0.25}, seed), example);
    // A quarter of the area is half of the width.
    EXPECT_GT(std::abs(example[2] - example[1]), 29.99);
    flips += static_cast<int>(example[0] > example[3]);
    seen.insert(example);
  }
  EXPECT_EQ(seen.size(), 100U);
  EXPECT_NEAR(flips, 50, 15);
  EXPECT_TRUE(fails([&] { varied({0.5, 0}, 0); }, {"crop is 0"}));
}

TEST(ImageTask, GoesThroughMetadata) {
  std::map<std::string, std::string> metadata{{"author", "me"}};
  EXPECT_FALSE(gr::io::stored_task(metadata));
  const gr::io::ImageTask task{{"a \"b\"\n", "猫"}, in_bytes({1, 5, 7})};
  gr::io::store_task(task, metadata);
  EXPECT_EQ(gr::io::stored_task(metadata)->classes, task.classes);
  EXPECT_EQ(gr::io::stored_task(metadata)->preprocessing, task.preprocessing);
  for (const char* const bad :
       {"", "[]", R"({"shape":[3,0,1],"fit":"crop","mean":[0],"std":[1]})"}) {
    metadata["gradine.preprocessing"] = bad;
    EXPECT_TRUE(fails([&] { gr::io::stored_task(metadata); }, {"gradine.preprocessing"}));
  }
}

TEST(Text, HasOneSpelling) {
  EXPECT_EQ(gr::io::normalized("cafe\u0301"), "caf\u00e9");
  EXPECT_EQ(gr::io::normalized("\u1112\u1161\u11ab"), "\ud55c");
  EXPECT_EQ(gr::io::normalized("caf\xe9"), "caf\\xe9");
  for (const std::string& same : {std::string(), std::string("a\0B", 3), std::string("x² ﬁ")}) {
    EXPECT_EQ(gr::io::normalized(same), same);
  }
  // A surrogate, an overlong form, and a letter cut short.
  EXPECT_EQ(gr::io::as_utf8("\xed\xa0\x80"), "\\xed\\xa0\\x80");
  EXPECT_EQ(gr::io::as_utf8("\xc0\x80"), "\\xc0\\x80");
  EXPECT_EQ(gr::io::as_utf8("a\xe7\x8c"), "a\\xe7\\x8c");
}

TEST(Text, CannotSteerATerminal) {
  EXPECT_EQ(gr::io::printable("é 猫 🐈"), "é 猫 🐈");
  EXPECT_EQ(gr::io::printable("\x1b[2J\n\x7f\xc2\x9b"), "\\x1b[2J\\x0a\\u007f\\u009b");
  EXPECT_EQ(gr::io::printable(std::string{'\xe2', '\x80', '\xae'}), "\\u202e");
  EXPECT_EQ(gr::io::printable("\x9b[2J"), "\\x9b[2J");
}

}  // namespace
}  // namespace test
