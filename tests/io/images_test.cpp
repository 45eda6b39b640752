#include <gradine/io/images.h>
#include <gradine/io/text.h>
#include <zlib.h>

#include <set>

#include "support/pictures.h"
#include "support/testing.h"

namespace test {
namespace {

using Names = std::vector<std::string>;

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
         {png(pixels, {.exif = exif(number)}), jpeg(pixels, {.exif = exif(number, true)})}) {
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
  EXPECT_TRUE(refused("<html>", "neither JPEG nor PNG"));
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

std::set<Path> files_of(const std::vector<gr::io::LabelledImage>& images) {
  std::set<Path> files;
  for (const auto& image : images) files.insert(image.file);
  return files;
}

TEST(ImageFolder, SplitsBySeedAndSkipsWhatItCannotRead) {
  const Folder folder;
  write_colour(folder, "train", 0, 10);
  write_colour(folder, "猫/2019", 1, 5);
  write_colour(folder, "caf\xe9", 2, 1);
  for (const char* const hidden : {".thumbnails", "__MACOSX/train"})
    write_colour(folder, hidden, 0, 1);
  create_directory(folder.path() / "notes");
  create_directory_symlink(folder.path(), folder.path() / "train/circle");
  for (const char* const stray : {"README", "notes/a.txt", "train/._0.png", "train/Thumbs.db",
                                  "loose.png", "train/bad.jpeg"}) {
    folder.write(stray, "text");
  }
  const gr::io::ImageFolder found = gr::io::read_image_folder(folder.path());
  EXPECT_EQ(found.classes, Names({"caf\\xe9", "train", "猫"}));
  ASSERT_EQ(found.skipped.size(), 1U);
  EXPECT_EQ(found.skipped[0].file, folder.path() / "train/bad.jpeg");
  EXPECT_EQ(found.skipped[0].message, found.skipped[0].file.string() + ": is neither JPEG nor PNG");
  std::vector<std::int64_t> held(found.validation.size());
  std::ranges::transform(found.validation, held.begin(), &gr::io::LabelledImage::label);
  EXPECT_EQ(held, std::vector<std::int64_t>({1, 1, 2}));
  std::set<Path> all = files_of(found.train);
  all.merge(files_of(found.validation));
  EXPECT_EQ(found.train.size(), 13U);
  EXPECT_EQ(all.size(), 16U);

  const auto held_out = [&](const gr::io::FolderOptions& options) {
    return files_of(gr::io::read_image_folder(folder.path(), options).validation);
  };
  EXPECT_EQ(held_out({.context = {.threads = 5}}), files_of(found.validation));
  EXPECT_NE(held_out({.seed = 1}), files_of(found.validation));
}

TEST(ImageFolder, TakesTrainAndVal) {
  const Folder folder;
  const auto read = [&] { return gr::io::read_image_folder(folder.path()); };
  EXPECT_TRUE(fails<gr::FileError>(read, {folder.path().string(), "has no pictures"}));
  write_colour(folder, "Train/a", 0, 5);
  write_colour(folder, "Train/b", 1, 5);
  EXPECT_EQ(read().validation.size(), 2U);
  write_colour(folder, "VAL/b", 1, 3);
  EXPECT_EQ(read().classes, Names({"a", "b"}));
  EXPECT_EQ(read().train.size(), 10U);
  ASSERT_EQ(read().validation.size(), 3U);
  EXPECT_EQ(read().validation[0].label, 1);
  write_colour(folder, "VAL/c", 2, 1);
  EXPECT_TRUE(fails<gr::FileError>(read, {"VAL/c", "no picture to train on"}));
  EXPECT_EQ(gr::io::read_image_folder(folder.path(), {.validation_only = true}).classes,
            Names({"b", "c"}));
}

TEST(ImageFolder, RefusesToLeavePicturesUnusedBesideTrainAlone) {
  for (const std::string other : {"bus", "val"}) {
    const Folder folder;
    for (const char* const part : {"train/2019", "train/2020", "test"})
      write_colour(folder, part, 0, 2);
    EXPECT_EQ(gr::io::read_image_folder(folder.path()).classes, Names({"2019", "2020"}));
    write_colour(folder, other, 1, 2);
    EXPECT_TRUE(fails<gr::FileError>([&] { gr::io::read_image_folder(folder.path()); },
                                     {other + ": holds pictures that would go unused"}));
  }
}

TEST(ImageFolder, HasTheSameClassesWhenItIsReadForValidation) {
  const Folder folder;
  for (const char* const part : {"valid/2019", "valid/2020", "invalid/2019"})
    write_colour(folder, part, 0, 2);
  for (const bool only : {false, true}) {
    EXPECT_EQ(gr::io::read_image_folder(folder.path(), {.validation_only = only}).classes,
              Names({"invalid", "valid"}));
  }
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

TEST(Text, CannotSteerATerminal) {
  EXPECT_EQ(gr::io::printable("é 猫 🐈"), "é 猫 🐈");
  EXPECT_EQ(gr::io::printable("\x1b[2J\n\x7f\xc2\x9b"), "\\x1b[2J\\x0a\\u007f\\u009b");
  EXPECT_EQ(gr::io::printable(std::string{'\xe2', '\x80', '\xae'}), "\\u202e");
  EXPECT_EQ(gr::io::printable("\x9b[2J"), "\\x9b[2J");
}

}  // namespace
}  // namespace test
