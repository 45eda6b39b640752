// Masks in each of their forms, and the pictures that are drawn and written.
#include <gradine/io/drawing.h>
#include <gradine/io/files.h>

#include <set>

#include "labelled_folder.h"

namespace test {
namespace {

class Masks : public LabelledFolder {
 protected:
  Masks() { add_pictures({"images/a.png"}); }

  /// The names of the classes in the top row of a mask of 4 x 2 squares.
  std::string classes_in(const std::string& mask, const std::string& names = "",
                         const std::string& list = "classes.txt") {
    for (const char* const file : {"classes.txt", "labelmap.txt", "class_dict.csv"})
      remove(folder.path() / file);
    if (!names.empty()) folder.write(list, names);
    folder.write("masks/a.png", mask);
    read(".");
    const gr::io::Mask got = gr::io::read_mask(set.train.at(0), set.coding);
    std::string row;
    for (int square = 0; square < 4; ++square) {
      const std::uint8_t label = got.classes.at(got.width * (8 + 2 * square + 1) / 8);
      row += (square > 0 ? " " : "") +
             (label == gr::io::Mask::kUnlabelled ? "-" : set.classes.at(label));
    }
    return row;
  }

  /// Each sample or each three are a square, in both rows.
  static Pixels squares(std::vector<int> samples) {
    const std::vector<int> row = samples;
    samples.insert(samples.end(), row.begin(), row.end());
    return enlarged({4, 2, samples}, 10);
  }
};

TEST_F(Masks, AreClassNumbers) {
  EXPECT_EQ(classes_in(png(squares({0, 2, 255, 1})), "sky\nroad\ncar\n"), "sky car - road");
  EXPECT_EQ(set.train[0].pixels, (std::vector<std::int64_t>{200, 200, 200}));
  EXPECT_EQ(classes_in(png(squares({0, 7, 3, 255}))), "0 7 3 -");
  EXPECT_EQ(set.classes.size(), 8);
  EXPECT_EQ(classes_in(png(squares({0, 2, 2, 1}), {.bits = 16}), "zone 1\nzone 2\nvoid"),
            "zone 1 - - zone 2");
  EXPECT_EQ(classes_in(png(squares({1, 1, 1, 2, 2, 2, 3, 3, 3, 1, 1, 1})), "sky, road, car"),
            "sky road car sky");
  EXPECT_EQ(classes_in(png(squares({0, 7, 3, 3})), "Pixel Value, Class\n7, road (wet)\n3, car\n"),
            "background road (wet) car car");
  EXPECT_TRUE(fails<gr::FileError>([&] { classes_in(png(squares({0, 1, 2, 2})), "sky\nroad\n"); },
                                   {"classes.txt", "not the class 2", "void", "background"}));
}

TEST_F(Masks, AreBlackAndWhiteOrGreyLevels) {
  EXPECT_EQ(classes_in(png(squares({0, 255, 0, 0}))),
            "background foreground background background");
  EXPECT_EQ(classes_in(png(squares({0, 1, 1, 0}), {.bits = 1}), "crack"),
            "background crack crack background");
  EXPECT_EQ(classes_in(png(squares({0, 1, 1, 0})), "crack"), "background crack crack background");
  EXPECT_EQ(classes_in(png(squares({0, 128, 255, 0})), "a\nb\nc"), "a b c a");
  EXPECT_EQ(classes_in(jpeg(squares({0, 255, 255, 0})), "wall\ncrack"), "wall crack crack wall");
  EXPECT_TRUE(
      fails<gr::FileError>([&] { classes_in(jpeg(squares({0, 1, 2, 3}))); }, {"is a JPEG"}));
}

TEST_F(Masks, NeedMoreThanTransparency) {
  const auto grey_with_alpha = [](int level) {
    return png(squares({level, 0, level, 255, level, 255, level, 0}));
  };
  EXPECT_TRUE(fails<gr::FileError>([&] { classes_in(grey_with_alpha(0)); },
                                   {"nothing but #000000", "transparency"}));
  EXPECT_TRUE(fails<gr::FileError>([&] { classes_in(grey_with_alpha(255)); },
                                   {"nothing but #ffffff", "transparency"}));
  // The places in a palette tell the two apart.
  EXPECT_EQ(classes_in(png(squares({0, 1, 1, 0}), {.palette = {0, 0, 0, 0, 0, 0, 0, 255}})),
            "0 1 1 0");
}

TEST_F(Masks, HaveAPalette) {
  const std::vector<int> palette{9, 9, 200, 0, 200, 0, 0, 255, 0, 99, 0, 255};
  EXPECT_EQ(classes_in(png(squares({2, 0, 1, 1}), {.palette = palette}), "sky\nroad\ncar"),
            "car sky road road");
  // A program that packs pictures has put grey values into one.
  EXPECT_EQ(classes_in(png(squares({0, 1, 1, 0}), {.palette = {2, 2, 2, 255, 0, 0, 0, 255}}),
                       "sky\nroad\ncar"),
            "car sky sky car");
  // Where the files' palettes differ, the colours count.
  add_pictures({"images/b.png"});
  folder.write("masks/b.png", png(squares({0, 0, 0, 0}), {.palette = {200, 0, 0, 255}}));
  EXPECT_EQ(classes_in(png(squares({2, 0, 1, 1}), {.palette = palette})),
            "#006300 #0909c8 #c80000 #c80000");
  EXPECT_EQ(set.train.at(1).labels, std::vector<std::int64_t>{2});
}

TEST_F(Masks, AreColours) {
  const std::string mask = png(squares({128, 64, 128, 0, 0, 0, 70, 70, 70, 128, 64, 128}));
  EXPECT_EQ(classes_in(mask, "70 70 70 wall\n128 64 128 main road\n0 0 0 Void"),
            "main road - wall main road");
  EXPECT_EQ(classes_in(mask, "# label:color_rgb:parts:actions\nroad:128,64,128::\nwall:70,70,70::",
                       "labelmap.txt"),
            "road background wall road");
  EXPECT_EQ(classes_in(mask, "name;r;g;b\r\nsky;0;0;0\r\nroad;128;64;128\r\nwall;70;70;70",
                       "class_dict.csv"),
            "road sky wall road");
  EXPECT_EQ(classes_in(mask, "sky #000000\nroad #804080\nwall #464646"), "road sky wall road");
  EXPECT_EQ(classes_in(mask, "sky\nroad\nwall"), "#804080 #000000 #464646 #804080");
  EXPECT_TRUE(noted("does not say which colour"));
  EXPECT_TRUE(fails<gr::FileError>([&] { classes_in(mask, "sky 0 0 0\nroad 128 64 128"); },
                                   {"has the colour #464646"}));
  EXPECT_EQ(classes_in(png(squares({0, 128, 0, 0, 0, 0, 224, 224, 192, 128, 0, 0})), "a\nb\nc"),
            "c a - b");
}

TEST_F(Masks, FollowTheirPictures) {
  folder.write("images/a.png", png(enlarged({2, 1, {0, 255}}, 20), {.exif = exif(6)}));
  classes_in(png(squares({0, 1, 2, 3})));
  const gr::io::Mask mask = gr::io::read_mask(set.train[0], set.coding);
  EXPECT_EQ(mask.height, 40);
  EXPECT_EQ(mask.classes.back(), 3);
  EXPECT_EQ(mask.classes[19], 0);

  add_pictures({"images/b.png", "images/c.png"});
  folder.write("masks/B_mask.PNG", png(squares({0, 1, 1, 1})));
  EXPECT_EQ(read("."), "a: 0, 1, 2, 3; b: 0, 1");
  EXPECT_TRUE(noted("1 picture without labels"));
  remove_all(folder.path() / "masks");
  folder.write("masks/other.png", png(squares({0, 1, 1, 1})));
  EXPECT_TRUE(refused(".", {"only 0 have the name of a picture"}));
}

TEST_F(Masks, HaveNamesWithNumbersInThem) {
  const std::string mask = png(squares({0, 1, 2, 1}));
  EXPECT_EQ(classes_in(mask, "Pixel Value, Class\n0, sky\n1, 0\n2, zone 2", "class_dict.csv"),
            "sky 0 zone 2 0");
  EXPECT_EQ(classes_in(mask, "Boeing 737\nAirbus 320\nDash 8"),
            "Boeing 737 Airbus 320 Dash 8 Airbus 320");
  EXPECT_EQ(classes_in(png(squares({0, 0, 0, 9, 8, 7, 0, 0, 0, 0, 0, 0})),
                       "sky:0,0,0::\ntype 2:9,8,7:head:run", "labelmap.txt"),
            "sky type 2 sky sky");
  EXPECT_EQ(classes_in(png(squares({0, 255, 254, 1})), "road\nbackground"),
            "background road road background");
  add_pictures({"images/b.png"});
  folder.write("masks/b.png", png(squares({0, 1, 1, 0})));
  EXPECT_TRUE(fails<gr::FileError>([&] { classes_in(png(squares({0, 255, 0, 0}))); },
                                   {"b.png: has 1 for its foreground"}));
}

TEST_F(Masks, AreNeverTakenForPictures) {
  add_pictures({"ill/benign/a.png", "ill/malign/b_sat.png", "ped/PNGImages/c.png",
                "ped/PNGImages/eye_L.png"});
  for (const char* const mask : {"ill/benign/a_mask.tif", "ill/malign/b_mask.png",
                                 "ped/PedMasks/c_mask.png", "ped/PedMasks/eye_L.png"}) {
    folder.write(mask, png(squares({0, 1, 1, 0})));
  }
  EXPECT_EQ(read("ill"), "a: 0, 1; b_sat: 0, 1");
  EXPECT_EQ(read("ill", {.kind = gr::io::LabelKind::classes}), "a: benign; b_sat: malign");
  EXPECT_EQ(read("ped"), "c: 0, 1; eye_L: 0, 1");
}

TEST_F(Masks, AreReadAsTheyWereWritten) {
  gr::io::Mask mask{40, 20, std::vector<std::uint8_t>(800, 255)};
  std::set<gr::io::Rgb> colours;
  for (int label = 0; label < 255; ++label) {
    mask.classes[label] = label;
    colours.insert(gr::io::colour_of(label));
  }
  EXPECT_EQ(colours.size(), 255);
  create_directory(folder.path() / "masks");
  gr::io::write_file(folder.path() / "masks/a.png", gr::io::encode_png(mask));
  read(".");
  EXPECT_EQ(gr::io::read_mask(set.train.at(0), set.coding).classes, mask.classes);
  EXPECT_TRUE(gr::io::is_own_png(folder.path() / "masks/a.png"));
  EXPECT_FALSE(gr::io::is_own_png(folder.path() / "images/a.png"));
}

TEST(Drawing, FramesABoxAndStaysInsideThePicture) {
  gr::io::Bitmap bitmap{60, 40, std::vector<gr::io::Rgb>(2400)};
  const gr::io::Rgb red{255, 0, 0};
  gr::io::draw_box(bitmap, {10, 20, 30, 35}, red, "Zoë 猫");
  gr::io::draw_box(bitmap, {-1e9, -1e9, 1e9, 1e9}, red, "");
  EXPECT_EQ(bitmap.pixels[34 * 60 + 29], red);
  EXPECT_EQ(bitmap.pixels[27 * 60 + 20], gr::io::Rgb());
  EXPECT_GT(std::ranges::count(bitmap.pixels, gr::io::Rgb{255, 255, 255}), 20);
  const Folder folder;
  gr::io::write_file(folder.path() / "a.png", gr::io::encode_png(bitmap));
  EXPECT_EQ(gr::io::read_bitmap(folder.path() / "a.png").pixels, bitmap.pixels);
  EXPECT_TRUE(fails([] { gr::io::encode_jpeg({3, 2, {}}); }, {"3 x 2 has 0 pixels"}));
}

}  // namespace
}  // namespace test
