#include <gradine/io/images.h>

#include <algorithm>
#include <set>

#include "support/pictures.h"
#include "support/testing.h"

namespace test {
namespace {

using Names = std::vector<std::string>;
using gr::io::FolderSurvey;

/// A folder of pictures, all different unless a test copies one.
class PictureFolder : public Folder {
 public:
  /// Writes `count` pictures to each of these subfolders.
  void fill(const Names& subfolders, int count = 2) {
    for (const std::string& subfolder : subfolders) {
      create_directories(path() / subfolder);
      for (int i = 0; i < count; ++i, ++next_) {
        write(subfolder + '/' + std::to_string(next_) + ".pgm", pnm({1, 1, {next_}}, 65535));
      }
    }
  }

  void link(const std::string& name, const Path& target) const {
    create_symlink(target, path() / name);
  }

  FolderSurvey survey(const gr::io::FolderOptions& options = {}) const {
    return gr::io::survey_image_folder(path(), options);
  }

  /// "where the classes lie | where those for validation lie | the classes".
  std::string layout(const gr::io::FolderOptions& options = {}) const {
    const FolderSurvey found = survey(options);
    EXPECT_EQ(found.has_validation_folder, !found.validation_folder.empty());
    std::string text = found.train_folder.lexically_relative(path()).string() + '|' +
                       found.validation_folder.lexically_relative(path()).string() + '|';
    for (const std::string& name : found.classes) text += name + ' ';
    return text.substr(0, text.size() - 1);
  }

  /// With paths from this folder.
  Names notes() const {
    Names lines = survey().notes;
    const std::string prefix = path().string() + '/';
    for (std::string& line : lines) {
      for (std::size_t at = 0; (at = line.find(prefix)) != std::string::npos;)
        line.erase(at, prefix.size());
    }
    return lines;
  }

 private:
  int next_ = 0;
};

/// Subfolders, and the number of pictures in each.
using Tree = std::vector<std::pair<Names, int>>;

std::string layout_of(const Tree& tree, const gr::io::FolderOptions& options = {}) {
  PictureFolder folder;
  for (const auto& [subfolders, count] : tree) folder.fill(subfolders, count);
  return folder.layout(options);
}

/// Each of these folders with the subfolders cats and dogs.
Tree::value_type pets(const Names& folders, int count = 2) {
  Names all;
  for (const std::string& folder : folders)
    all.insert(all.end(), {folder + "/cats", folder + "/dogs"});
  return {all, count};
}

testing::AssertionResult tree_is_refused(const Tree& tree, std::string_view cause) {
  return fails<gr::FileError>([&] { layout_of(tree); }, {cause});
}

TEST(ImageFolder, KnowsSplitsByName) {
  for (const Names& splits : std::vector<Names>{{"train", "val"},
                                                {"Train", "Test"},
                                                {"training_set", "test_set"},
                                                {"TRAINING", "Validation Data"},
                                                {"trainset", "devset"},
                                                {"train2017", "val2017"},
                                                {"petsTrain", "petsTest"},
                                                {"seg_train/seg_train", "seg_test/seg_test"},
                                                {"train/images", "valid/images"},
                                                {"archive/pets/train", "archive/pets/val"}}) {
    EXPECT_EQ(layout_of({pets(splits)}), splits[0] + '|' + splits[1] + "|cats dogs");
  }
  EXPECT_EQ(layout_of({pets({"train", "test", "val", "extra"})}), "train|val|cats dogs");
  EXPECT_EQ(layout_of({pets({"train", "train_augmented", "val"})}), "train|val|cats dogs");
  EXPECT_EQ(layout_of({pets({"train"})}), "train||cats dogs");
  EXPECT_EQ(layout_of({pets({"archive/photos"})}), "archive/photos||cats dogs");
  EXPECT_EQ(layout_of({pets({"train"}), {{"val/cats/a", "val/cats/b"}, 1}}), "train|val|cats dogs");
  // Pictures without labels are not for validation.
  EXPECT_EQ(layout_of({pets({"train"}), {{"test"}, 2}}), "train||cats dogs");
  EXPECT_EQ(layout_of({pets({"train"}), {{"test/unknown"}, 2}}), "train||cats dogs");
  EXPECT_EQ(layout_of({pets({"seg_train"}), {{"seg_pred/seg_pred"}, 2}}), "seg_train||cats dogs");
}

TEST(ImageFolder, KnowsSplitsByShape) {
  EXPECT_EQ(layout_of({pets({"photos"}), {{"test"}, 2}}), "photos||cats dogs");
  EXPECT_EQ(layout_of({pets({"photos"}), {{"test/cats"}, 2}}), "photos|test|cats dogs");
  EXPECT_EQ(layout_of({pets({"lernen"}, 4), pets({"prüfen"}, 1)}), "lernen|prüfen|cats dogs");
  EXPECT_EQ(layout_of({pets({"c"}, 6), pets({"a"}, 1), pets({"b"}, 2)}), "c|b|cats dogs");
  EXPECT_EQ(layout_of({pets({"train"}, 4), pets({"check"}, 1)}), "train|check|cats dogs");
  EXPECT_EQ(layout_of({pets({"all/photos"}, 4), pets({"all/val"}, 1)}),
            "all/photos|all/val|cats dogs");
}

TEST(ImageFolder, KeepsClassesThatLookLikeSplits) {
  const auto classes = [](const Names& subfolders) { return layout_of({{subfolders, 2}}); };
  EXPECT_EQ(classes({"bus", "train"}), ".||bus train");
  EXPECT_EQ(classes({"control", "test"}), ".||control test");
  EXPECT_EQ(classes({"bus", "test", "train"}), ".||bus test train");
  EXPECT_EQ(classes({"bus", "train/2019", "train/2020"}), ".||bus train");
  EXPECT_EQ(classes({"bus/city", "car/old", "train/steam", "train/diesel"}), ".||bus car train");
  EXPECT_EQ(classes({"beach", "train station/inside", "train station/outside"}),
            ".||beach train station");
  EXPECT_EQ(classes({"cats/images", "dogs/images"}), ".||cats dogs");
  EXPECT_EQ(classes({"cats/day", "cats/night", "dogs/day", "dogs/night"}), ".||cats dogs");
  EXPECT_EQ(classes({"cats/train", "cats/val", "dogs/train", "dogs/val"}), ".||cats dogs");
  EXPECT_EQ(layout_of({pets({"bus", "car", "train"})}), ".||bus car train");
  for (const auto& [one, two] : {std::pair("/2019", "/2020-05"), {"/batch1", "/batch_2"}}) {
    const std::string cats = "cats";
    const std::string dogs = "dogs";
    EXPECT_EQ(layout_of({{{cats + one, cats + two}, 6}, {{dogs + one, dogs + two}, 1}}),
              ".||cats dogs");
  }
  // Inside a split, shape counts for nothing.
  EXPECT_EQ(layout_of({pets({"train/big"}, 6), pets({"train/small"}, 1)}), "train||big small");
}

TEST(ImageFolder, RefusesWhatIsAmbiguous) {
  EXPECT_TRUE(tree_is_refused({}, "has no pictures"));
  EXPECT_TRUE(tree_is_refused({{{"."}, 2}}, "2 pictures outside the class folders"));
  EXPECT_TRUE(tree_is_refused({pets({"a"}, 3), pets({"b"})},
                              "a/, b/ hold the same subfolders (cats, dogs)"));
  EXPECT_TRUE(
      tree_is_refused({pets({"fold1", "fold2", "fold3", "fold4"})}, "may be splits or classes"));
  EXPECT_TRUE(
      tree_is_refused({pets({"a"}, 6), pets({"b"}), {{"c"}, 1}}, "may be splits or classes"));
  EXPECT_TRUE(tree_is_refused({pets({"a"}, 6), pets({"b"}), {{"b/owls"}, 1}}, "'owls', of which"));
  EXPECT_TRUE(tree_is_refused({pets({"train", "bus"})}, "may be splits or classes"));
  EXPECT_TRUE(
      tree_is_refused({{{"train", "test"}, 2}}, "not sorted into one folder for each class"));
  EXPECT_TRUE(tree_is_refused({pets({"val", "test"})}, "no split such as train/"));
  EXPECT_TRUE(tree_is_refused({pets({"train", "val"}), {{"val/owls"}, 1}},
                              "'owls', of which there is no picture"));
  for (const std::string other : {"bus", "val"}) {
    const std::string cause = other + ": holds pictures that would go unused";
    EXPECT_TRUE(tree_is_refused({pets({"train"}), {{other}, 2}}, cause));
    EXPECT_TRUE(tree_is_refused({{{"train/2019", "train/2020", "test", other}, 2}}, cause));
  }
}

TEST(ImageFolder, IsReadForValidationAlone) {
  const gr::io::FolderOptions only{.validation_share = 0, .validation_only = true};
  EXPECT_EQ(layout_of({pets({"train"}), {{"VAL/dogs", "VAL/owls"}, 1}}, only), "|VAL|dogs owls");
  EXPECT_EQ(layout_of({pets({"test_set"})}, only), "|test_set|cats dogs");
  EXPECT_EQ(layout_of({pets({"val", "test"})}, only), "|val|cats dogs");
  EXPECT_EQ(layout_of({{{"val/cats"}, 1}}, only), "|val|cats");
  EXPECT_EQ(layout_of({{{"cats"}, 1}}, only), ".||cats");
  EXPECT_EQ(layout_of({{{"cats/2019", "cats/2020"}, 1}}, only), ".||cats");
  EXPECT_EQ(layout_of({{{"valid/2019", "valid/2020", "invalid/2019"}, 2}}, only),
            ".||invalid valid");
}

TEST(ImageFolder, HasOneClassForAllSpellingsOfAName) {
  PictureFolder folder;
  folder.fill(
      {"train/caf\u00e9", "train/cafe\u0301", "train/a", "train/A", "train/Éclair", "train/\xe9"});
  folder.fill({"val/cafe\u0301", "val/a", "val/éCLAIR"}, 1);
  const FolderSurvey found = folder.survey();
  EXPECT_EQ(found.classes, Names({"A", "\\xe9", "a", "caf\u00e9", "Éclair"}));
  EXPECT_EQ(std::ranges::count(found.train, 3, &gr::io::SurveyedImage::label), 4);
  ASSERT_EQ(found.validation.size(), 3U);
  for (int i = 0; i < 3; ++i) EXPECT_EQ(found.validation[i].label, i + 2);
  EXPECT_EQ(folder.notes(),
            Names({"matched 1 validation folder with a class in another letter case: val/éCLAIR"}));
  EXPECT_EQ(folder.survey({.validation_only = true}).classes, Names({"a", "caf\u00e9", "Éclair"}));
}

TEST(ImageFolder, TellsAllThatItLeavesOut) {
  PictureFolder folder;
  folder.fill({"train", "train/cats", "train/dogs", "val/cats", "test/cats"}, 1);
  EXPECT_EQ(folder.notes().size(), 2U);
  folder.fill({"train/$RECYCLE.BIN", "train/System Volume Information", "__MACOSX/train"}, 1);
  folder.fill({"train/owls", "train/\x1b"}, 0);
  for (int i = 0; i < 9; ++i)
    folder.write("train/cats/" + std::to_string(i) + ".txt", "BM is text");
  folder.write("train/dogs/a.jxl", "\xff\x0a");
  folder.write("train/dogs/raw.NEF", tiff({1, 1, {0}}));
  const Path bad = folder.write("train/owls/bad.jpeg", "text");
  folder.link("train/cats/gone.png", "nowhere");
  folder.link("train/cats/up", "../..");
  std::string told;
  for (const std::string& line : folder.notes()) told += '\n' + line;
  EXPECT_EQ(told, R"(
left out 1 folder of pictures beside the splits in use: test
left out 2 folders with no picture that can be read: train/\x1b, train/owls
left out 1 picture outside the class folders: train/0.pgm
left out 11 files of no known picture format: train/cats/0.txt, train/dogs/a.jxl, train/dogs/raw.NEF, train/cats/1.txt and 7 more
left out 1 dangling link: train/cats/gone.png
left out 1 link leading in a circle: train/cats/up
left out 3 hidden or system items: __MACOSX, train/$RECYCLE.BIN, train/System Volume Information)");
  const gr::io::ImageFolder found = gr::io::read_image_folder(folder.path());
  EXPECT_EQ(found.classes, Names({"cats", "dogs"}));
  EXPECT_EQ(found.train.size(), 2U);
  ASSERT_EQ(found.validation.size(), 1U);
  ASSERT_EQ(found.skipped.size(), 1U);
  EXPECT_EQ(found.skipped[0].file, bad);
  EXPECT_TRUE(found.skipped[0].message.starts_with(bad.string() + ": is not a JPEG"));
}

TEST(ImageFolder, FollowsLinksToEachFolderOnce) {
  PictureFolder store;
  PictureFolder folder;
  // 2^30 ways lead to the last of these.
  for (int i = 0; i <= 30; ++i) {
    const std::string name = std::to_string(i);
    store.fill({name}, 1);
    if (i == 30) break;
    for (const char* const way : {"/a", "/b"})
      store.link(name + way, "../" + std::to_string(i + 1));
  }
  store.link("30/home", folder.path());
  folder.fill({"cats"}, 0);
  folder.link("cats/more", store.path() / "0");
  folder.link("dogs", store.path() / "29");
  store.link("1/back", "../0");
  const FolderSurvey found = folder.survey({.validation_share = 0});
  EXPECT_EQ(found.classes, Names({"cats", "dogs"}));
  EXPECT_EQ(found.train.size(), 31U + 2U);
}

TEST(ImageFolder, ListsPicturesByNameOrContents) {
  PictureFolder folder;
  folder.fill({"b/c", ".", ".git"}, 1);
  folder.write("b/no ending", png({1, 1, {0}}));
  folder.write("b/notes", "P1 is the first");
  Names notes;
  EXPECT_EQ(gr::io::list_images(folder.path(), &notes),
            std::vector({folder.path() / "1.pgm", folder.path() / "b/c/0.pgm",
                         folder.path() / "b/no ending"}));
  EXPECT_EQ(notes.size(), 2U);
  EXPECT_TRUE(fails<gr::FileError>([&] { gr::io::list_images(folder.path() / "none"); },
                                   {"none: cannot read"}));
}

std::uint64_t fingerprint(const std::string& bytes) {
  PictureFolder folder;
  folder.fill({"a"}, 0);
  folder.write("a/picture", bytes);
  return folder.survey().train.at(0).fingerprint;
}

TEST(Fingerprint, DependsOnThePixelsAlone) {
  const Pixels grey = enlarged({2, 1, {6, 200}}, 8);
  const Pixels rgb = enlarged({2, 1, {6, 6, 6, 200, 200, 200}}, 8);
  const Pixels rgba = enlarged({2, 1, {6, 6, 6, 255, 200, 200, 200, 255}}, 8);
  const Pixels wide = enlarged({2, 1, {6 * 257, 200 * 257}}, 8);
  // Files store fingerprints, so these numbers may never change.
  for (const std::string& copy :
       {png(grey), png(rgb, {.interlaced = true}), png(rgba, {.exif = exif(6)}),
        png(wide, {.bits = 16}), jpeg(grey), jpeg(grey, {.progressive = true}), webp(rgb),
        tiff(rgba, {.tiled = true}), tiff(wide, {.bits = 16}), bmp(rgb), gif(grey), pnm(rgb)}) {
    EXPECT_EQ(fingerprint(copy), 6241220981733051131U) << copy.substr(0, 4);
  }
  const Pixels deep{2, 1, {1, 1000}};
  for (const std::string& copy :
       {png(deep, {.bits = 16}), tiff(deep, {.bits = 16}), pnm(deep, 65535)}) {
    EXPECT_EQ(fingerprint(copy), 9250327833519214097U);
  }
  std::set<std::uint64_t> different;
  for (const Pixels& pixels : std::vector<Pixels>{
           deep, {2, 1, {2, 1000}}, {2, 1, {1000, 1}}, {1, 2, {1, 1000}}, {1, 2, {1000, 1}}}) {
    EXPECT_TRUE(different.insert(fingerprint(pnm(pixels, 65535))).second);
  }
}

std::set<std::uint64_t> fingerprints_of(const std::vector<gr::io::SurveyedImage>& images) {
  std::set<std::uint64_t> all;
  for (const auto& image : images) all.insert(image.fingerprint);
  return all;
}

TEST(HeldOutSplit, DependsOnEachPictureAndTheSeedAlone) {
  PictureFolder folder;
  folder.fill({"a", "b"}, 150);
  const FolderSurvey before = folder.survey();
  const std::set<std::uint64_t> held = fingerprints_of(before.validation);
  // Models and checkpoints rely on the split, so this count may never change.
  EXPECT_EQ(held.size(), 50U);
  EXPECT_NEAR(folder.survey({.validation_share = 0.7}).validation.size(), 210, 25);
  EXPECT_TRUE(folder.survey({.validation_share = 0}).validation.empty());
  EXPECT_EQ(fingerprints_of(folder.survey({.context = {.threads = 5}}).validation), held);
  EXPECT_NE(fingerprints_of(folder.survey({.seed = 1}).validation), held);
  const auto order = [](const gr::io::SurveyedImage& image) {
    return std::pair(image.label, image.file);
  };
  EXPECT_TRUE(std::ranges::is_sorted(before.train, {}, order));
  EXPECT_TRUE(std::ranges::is_sorted(before.validation, {}, order));

  remove(before.train[0].file);
  rename(folder.path() / "a", folder.path() / "z");
  copy(folder.path() / "b", folder.path() / "copies");
  folder.fill({"b", "new"}, 7);
  const FolderSurvey after = folder.survey();
  for (const auto& image : after.train) EXPECT_FALSE(held.contains(image.fingerprint));
  const std::set<std::uint64_t> trained = fingerprints_of(before.train);
  for (const auto& image : after.validation) EXPECT_FALSE(trained.contains(image.fingerprint));
  ASSERT_EQ(after.notes.size(), 1U);
  EXPECT_TRUE(after.notes[0].starts_with("found 150 pictures with a copy in another class"));
}

TEST(HeldOutSplit, LeavesEachClassAPictureAndItsCopies) {
  PictureFolder folder;
  folder.fill({"a"}, 1);
  copy(folder.path() / "a", folder.path() / "b");
  folder.fill({"b", "c"}, 3);
  for (std::uint64_t seed = 0; seed < 8; ++seed) {
    const FolderSurvey found = folder.survey({.validation_share = 0.999, .seed = seed});
    std::set<std::int64_t> labels;
    for (const auto& image : found.train) labels.insert(image.label);
    EXPECT_EQ(labels.size(), 3U);
    EXPECT_GE(found.validation.size(), 4U);
    const std::set<std::uint64_t> trained = fingerprints_of(found.train);
    for (const auto& image : found.validation) EXPECT_FALSE(trained.contains(image.fingerprint));
  }
}

TEST(HeldOutSplit, HasNoCopyOfATrainingPicture) {
  PictureFolder folder;
  folder.fill({"train/a", "train/b", "val/a"});
  folder.write("train/a/photo.png", png({1, 1, {1, 2, 3}}));
  folder.write("val/a/again.bmp", bmp(Pixels{1, 1, {1, 2, 3}}));
  EXPECT_EQ(folder.survey().train.size(), 5U);
  EXPECT_EQ(folder.survey().validation.size(), 2U);
  EXPECT_EQ(
      folder.notes(),
      Names({"left out 1 validation picture with a copy in the training set: val/a/again.bmp"}));
}

}  // namespace
}  // namespace test
